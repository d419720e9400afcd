package budget

import (
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// A claim is what a rank tells the others of its node.
type claim struct {
	memory.Usage
	Batch, Wanted int // bytes of its device as it is, and with room for its whole share
	GPU           [16]byte
}

// A usage is the state of one memory, a node's or a GPU's, in bytes.
type usage struct {
	used, limit int
	code        int // the part of used that is programs, which the kernel can drop

	// These are the sums of the claims of the ranks whose devices use the memory.
	batches, wanted, ranks int
}

// measure returns the usage of the memory that the rank's device takes from, and of its node's. It is collective.
func (m *Manager[T]) measure() (own, host usage) {
	d := m.Device
	mine := claim{Usage: memory.Resident(), Wanted: m.bytes(m.Shares.Capacity())}
	available := memory.Available()
	var gpuFree, gpuTotal int
	if d.GPU != nil {
		gpuFree, gpuTotal = d.GPU.Memory()
		mine.GPU = d.GPU.UUID
		mine.Batch = d.GPUMemory.Used
	} else if d.Capacity > 0 {
		mine.Batch = m.bytes(d.Capacity)
	}

	shared := 0 // which every rank of the node counts
	for _, c := range ranks.Gather(m.Team.Node(), mine) {
		host.used += c.Own + c.Code
		host.code += c.Code
		shared = max(shared, c.Shared)
		if c.GPU == mine.GPU {
			own.batches += c.Batch
			own.wanted += c.Wanted
			own.ranks++
		}
	}
	host.used += shared
	host.limit = min(m.NodeLimit, host.used+available)

	own.used, own.limit = host.used, host.limit
	if d.GPU != nil {
		own.used, own.limit = max(gpuTotal-gpuFree, own.batches), gpuTotal
	}
	return own, host
}
