package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
)

// With a [kernels.Backlog], a pass reads its rows as they would be by now, and writes none, since other ranks may be
// reading the same ones. A row catches up only in its update.

// prefetchRow has the cache fetch the start of a row, its moments and its stamp.
func (w *worker[T]) prefetchRow(row int) {
	start := row * w.table.Stride
	w.unit.Prefetch(w.parameters.Slice(start, start+min(w.table.Stride, 4*simd.Line[T]())))
	if backlog := w.parameters.Backlog; backlog != nil {
		spin.Prefetch(&simd.As[byte](backlog.Stamps[row:])[0])
	}
}

// readRows is viewTable for slots [lo, hi) of the touched rows.
func (w *worker[T]) readRows(lo, hi int) {
	rows := w.selection.Touched[:hi]
	for slot := lo; slot < hi; slot++ {
		w.prefetchRow(int(rows[min(slot+rowsAhead, hi-1)]))
		dst := w.lookup.Table.Row(slot, w.table.Stride)
		w.parameters.Backlog.Read(w.unit, dst, &w.parameters.State, int(rows[slot]))
	}
}
