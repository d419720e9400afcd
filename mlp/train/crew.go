package train

import (
	"slices"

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
	possible := j.team.Size() > 1 && len(j.team.Nodes()) == 1 && j.threads(j.team) == 1 && !j.team.Crowded() &&
		!j.DedicatedRoot && j.LoRARank == 0 && j.Optimizer.Clip == 0 && j.Batching == Batching{}
	return j.onAllRanks(possible && (j.net.Table == nil && j.denseSuitsCrew() || j.net.Table != nil && j.tableSuitsCrew()))
}

func (j *job) denseSuitsCrew() bool {
	const leastRatio = 2.5 // of weights to activations
	activations, cost := 0, j.costOf(j.fullBatch())
	for _, width := range j.net.Widths {
		activations += j.fullBatch() * width
	}
	return leastRatio*float64(activations) <= float64(j.net.Parameters()) && cost.Repays(j.team.Size(), cost.Activations*float64(j.team.Size())/2)
}

// tableSuitsCrew compares the first batch's bags with the rows that they touch. Every member
// lists the whole batch, so the crew must be small and the rows wide, and no batch may need splitting.
func (j *job) tableSuitsCrew() bool {
	const mostRanks, leastWidth, leastRatio = 4, 128, 2
	sparse, n, bags := j.data.Train.Sparse, j.fullBatch(), j.net.Table.Bags
	if j.team.Size() > mostRanks || j.net.Widths[1] < leastWidth || j.entries(n) < n*bags*sparse.Longest ||
		leastRatio*n*bags > j.net.Widths[0] || slices.Contains(j.Freeze, 0) {
		return false
	}
	s, order := kernels.NewSelection[float32](j.net, new(j.optionsFor(n)), nil), j.orderOf(0, 0)
	s.Expand(sparse, 0, s.Choose(&j.data.Train.Samples, &order, n), nil)
	s.Invert(0, 1, func(int) {})
	return leastRatio*n*bags <= len(s.Touched)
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
	c.trainer, t.crew.Barrier = t, func() {
		t.clock.wait(true)
		t.team.Barrier()
		t.clock.wait(false)
	}
	bytes := cpu.CrewBytes[T](t.net, t.optionsFor(t.fullBatch()))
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
	return spmd.NewWindow[T](node, int(truth(node.Rank() == 0))*(1+t.Optimizer.Rule().Moments())*t.layout.Size)
}

func (t *trainer[T]) nodeState(window *spmd.Window[T]) simd.State[T] {
	var arrays [3][]T
	for i := range 1 + t.Optimizer.Rule().Moments() {
		arrays[i] = window.At(0, i*t.layout.Size).Shared(t.layout.Size)
	}
	return simd.State[T]{W: arrays[0], M: arrays[1], V: arrays[2]}
}
