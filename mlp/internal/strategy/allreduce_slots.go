package strategy

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
)

// slotAllreduce runs the slot protocol with the sum as its result, for GPUs that cannot reach each other's memory.
type slotAllreduce[T simd.Float] struct {
	allreduce[T]
	slots *collectives.Slots[T]
	step  *Step
}

func newSlotAllreduce[T simd.Float](e Env[T]) Strategy[T] {
	s := &slotAllreduce[T]{Env: e, slots: e.allocateSlots(append(e.cut(), e.sumLength()))}
	s.total = newTotal(s.slots.Result())
	if e.Plan.Clips() {
		s.scratch = simd.Alloc[T](e.sumLength())
	}
	return s
}

func (s *slotAllreduce[T]) Round(step *Step) {
	s.step = step
	s.slots.Round(s.beginRound(step), s)
	s.slots.Await(s.Device.Layout.Size + 1)
	s.applySum(step)
}

// Produce implements [collectives.Contributor].
func (s *slotAllreduce[T]) Produce(dst []T, lo, hi int) {
	if lo < s.Device.Layout.Size {
		s.Env.Produce(dst, lo, hi)
	}
}

// Consume implements [collectives.Contributor].
func (s *slotAllreduce[T]) Consume(piece, lo, hi int, parts [][]T, samples int) {
	isLastLine := lo == s.Device.Layout.Size
	isWhole := samples == s.step.Samples
	if isLastLine && !isWhole {
		s.total.sum[lo] = 1
	} else if !isLastLine && isWhole {
		s.total.add(&s.Env, lo, hi, parts)
	}
	s.slots.Publish(piece)
}

func (s *slotAllreduce[T]) Free() { s.slots.Free() }
