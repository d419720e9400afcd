package strategy

import (
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
)

// cut returns the bounds of the pieces in which a dense gradient goes through slots.
func (e *Env[T]) cut() []int {
	// Small pieces let ranks overlap, and each costs a handover: far more between nodes.
	bytes := e.Device.Layout.Size * simd.ElementOf[T]().Size()
	pieces := max(bytes/(96<<10), min(bytes/(16<<10), 4))
	if e.Plan.Cluster.Nodes > 1 {
		pieces = bytes >> 20
	}
	pieces = min(max(pieces, 1), 64)
	if size := e.Team.Size(); size == 1 {
		pieces = 1
	} else if e.Plan.Sharded {
		pieces = (pieces + size - 1) / size * size
	}
	return e.Device.Layout.Cut(pieces)
}

func (e *Env[T]) allocateSlots(cuts []int) *collectives.Slots[T] {
	options := collectives.SlotOptions{Sharded: e.Plan.Sharded, BF16: e.Plan.BF16Wire}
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
