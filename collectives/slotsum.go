package collectives

import (
	"fmt"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// A SlotSum is the simple form of [Slots]: it sums a whole slice over the ranks, round after round.
type SlotSum[T float32 | float64] struct {
	slots  *Slots[T]
	length int
	own    []T // the caller's part in this round
}

// slotSumPiece, in bytes, lets an owner sum one piece while the next is delivered.
const slotSumPiece = 32 << 10

// NewSlotSum prepares to sum slices of n elements. It is collective.
func NewSlotSum[T float32 | float64](t *spmd.Team, n int, options SlotOptions) *SlotSum[T] {
	if n < 0 {
		panic(fmt.Sprintf("collectives: a SlotSum cannot have %d elements", n))
	}
	checkAlike(t, "the lengths of NewSlotSum", fmt.Sprint(n))
	padded, cuts := simd.Padded[T](max(n, 1)), []int{0}
	piece := min(simd.Padded[T](padded/t.Size()+1), slotSumPiece/sizeOf[T]())
	eachChunk(padded, piece, func(_, hi int) { cuts = append(cuts, hi) })
	return &SlotSum[T]{slots: NewSlots[T](t, cuts, options), length: n}
}

// Sum sets dst on every rank to the sum of all ranks' src. dst may be src. It is collective.
func (s *SlotSum[T]) Sum(dst, src []T) {
	if len(dst) != s.length || len(src) != s.length {
		panic(fmt.Sprintf("collectives: a SlotSum of %d elements gets %d in dst and %d in src",
			s.length, len(dst), len(src)))
	}
	s.own = src
	s.slots.Round(1, (*sliceContributor[T])(s))
	s.slots.Await(len(s.slots.Result()))
	copy(dst, s.slots.Result())
}

// Free releases the windows. It is collective.
func (s *SlotSum[T]) Free() { s.slots.Free() }

// A sliceContributor keeps the methods of a [Contributor] out of those of a SlotSum.
type sliceContributor[T float32 | float64] SlotSum[T]

func (s *sliceContributor[T]) Produce(dst []T, lo, _ int) { copy(dst, s.own[lo:]) }

func (s *sliceContributor[T]) Consume(piece, lo, hi int, parts [][]T, _ int) {
	sums := s.slots.Result()[lo:min(hi, s.length)]
	for i, part := range parts {
		if part == nil {
			part = s.own[lo:]
		}
		if i == 0 {
			copy(sums, part)
		} else {
			simd.Combine(s.slots.team.Link().Combiner, simd.Sum, sums, sums, sums, part)
		}
	}
	s.slots.Publish(piece)
}
