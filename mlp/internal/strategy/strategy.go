// Package strategy has the ways in which the ranks' gradients become a synchronous update, a file for each.
// Package plan chooses among them.
//
// Gradients are sums over samples, divided once by the batch's size, so uneven and empty shares need no special case.
// A rank whose loss was not finite contributes no samples from then on. A step that lacks samples is not applied, and
// nor is any later one, so the weights stay finite until the ranks next meet.
package strategy

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/device"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/spmd"
)

// A Store holds a rank's parameters, wherever they must be for other ranks.
type Store[T simd.Float] interface {
	// Parameters returns the arrays that the rank works on, once. Other ranks of its node may have the same.
	Parameters() simd.State[T]
	// Borrows reports which of those arrays are another rank's to fill.
	Borrows() (weights, moments bool)
	// Begin is called when they have their first values.
	Begin()
	// Collect brings rank 0's parameters up to date, and all ranks' weights.
	Collect()
	// BytesSent returns the rank's traffic so far, if that depends on the data, and otherwise 0.
	BytesSent() int
	// Free releases what the ranks share. It is collective.
	Free()
}

// A Strategy sums the ranks' gradients and applies the step.
type Strategy[T simd.Float] interface {
	Store[T]
	// Round contributes the device's gradient to a step.
	Round(step *Step)
	// Await returns when the first n weights are those after the last round.
	Await(n int)
}

// A Step is one synchronous update.
type Step struct {
	Number  int // from 1
	Samples int // on all ranks
	Own     int // on this rank
	Update  simd.Step
}

// Env is all that a strategy works with.
type Env[T simd.Float] struct {
	Plan   *plan.Plan
	Team   *spmd.Team
	Device *device.Device[T]
	Clock  *metrics.Clock
}

// Traits are what the trainer must know of a strategy before it opens one.
type Traits struct {
	// Bytes returns the memory that it keeps on a node's hosts.
	Bytes func(p *plan.Plan, s Sizes) int
	// RootShare returns rank 0's share of a batch that it splits with other ranks. Nil stands for an even share.
	RootShare func(p *plan.Plan, samples int) float64

	OneDevice   bool // one device takes all the samples, and no other rank's weights keep up
	WholeBatch  bool // every rank takes all the samples, as a thread of one device, which cannot split them
	DeviceClips bool // a GPU sees the whole gradient, and so clips it
	// ShardsWeights says that if the plan is sharded, each rank updates weights that others read in place.
	ShardsWeights bool
	// Note follows the aggregation's name in the log.
	Note string
}

// Sizes are what a strategy's memory is made of.
type Sizes struct {
	Layout    *kernels.Layout
	Array     int // bytes of one array in that layout
	NodeRanks int
}

// A Kind is a strategy's entry in the table.
type Kind[T simd.Float] struct {
	Traits
	// Open is collective. If all ranks get an [UnavailableError], the run can go on by another plan.
	Open func(Env[T]) (Strategy[T], error)
}

// An UnavailableError says why a strategy cannot run here.
type UnavailableError struct{ Reason string }

func (e *UnavailableError) Error() string { return e.Reason }

// Find returns the table's entry for a strategy. It panics if there is none, which is a mistake in this package.
func Find[T simd.Float](name plan.Strategy) Kind[T] {
	kinds := map[plan.Strategy]Kind[T]{
		plan.SingleDevice:   {singleTraits, infallible(newSingle[T])},
		plan.TensorParallel: {tensorParallelTraits, infallible(newTensorParallel[T])},
		plan.Slots:          {slotsTraits, infallible(newSlots[T])},
		plan.SparseSlots:    {sparseTraits, infallible(newSparse[T])},
		plan.SlotAllreduce:  {allreduceTraits, infallible(newSlotAllreduce[T])},
		plan.MPIAllreduce:   {allreduceTraits, infallible(newMPIAllreduce[T])},
		plan.GPUSlots:       {gpuSumTraits, openGPUSlots[T]},
		plan.NCCL:           {gpuSumTraits, openNCCL[T]},
	}
	kind, known := kinds[name]
	if !known {
		panic(fmt.Sprintf("the table of strategies lacks %q", name))
	}
	return kind
}

// infallible makes a [Kind.Open] of a constructor that cannot fail.
func infallible[T simd.Float](open func(Env[T]) Strategy[T]) func(Env[T]) (Strategy[T], error) {
	return func(e Env[T]) (Strategy[T], error) { return open(e), nil }
}

// contribution returns the samples that the rank has to contribute to a step: none once a loss was not finite.
func (e *Env[T]) contribution(step *Step) int {
	if !e.Device.Check(step.Number) {
		return 0
	}
	return step.Own
}

// Produce writes a range of the rank's gradient. It is half of a [collectives.Contributor].
func (e *Env[T]) Produce(dst []T, lo, hi int) {
	e.Clock.Enter(metrics.Computing)
	e.Device.Gradient(dst, lo, hi)
	e.Clock.Enter(metrics.Communicating)
}

// clip scales a step by its gradient's norm. It reports false, which ends the run, if that is not finite.
func (e *Env[T]) clip(step *Step, squares float64) bool {
	if !simd.Finite(squares) && e.Device.FailedAt == 0 {
		e.Device.FailedAt = step.Number
	}
	step.Update.Scale *= e.Plan.Optimizer.Clipped(math.Sqrt(squares) * step.Update.Scale)
	return e.Device.FailedAt == 0
}
