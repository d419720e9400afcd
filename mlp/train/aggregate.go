package train

import (
	"math"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// An aggregator sums the ranks' gradients and applies the step. Once a
// round has lacked some of the step's samples, it applies no more.
type aggregator[T simd.Float] interface {
	// Weights returns the array that the rank reads. Other ranks of its node may read the same.
	Weights() []T
	// Round contributes the device's gradient, of this many samples.
	Round(samples int)
	// Await returns when the first n weights are those after the last round.
	Await(n int)
	// Gather completes a moment on rank 0. Each rank has the part that it updates.
	Gather(moment []T)
	Free()
}

// pieces are the ranges in which a gradient is made and applied.
type pieces struct {
	cuts   []int
	frozen []bool
}

// cut makes about n pieces, each wholly frozen or not at all.
func (t *trainer[T]) cut(n int) pieces {
	p := pieces{cuts: t.layout.Cut(n)}
	for _, l := range t.Freeze {
		lo, hi := t.layout.Range(l)
		p.cuts = append(p.cuts, lo, hi)
	}
	slices.Sort(p.cuts)
	p.cuts = slices.Compact(p.cuts)
	for _, cut := range p.cuts[:len(p.cuts)-1] {
		p.frozen = append(p.frozen, slices.ContainsFunc(t.Freeze, func(l int) bool {
			lo, hi := t.layout.Range(l)
			return lo <= cut && cut < hi
		}))
	}
	return p
}

// A total is the sum of all ranks' gradients, kept until its norm is known.
type total[T simd.Float] struct {
	sum     []T
	squares float64
	unit    *simd.Unit[T]
	parts   [1][]T
}

func newTotal[T simd.Float](n int) *total[T] {
	isa, _ := simd.Chosen() // a bad choice has ended the job at its start
	return &total[T]{sum: simd.Alloc[T](n), unit: simd.NewUnit[T](isa)}
}

func (s *total[T]) part(lo, hi int) [][]T {
	s.parts[0] = s.sum[lo:hi]
	return s.parts[:]
}

// clip scales the step by the gradient's norm. It reports false, and ends the run, if that is not finite.
func (t *trainer[T]) clip(squares float64) bool {
	if !(squares <= math.MaxFloat64) && t.failedAt == 0 {
		t.failedAt = t.state.Step + 1
	}
	t.update.Scale *= t.Optimizer.Clipped(math.Sqrt(squares) * t.update.Scale)
	return t.failedAt == 0
}

// A slotAggregator runs the slot protocol, whose result is the weights.
type slotAggregator[T simd.Float] struct {
	*trainer[T]
	pieces
	slots   *collectives.Slots[T]
	total   *total[T] // when clipping
	squares [1]float64
	halted  bool
}

func newSlotAggregator[T simd.Float](t *trainer[T]) *slotAggregator[T] {
	// Small pieces let ranks overlap, and each costs a handover: far more between nodes.
	bytes, sharded := t.layout.Size*simd.ElementOf[T]().Size(), t.Aggregate == "sharded"
	n := max(bytes/(96<<10), min(bytes/(16<<10), 4))
	if len(t.team.Nodes()) > 1 {
		n = bytes >> 20
	}
	n = min(max(n, 1), 64)
	if ranks := t.team.Size(); ranks == 1 {
		n = 1
	} else if sharded {
		n = (n + ranks - 1) / ranks * ranks
	}
	a := &slotAggregator[T]{trainer: t, pieces: t.cut(n)}
	a.slots = collectives.NewSlots[T](t.team, a.cuts, collectives.SlotOptions{Sharded: sharded, BF16: t.Wire == "bf16"})
	if t.team.Size() > 1 {
		a.slots.OnWait = t.clock.wait
	}
	if t.Optimizer.Clip > 0 && t.updates() {
		a.total = newTotal[T](t.layout.Size)
	}
	return a
}

func (a *slotAggregator[T]) Weights() []T { return a.slots.Result() }
func (a *slotAggregator[T]) Await(n int)  { a.slots.Await(n) }
func (a *slotAggregator[T]) Free()        { a.slots.Free() }

func (a *slotAggregator[T]) Round(samples int) {
	if a.slots.Round(samples, a); a.total == nil {
		return
	}
	if a.squares[0], a.total.squares = a.total.squares, 0; a.Aggregate == "sharded" {
		collectives.Allreduce(a.team, a.squares[:], a.squares[:], spmd.Sum)
	}
	a.halted = !a.clip(a.squares[0]) || a.halted
	for i := range a.frozen {
		if lo, hi := a.cuts[i], a.cuts[i+1]; a.slots.Owns(i) {
			a.apply(i, lo, hi, a.total.part(lo, hi))
		}
	}
}

// Produce implements [collectives.Contributor].
func (a *slotAggregator[T]) Produce(dst []T, lo, hi int) {
	if piece, _ := slices.BinarySearch(a.cuts, lo); !a.frozen[piece] {
		a.clock.enter(computing)
		a.device.Gradient(dst, lo, hi)
		a.clock.enter(communicating)
	}
}

// Consume implements [collectives.Contributor].
func (a *slotAggregator[T]) Consume(piece, lo, hi int, parts [][]T, samples int) {
	if a.halted = a.halted || samples != a.samples; a.total == nil {
		a.apply(piece, lo, hi, parts)
	} else if sum := a.total.sum[lo:hi]; !a.halted && !a.frozen[piece] {
		if own := slices.IndexFunc(parts, func(part []T) bool { return part == nil }); own >= 0 {
			a.Produce(sum, lo, hi)
			parts[own] = sum
		}
		a.total.squares += a.total.unit.Reduce(sum, parts, 0)
	}
}

func (a *slotAggregator[T]) apply(piece, lo, hi int, parts [][]T) {
	if !a.halted && !a.frozen[piece] {
		a.clock.enter(computing)
		a.device.Update(&a.update, lo, hi, parts)
		a.clock.enter(communicating)
	}
	a.slots.Publish(piece)
}

func (a *slotAggregator[T]) Gather(moment []T) {
	for i := 0; i < len(a.frozen) && a.Aggregate == "sharded"; i++ {
		part, owner := moment[a.cuts[i]:a.cuts[i+1]], i%a.team.Size()
		if owner > 0 && a.team.Rank() == owner {
			spmd.Send(a.team, 0, 0, part)
		} else if owner > 0 && a.team.Rank() == 0 {
			spmd.Receive(a.team, owner, 0, part)
		}
	}
}

// An allreduce is the baseline: MPI sums the whole gradient, and every rank applies it to its own weights.
type allreduce[T simd.Float] struct {
	*trainer[T]
	pieces
	own, gradient []T // the gradient ends with a mark of failure
	total         *total[T]
}

func newAllreduce[T simd.Float](t *trainer[T]) *allreduce[T] {
	n := t.layout.Size
	return &allreduce[T]{t, t.cut(1), simd.Alloc[T](n), simd.Alloc[T](n + 1), newTotal[T](n + 1)}
}

func (a *allreduce[T]) Weights() []T { return a.own }
func (a *allreduce[T]) Await(int)    {}
func (a *allreduce[T]) Gather([]T)   {}
func (a *allreduce[T]) Free()        {}

func (a *allreduce[T]) Round(samples int) {
	a.clock.enter(computing)
	for i, frozen := range a.frozen {
		if lo, hi := a.cuts[i], a.cuts[i+1]; samples > 0 && !frozen {
			a.device.Gradient(a.gradient[lo:hi], lo, hi)
		} else if !frozen {
			clear(a.gradient[lo:hi])
		}
	}
	n := a.layout.Size
	a.gradient[n] = T(min(a.failedAt, 1))
	a.clock.enter(communicating)
	spmd.PlainAllreduce(a.team, a.total.sum, a.gradient)
	a.team.KeepAlive()
	a.clock.enter(computing)
	if a.total.sum[n] != 0 || a.Optimizer.Clip > 0 && !a.clip(a.total.unit.Reduce(a.total.sum[:n], a.total.part(0, n), 0)) {
		return
	}
	for i, frozen := range a.frozen {
		if lo, hi := a.cuts[i], a.cuts[i+1]; !frozen {
			a.device.Update(&a.update, lo, hi, a.total.part(lo, hi))
		}
	}
}
