package spmd

import (
	"fmt"
	"unsafe"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A Window is an array on each rank of a team, which all its ranks can read and write.
// Its memory is outside Go's heap, and is gone once the window is freed or [Run] returns.
type Window[T any] struct {
	window
	shared [][]T // by rank; nil for a rank on another node
}

// A window is the part of a Window that does not depend on the element type.
type window struct {
	team      *Team
	parts     []windowPart // by rank
	memory    []byte       // this rank's
	rma       *mpi.Window  // nil on one node, and where letters stand in for MPI's windows
	resources []*resource
}

type windowPart struct{ length, id int64 }

// NewWindow allocates n zeroed elements on the caller, starting on a cache line.
// Ranks may pass different lengths, including 0. It is collective.
func NewWindow[T any](t *Team, n int) *Window[T] {
	j, size := t.job, int(unsafe.Sizeof(*new(T)))
	if n < 0 || n > (1<<47)/max(size, 1) {
		panic(fmt.Sprintf("spmd: a window cannot have %d elements", n))
	}
	j.lastWindow++
	w := &Window[T]{team: t, shared: make([][]T, t.Size())}
	w.parts = exchangeValue(t, call.Of[T](call.NewWindow, 1, 0), windowPart{length: int64(n), id: j.lastWindow})

	var neighbours, sizes []int
	for rank, member := range t.members {
		if j.nodeOf[member] == j.nodeOf[j.rank] {
			neighbours, sizes = append(neighbours, rank), append(sizes, int(w.parts[rank].length)*size)
		}
	}
	before := len(j.resources)
	j.block("NewWindow", nobody, func() {
		segments := j.share(t.node.comm, sizes)
		for i, rank := range neighbours {
			w.shared[rank] = simd.As[T](segments[i])
		}
		w.memory = segments[t.node.rank]
		if len(t.nodes) > 1 {
			w.expose()
		}
	})
	w.resources = j.ownedSince(before)
	t.Barrier()
	return w
}

// Team returns the team that made the window.
func (w *Window[T]) Team() *Team { return w.team }

// Local returns the caller's array.
func (w *Window[T]) Local() []T { return w.shared[w.team.rank] }

// Len returns the length of a rank's array.
func (w *Window[T]) Len(rank int) int { return int(w.parts[rank].length) }

// At returns a pointer to an element of a rank's array, or to its end.
func (w *Window[T]) At(rank, index int) Ptr[T] {
	w.team.checkRank(rank)
	return Ptr[T]{w, rank, 0}.Add(index)
}

// Flush returns when all of the caller's operations on the window have finished.
func (w *Window[T]) Flush() { w.team.job.complete(&w.window) }

// Free releases the window. It is collective, and optional unless windows are made in a loop.
func (w *Window[T]) Free() {
	j := w.team.job
	w.Flush()
	w.team.link.Exchange(call.Call{Kind: call.FreeWindow}, 0)
	j.block("Window.Free", nobody, func() { j.release(w.resources...) })
	delete(j.windows, w.parts[w.team.rank].id)
	w.shared, w.parts = nil, nil
}

// An Object is one value on each rank of a team, which any of its ranks can fetch.
type Object[T any] struct{ window *Window[T] }

// NewObject returns an object that holds value on the caller. It is collective.
func NewObject[T any](t *Team, value T) Object[T] {
	o := Object[T]{NewWindow[T](t, 1)}
	*o.Local() = value
	t.Barrier()
	return o
}

// Local points at the caller's value. Others see a change after the next barrier.
func (o Object[T]) Local() *T { return &o.window.Local()[0] }

// At returns a global pointer to a rank's value.
func (o Object[T]) At(rank int) Ptr[T] { return o.window.At(rank, 0) }

// Fetch returns a rank's value.
func (o Object[T]) Fetch(rank int) T {
	var value [1]T
	o.At(rank).Get(value[:])
	return value[0]
}

// Free releases the object, like [Window.Free].
func (o Object[T]) Free() { o.window.Free() }
