package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/batch"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A claim is what a rank tells the others of its node.
type claim struct {
	memory.Usage
	Batch, Wanted int // bytes of its device as it is, and with room for its whole share
	Total, Free   int // of the node or its GPU
	GPU           [16]byte
}

// A census is the claims on the memory that a rank's device uses.
type census struct{ used, code, limit, batches, wanted, ranks int }

func (t *trainer[T]) takeCensus() (c census, host census) {
	own := claim{Usage: memory.Resident(), Wanted: t.batchBytes(t.wantedCapacity()), Total: t.memory(), Free: memory.Available()}
	if host.limit = own.Total; t.device != nil {
		own.Batch = t.batchBytes(t.device.Capacity)
	}
	available := own.Free
	if t.gpu != nil {
		own.GPU = t.gpu.UUID
		own.Free, own.Total = t.gpu.Memory()
		own.Batch = t.gpuMemory.Used
	}
	claims, shared := make([]claim, t.team.Node().Size()), 0
	collectives.Allgather(t.team.Node(), claims, []claim{own})
	for _, other := range claims {
		if host.used, host.code, shared = host.used+other.Own+other.Code, host.code+other.Code, max(shared, other.Shared); other.GPU == own.GPU {
			c.batches, c.wanted, c.ranks = c.batches+other.Batch, c.wanted+other.Wanted, c.ranks+1
		}
	}
	host.used += shared
	host.limit = min(host.limit, host.used+available)
	if c.used, c.limit = host.used, host.limit; t.gpu != nil {
		c.used, c.limit = max(own.Total-own.Free, c.batches), own.Total
	}
	return c, host
}

// batchBytes returns the memory of a device with this capacity. On a GPU, that includes the parameters.
func (t *trainer[T]) batchBytes(capacity int) int {
	if t.gpu != nil {
		return cuda.Bytes[T](t.gpu, t.net, t.gpuOptions(capacity), t.Optimizer.Rule())
	}
	bytes := cpu.Bytes[T](t.net, t.optionsFor(capacity))
	if wanted := t.wantedCapacity(); capacity < wanted {
		bytes += batch.SplitBytes[T](t.layout, t.touched(wanted))
	}
	return bytes
}

// modelBytes returns the memory that the node's ranks keep apart from their batches, and what they need beside it at times.
func (t *trainer[T]) modelBytes() (kept, reserve int) {
	ranks, rule := t.team.Node().Size(), t.Optimizer.Rule().Moments()
	array, whole := simd.Allocated[T](t.layout.Size), simd.Allocated[T](t.whole.Size)
	switch {
	case t.solo():
		kept = array * (ranks + rule)
	case t.Aggregate == crewName:
		kept = array * (1 + rule)
	case t.asynchronous():
		kept = array * ranks * (5 + rule)
	case t.Aggregate == "mpi" || t.onGPUs:
		kept = array * ranks * (3 + rule)
	case t.sparseGradient(): // and the rows that are sent, and their sum
		sent := t.mostSent() * simd.ElementOf[T]().Size()
		kept = array*(1+rule) + (ranks-1)*sent + min(ranks*sent, array)
	default: // and a slot for each other rank, and rank 0's own copy
		kept = array * (1 + rule + ranks)
	}
	if t.LoRARank > 0 {
		kept += 2 * whole * ranks
	}
	if t.Patience > 0 {
		kept, reserve = kept+array*ranks, array
	}
	scoring := ranks * t.threads(t.team) * cpu.Bytes[T](t.net, model.PredictorOptions[T](t.net))
	return kept, reserve + whole + rule*array + scoring
}
