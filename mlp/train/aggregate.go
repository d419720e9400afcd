package train

import (
	"math"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
)

// A keeper holds a rank's parameters, wherever they must be for other ranks.
type keeper[T simd.Float] interface {
	// Parameters returns the arrays that the rank works on, once. Other ranks of its node may have the same.
	Parameters() simd.State[T]
	// Begin is called when they have their first values.
	Begin()
	// Collect brings rank 0's parameters up to date, and all ranks' weights.
	Collect()
	Free()
}

// An aggregator sums the ranks' gradients and applies the step. Once a
// round has lacked some of the step's samples, it applies no more.
type aggregator[T simd.Float] interface {
	keeper[T]
	// Round contributes the device's gradient, of this many samples.
	Round(samples int)
	// Await returns when the first n weights are those after the last round.
	Await(n int)
}

func newAggregator[T simd.Float](t *trainer[T]) (aggregator[T], error) {
	onGPUs, err := newGPUSum(t)
	if onGPUs != nil || err != nil {
		return onGPUs, err
	}
	return newHostAggregator(t), nil
}

func newHostAggregator[T simd.Float](t *trainer[T]) aggregator[T] {
	switch {
	case t.Aggregate == crewName:
		return newCrew(t)
	case t.solo():
		return &solo[T]{replica: newReplica(t)}
	case t.sparseGradient() && t.Aggregate != "mpi":
		return newSparseAggregator(t)
	case t.replicated():
		return newSummer(t)
	}
	return newSlotAggregator(t)
}

// cut returns the pieces in which a gradient goes through slots.
func (t *trainer[T]) cut() []int {
	// Small pieces let ranks overlap, and each costs a handover: far more between nodes.
	bytes := t.layout.Size * simd.ElementOf[T]().Size()
	n := max(bytes/(96<<10), min(bytes/(16<<10), 4))
	if len(t.team.Nodes()) > 1 {
		n = bytes >> 20
	}
	n = min(max(n, 1), 64)
	if ranks := t.team.Size(); ranks == 1 {
		n = 1
	} else if t.Aggregate == "sharded" {
		n = (n + ranks - 1) / ranks * ranks
	}
	return t.layout.Cut(n)
}

func (t *trainer[T]) newSlots(cuts []int) *collectives.Slots[T] {
	slots := collectives.NewSlots[T](t.team, cuts, collectives.SlotOptions{Sharded: t.Aggregate == "sharded", BF16: t.Wire == "bf16"})
	if t.team.Size() > 1 {
		slots.OnWait = t.clock.wait
	}
	return slots
}

// Produce is half of a [collectives.Contributor].
func (t *trainer[T]) Produce(dst []T, lo, hi int) {
	t.clock.enter(computing)
	t.device.Gradient(dst, lo, hi)
	t.clock.enter(communicating)
}

// A total is the sum of all ranks' gradients.
type total[T simd.Float] struct {
	sum   []T
	unit  *simd.Unit[T]
	parts [1][]T
}

func newTotal[T simd.Float](sum []T) *total[T] {
	return &total[T]{sum: sum, unit: simd.NewUnit[T](simd.InUse())}
}

func (s *total[T]) part(lo, hi int) [][]T {
	s.parts[0] = s.sum[lo:hi]
	return s.parts[:]
}

// add sets a range to the sum of the parts, and returns the sum of its squares.
func (s *total[T]) add(t *trainer[T], lo, hi int, parts [][]T) float64 {
	if own := slices.IndexFunc(parts, func(part []T) bool { return part == nil }); own >= 0 {
		parts[own] = s.sum[lo:hi]
		t.Produce(parts[own], lo, hi)
	}
	return s.unit.Reduce(s.sum[lo:hi], parts, 0)
}

// clip scales the step by the gradient's norm. It reports false, and ends the run, if that is not finite.
func (t *trainer[T]) clip(squares float64) bool {
	if !simd.Finite(squares) && t.failedAt == 0 {
		t.failedAt = t.state.Step
	}
	t.update.Scale *= t.Optimizer.Clipped(math.Sqrt(squares) * t.update.Scale)
	return t.failedAt == 0
}
