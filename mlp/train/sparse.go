package train

import (
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// A sparseAggregator sums a table's gradient as rows, and the other layers' in the same round. Even a row
// with no gradient may change, so weights are never sent: each GPU, or each node's CPUs together, update their own.
type sparseAggregator[T simd.Float] struct {
	replica[T]
	slots  *collectives.SparseSlots[T]
	pieces []collectives.Piece // the table's, and then one for each of the cuts
	tables int
	cuts   []int
	state  *spmd.Window[T] // a node's weights and moments

	gradient, scratch []T
	full              []int
	rows              [1]simd.Rows[T]
	parts             [1][]T
	visit             func(piece int, sum simd.Rows[T], samples int) // applyOne
	unit              *simd.Unit[T]
	updating, halted  bool
}

var onlyRow = []int32{0}

func newSparseAggregator[T simd.Float](t *trainer[T]) *sparseAggregator[T] {
	table := t.layout.Table()
	a := &sparseAggregator[T]{unit: simd.NewUnit[T](simd.InUse()), gradient: simd.Alloc[T](t.layout.Size - table.End())}
	if t.onGPUs {
		a.replica, a.cuts = newReplica(t), t.layout.CutDense(t.layout.Size)
	} else {
		a.trainer, a.cuts = t, t.layout.CutDense(1<<15)
		a.state = t.newNodeState()
	}
	// Ranks take pieces in turn, and the rows in use lie together, so there are many.
	if !slices.Contains(t.Freeze, 0) {
		a.tables = min(table.Rows, max(table.End()>>16, t.team.Size()), 256, t.touched(t.largestBatch())/16+t.team.Size())
	}
	for i := range a.tables {
		a.pieces = append(a.pieces, collectives.Piece{Lo: table.Rows * i / a.tables, Hi: table.Rows * (i + 1) / a.tables, Width: table.Stride})
	}
	for i, hi := range a.cuts[1:] {
		a.pieces = append(a.pieces, collectives.Piece{Hi: 1, Width: hi - a.cuts[i]})
	}
	if len(a.pieces) == 0 { // a frozen table, and nothing else
		a.pieces = []collectives.Piece{{Hi: 1, Width: 1}}
	}
	a.slots = collectives.NewSparseSlots[T](t.team, a.pieces, collectives.SparseOptions{Sharded: t.Aggregate == "sharded", Most: t.mostSent()})
	a.slots.OnWait, a.visit = t.clock.wait, a.applyOne
	return a
}

// mostSent returns the most values in any rank's gradient.
func (t *trainer[T]) mostSent() int {
	table, samples := t.layout.Table(), t.largestBatch()
	if !t.Balance {
		samples = samples/max(t.team.Size()-1, 1) + 1
	}
	entries := min(samples*t.data.Train.Sparse.Longest, t.data.Train.Sparse.Total)
	if t.BatchTokens > 0 {
		entries = min(entries, max(t.BatchTokens, t.data.Train.Sparse.Longest))
	}
	return t.net.MostTouched(t.net.Table.Bags*entries)*table.Stride + t.layout.Size - table.End()
}

func (a *sparseAggregator[T]) Parameters() simd.State[T] {
	if a.state == nil {
		return a.replica.Parameters()
	}
	return a.nodeState(a.state)
}

// Await waits for the node's other ranks to finish their pieces.
func (a *sparseAggregator[T]) Await(int) {
	if a.updating {
		a.clock.wait(true)
		a.team.Node().Barrier()
		a.clock.wait(false)
		a.updating = false
	}
}

func (a *sparseAggregator[T]) Round(samples int) {
	a.Await(0)
	a.clock.enter(computing) // a GPU may still be at it
	if a.full, samples = a.full[:0], a.checked(samples); samples > 0 {
		a.send()
	}
	a.clock.enter(communicating)
	a.slots.Announce(a.full, samples)
	if a.state != nil && a.Optimizer.Clip == 0 {
		a.slots.Deal(a.visit)
	} else {
		a.applyAll(a.slots.Sum())
	}
	a.updating, a.bytesSent = a.state != nil, a.slots.BytesSent()
}

func (a *sparseAggregator[T]) send() {
	send := func(piece int, rows simd.Rows[T]) {
		a.clock.enter(communicating)
		a.slots.Send(piece, rows)
		a.full = append(a.full, piece)
	}
	for i, hi := range a.cuts[1:] {
		part := a.gradient[a.cuts[i]-a.cuts[0] : hi-a.cuts[0]]
		a.Produce(part, a.cuts[i], hi)
		send(a.tables+i, simd.Rows[T]{Index: onlyRow, Values: part})
	}
	gradient := a.device.TableGradient()
	for i, p := range a.pieces[:a.tables] {
		if rows := gradient.Within(p.Lo, p.Hi); len(rows.Index) > 0 {
			send(i, rows)
		}
	}
}

func (a *sparseAggregator[T]) squares(sums []simd.Rows[T]) (total float64) {
	for _, sum := range sums {
		if a.scratch, a.parts[0] = slices.Grow(a.scratch[:0], len(sum.Values)), sum.Values; len(sum.Values) > 0 {
			total += a.unit.Reduce(a.scratch[:len(sum.Values)], a.parts[:], 0)
		}
	}
	return total
}

func (a *sparseAggregator[T]) applyAll(sums []simd.Rows[T], samples int) {
	a.clock.enter(computing)
	if a.halted = a.halted || samples != a.samples || a.Optimizer.Clip > 0 && !a.clip(a.squares(sums)); a.halted || a.idle() {
		return
	}
	piece, step := a.team.Node().Rank(), a.team.Node().Size()
	if a.state == nil { // a GPU takes the whole table at once
		if piece, step = a.tables, 1; a.tables > 0 {
			a.device.UpdateTable(&a.update, sums[:a.tables])
		}
	}
	for ; piece < len(sums); piece += step {
		a.applyOne(piece, sums[piece], samples)
	}
}

func (a *sparseAggregator[T]) applyOne(piece int, sum simd.Rows[T], samples int) {
	a.clock.enter(computing)
	switch i := piece - a.tables; {
	case a.halted || samples != a.samples:
		a.halted = true
	case i < 0:
		a.rows[0] = sum
		a.device.UpdateTable(&a.update, a.rows[:])
	case i < len(a.cuts)-1:
		a.parts[0] = sum.Values
		a.device.Update(&a.update, a.cuts[i], a.cuts[i+1], a.parts[:])
	}
	a.clock.enter(communicating)
}

func (a *sparseAggregator[T]) Free() {
	if a.slots.Free(); a.state != nil {
		a.state.Free()
	}
}
