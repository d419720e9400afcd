package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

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
		for _, moment := range [][]T{a.parameters.M, a.parameters.V}[:a.Optimizer.Rule().Moments()] {
			passToRoot(a.team, i%a.team.Size(), moment[a.cuts[i]:a.cuts[i+1]])
		}
	}
}
