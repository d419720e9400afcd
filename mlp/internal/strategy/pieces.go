package strategy

import (
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
)

// cut returns the bounds of the pieces in which a dense gradient goes through slots.
func (e *Env[T]) cut() []int {
	bytes := e.Device.Layout.Size * simd.ElementOf[T]().Size()
	return e.Device.Layout.Cut(e.Plan.Pieces(bytes, e.Plan.Sharded))
}

func (e *Env[T]) allocateSlots(cuts []int) *collectives.Slots[T] {
	options := collectives.SlotOptions{Sharded: e.Plan.Sharded, ByNode: true, BF16: e.Plan.BF16Wire}
	slots := collectives.NewSlots[T](e.Team, cuts, options)
	if e.Team.Size() > 1 {
		slots.OnWait = e.Clock.Wait
	}
	return slots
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

// part returns a range of the sum, as the one part of an update.
func (t *total[T]) part(lo, hi int) [][]T {
	t.parts[0] = t.sum[lo:hi]
	return t.parts[:]
}

// add sets a range to the sum of the parts, and returns the sum of its squares. A nil part is the rank's own.
func (t *total[T]) add(e *Env[T], lo, hi int, parts [][]T) float64 {
	if own := slices.IndexFunc(parts, func(part []T) bool { return part == nil }); own >= 0 {
		parts[own] = t.sum[lo:hi]
		e.Produce(parts[own], lo, hi)
	}
	return t.unit.Reduce(t.sum[lo:hi], parts, 0)
}
