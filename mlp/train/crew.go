package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/spmd"
)

// crewName is what a summary has for the aggregation when ranks exchange activations.
const crewName = "activations"

// suitsCrew reports whether the ranks, all of one node, should exchange activations and not gradients, as a rank's threads do.
// It is collective, since each must have one core of its own.
func (j *job) suitsCrew() bool {
	const leastRatio, leastWork = 3, 1 << 17
	activations := 0
	for _, width := range j.net.Widths {
		activations += j.fullBatch() * width
	}
	plain := j.net.Table == nil && j.net.Variants == 0 && !j.net.Viewed() && j.LoRARank == 0 && j.Optimizer.Clip == 0 && j.Batching == Batching{}
	suits := []float64{truth(plain && !j.DedicatedRoot && j.team.Size() > 1 && len(j.team.Nodes()) == 1 && j.threads(j.team) == 1 && !j.team.Crowded() &&
		leastRatio*activations <= j.net.Parameters() && (j.fullBatch()+10)*j.net.Parameters() >= leastWork*j.net.Layers()*j.team.Size())}
	collectives.Allreduce(j.team, suits, suits, spmd.Min)
	return suits[0] > 0
}

// A crew has its ranks work as the threads of one device, on a node's one copy of the parameters and the batch.
// Each rank computes some panels of each layer for all samples, and updates those, so no weight passes between them.
type crew[T simd.Float] struct {
	solo[T]
	state   *spmd.Window[T]
	batches *spmd.Window[byte]
}

func newCrew[T simd.Float](t *trainer[T]) *crew[T] {
	c := &crew[T]{state: t.newNodeState()}
	c.trainer, t.crew = t, &kernels.Crew{Index: t.team.Rank(), Size: t.team.Size(), Barrier: func() {
		t.clock.wait(true)
		t.team.Barrier()
		t.clock.wait(false)
	}}
	bytes := cpu.Bytes[T](t.net, t.optionsFor(t.fullBatch()))
	c.batches = spmd.NewWindow[byte](t.team, bytes*int(truth(t.team.Rank() == 0)))
	t.crew.Memory = c.batches.At(0, 0).Shared(bytes)
	return c
}

func (c *crew[T]) Parameters() simd.State[T] { return c.nodeState(c.state) }
func (c *crew[T]) Collect()                  {}

func (c *crew[T]) Free() {
	c.batches.Free()
	c.state.Free()
}

// newNodeState returns a window for weights and moments that a node's ranks share, and nodeState those arrays.
func (t *trainer[T]) newNodeState() *spmd.Window[T] {
	node := t.team.Node()
	return spmd.NewWindow[T](node, int(truth(node.Rank() == 0))*(1+int(t.Optimizer.Rule()))*t.layout.Size)
}

func (t *trainer[T]) nodeState(window *spmd.Window[T]) simd.State[T] {
	var arrays [3][]T
	for i := range 1 + int(t.Optimizer.Rule()) {
		arrays[i] = window.At(0, i*t.layout.Size).Shared(t.layout.Size)
	}
	return simd.State[T]{W: arrays[0], M: arrays[1], V: arrays[2]}
}
