package stream

import (
	"runtime"
	"runtime/debug"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// LimitHeap keeps the garbage of reading within a node's limit, until restore is called. Go would let a heap double.
// Each rank's may grow by its part of what is free, less some bytes that are to be mapped. It is collective.
func LimitHeap(node *spmd.Team, limit, mapped int) (restore func()) {
	shared := 0 // with the program, which all ranks map
	free := limit - mapped
	for _, u := range ranks.Gather(node, memory.Resident()) {
		free -= u.Own
		shared = max(shared, u.Shared+u.Code)
	}
	// With less room than for its lanes and its readers, a rank's collector would never rest.
	least := mapped/node.Size() + 12<<20
	growth := max((free-shared)/node.Size()/2, least)
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	old := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(old, int64(heap.Sys-heap.HeapReleased)+int64(growth)))
	return func() { debug.SetMemoryLimit(old) }
}
