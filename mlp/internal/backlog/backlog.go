// Package backlog keeps a [kernels.Backlog] for a run: among the ranks of a node, and in checkpoints.
//
// A row that catches up in two goes rounds otherwise than in one. So rows are settled only at steps that are the same
// in every run, and whatever else reads the weights is shown them, and leaves the rows as they were.
package backlog

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A Keeper is a rank's part in the backlog of the parameters that its node shares. A nil one has nothing to do.
// Its methods are collective on the node, except Append and those for checkpoints.
type Keeper[T simd.Float] struct {
	backlog *kernels.Backlog[T]
	state   *simd.State[T]
	layout  *kernels.Layout
	span    kernels.Span // the table's
	node    *spmd.Team
	stamps  *spmd.Window[int32]
	unit    *simd.Unit[T]

	showing bool
	stale   []T // the table's own weights, on the node's first rank, while others are shown
}

// Open gives the parameters a backlog. The spans are those of the layout.
func Open[T simd.Float](
	node *spmd.Team, parameters *kernels.Parameters[T], layout *kernels.Layout, spans kernels.Spans,
) *Keeper[T] {
	table := layout.Table()
	stamps := ranks.RootWindow[int32](node, table.Rows)
	parameters.Backlog = kernels.NewBacklog[T](stamps.At(0, 0).Shared(table.Rows), table.Stride)
	return &Keeper[T]{
		backlog: parameters.Backlog,
		state:   &parameters.State,
		layout:  layout,
		span:    spans[0],
		node:    node,
		stamps:  stamps,
		unit:    simd.NewUnit[T](simd.InUse()),
	}
}

// Append adds a step, and reports whether the rows must be settled before the next.
func (k *Keeper[T]) Append(step *simd.Step) (full bool) {
	own := *step
	k.span.Adjust(&own)
	k.backlog.Append(own)
	return k.backlog.Full()
}

// Forget drops the last steps, which were never applied.
func (k *Keeper[T]) Forget(steps int) {
	if k != nil {
		k.replay(slices.Clone(k.backlog.Steps[:max(len(k.backlog.Steps)-steps, 0)]))
	}
}

func (k *Keeper[T]) replay(steps []simd.Step) {
	k.backlog.Clear()
	for _, step := range steps {
		k.backlog.Append(step)
	}
}

func (k *Keeper[T]) upToDate() bool { return k == nil || len(k.backlog.Steps) == 0 }

// Settle has all rows catch up.
func (k *Keeper[T]) Settle() {
	if k.upToDate() {
		return
	}
	const rowsInTurn = 1 << 10 // since the rows in use tend to lie together
	rows := len(k.backlog.Stamps)
	k.node.Barrier()
	for lo := k.node.Rank() * rowsInTurn; lo < rows; lo += k.node.Size() * rowsInTurn {
		k.backlog.Settle(k.unit, k.state, lo, min(lo+rowsInTurn, rows))
		k.node.KeepAlive()
	}
	k.backlog.Clear()
	k.node.Barrier()
}

// Show puts the latest weights in the table, until the function that it returns is called. It may be nested.
func (k *Keeper[T]) Show() (hide func()) {
	if k.upToDate() || k.showing {
		return func() {}
	}
	k.showing = true
	k.onFirstRank(func() {
		k.stale = slices.Clone(k.state.W[:k.layout.Table().End()])
		k.backlog.Show(k.unit, k.state)
	})
	return func() {
		k.onFirstRank(func() { copy(k.state.W, k.stale) })
		k.stale = nil
		k.showing = false
	}
}

func (k *Keeper[T]) onFirstRank(work func()) {
	k.node.Barrier()
	if k.node.Rank() == 0 {
		_ = k.node.Busy(func() error { // which returns only this function's error
			work()
			return nil
		})
	}
	k.node.Barrier()
}

// Free releases the stamps.
func (k *Keeper[T]) Free() {
	if k != nil {
		k.stamps.Free()
	}
}
