package train

import (
	"math"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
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

func newAggregator[T simd.Float](t *trainer[T]) aggregator[T] {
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
	if !(squares <= math.MaxFloat64) && t.failedAt == 0 {
		t.failedAt = t.state.Step
	}
	t.update.Scale *= t.Optimizer.Clipped(math.Sqrt(squares) * t.update.Scale)
	return t.failedAt == 0
}

// A slotAggregator runs the slot protocol with the weights as its result: a piece's owner applies the step.
type slotAggregator[T simd.Float] struct {
	*trainer[T]
	cuts    []int
	slots   *collectives.Slots[T]
	master  []T       // of rank 0, if it updates all the weights; the result is then a copy
	total   *total[T] // when clipping, until the norm is known
	squares [1]float64
	halted  bool
}

func newSlotAggregator[T simd.Float](t *trainer[T]) *slotAggregator[T] {
	a := &slotAggregator[T]{trainer: t, cuts: t.cut()}
	if a.slots = t.newSlots(a.cuts); t.Optimizer.Clip > 0 && t.updates() {
		a.total = newTotal(simd.Alloc[T](t.layout.Size))
	}
	// Another core that reads a line takes it out of this one's cache, and rank 0 needs each again twice.
	if t.Aggregate != "sharded" && t.team.Rank() == 0 {
		a.master = simd.Alloc[T](t.layout.Size)
	}
	return a
}

func (a *slotAggregator[T]) Parameters() simd.State[T] {
	if a.master != nil {
		return a.withMoments(a.master)
	}
	return a.withMoments(a.slots.Result())
}

func (a *slotAggregator[T]) Begin() { a.mirror(0, a.layout.Size) }

func (a *slotAggregator[T]) mirror(lo, hi int) {
	if a.master != nil {
		simd.Copy(simd.As[byte](a.slots.Result()[lo:hi]), simd.As[byte](a.master[lo:hi]))
	}
}

func (a *slotAggregator[T]) Await(n int) { a.slots.Await(n) }
func (a *slotAggregator[T]) Free()       { a.slots.Free() }

func (a *slotAggregator[T]) Round(samples int) {
	a.squares[0] = 0
	if a.slots.Round(a.checked(samples), a); a.total == nil {
		return
	}
	if a.Aggregate == "sharded" {
		collectives.Allreduce(a.team, a.squares[:], a.squares[:], spmd.Sum)
	}
	a.halted = !a.clip(a.squares[0]) || a.halted
	for i, hi := range a.cuts[1:] {
		if a.slots.Owns(i) {
			a.apply(i, a.cuts[i], hi, a.total.part(a.cuts[i], hi))
		}
	}
}

// Consume implements [collectives.Contributor].
func (a *slotAggregator[T]) Consume(piece, lo, hi int, parts [][]T, samples int) {
	if a.halted = a.halted || samples != a.samples; a.total == nil {
		a.apply(piece, lo, hi, parts)
	} else if !a.halted {
		a.squares[0] += a.total.add(a.trainer, lo, hi, parts)
	}
}

func (a *slotAggregator[T]) apply(piece, lo, hi int, parts [][]T) {
	if !a.halted {
		a.clock.enter(computing)
		a.device.Update(&a.update, lo, hi, parts)
		a.clock.enter(communicating)
	}
	a.mirror(lo, hi)
	a.slots.Publish(piece)
}

func (a *slotAggregator[T]) Collect() {
	for i := 0; i < len(a.cuts)-1 && a.Aggregate == "sharded"; i++ {
		for _, moment := range [][]T{a.parameters.M, a.parameters.V}[:a.Optimizer.Rule()] {
			passToRoot(a.team, i%a.team.Size(), moment[a.cuts[i]:a.cuts[i+1]])
		}
	}
}
