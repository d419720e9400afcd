package cpu

import (
	"sort"

	"github.com/convoy/convoy/internal/simd"
)

// The gradient of a table's row is the sum of the deltas of the bags that list it, and that of a shared row is the sum
// of its inputs' gradients. They are made only when they are asked for. An update by the device's own gradient takes
// each block of rows as soon as it is made, so that the gradient never leaves the cache.
//
// A slot is a row's place among those that the batch touches.

// TableGradient implements [kernels.Device].
func (d *Device[T]) TableGradient() simd.Rows[T] {
	t := d.table
	rows := simd.Rows[T]{Hi: t.Rows, Width: t.Stride}
	if d.layers[0].frozen {
		return rows
	}
	if !t.isSummed {
		d.sumErrors(nil)
		t.isSummed = true
	}
	rows.Index = d.selection.Touched
	rows.Values = t.touched[:len(rows.Index)*rows.Width]
	return rows
}

// sumErrors makes the table's gradient. It applies the step, or without one leaves the gradient in touched.
func (d *Device[T]) sumErrors(step *simd.Step) {
	if d.layers[0].frozen {
		return
	}
	rows := len(d.selection.Touched)
	if d.table.live != nil {
		rows = d.table.Rows
	}
	d.request.step = step
	d.pool.run(d.tasks.errors, d.threadsFor(d.work+updateWork*rows*d.table.Stride))
}

// sumErrors takes runs of slots in turn with the other threads, and then a share of the shared rows.
func (w *worker[T]) sumErrors(thread, threads int) {
	const runsOfAThread = 16
	t, s := w.table, w.selection
	own, shared := s.ByRow.Len(), s.Touched[s.ByRow.Len():]
	w.thread = thread
	for _, row := range shared {
		clear(w.sharedSum(thread, row))
	}
	runs := threads * runsOfAThread
	for i := thread; i < runs; i += threads {
		w.eachBlock(w.runStart(i, runs), w.runStart(i+1, runs), w.sumBlock)
	}
	if len(t.sharedSums) == 0 {
		return
	}
	w.pool.barrier(threads)
	w.eachBlock(own+len(shared)*thread/threads, own+len(shared)*(thread+1)/threads, func(g simd.Rows[T], _ int) {
		for k, row := range g.Index {
			w.unit.Reduce(g.Values[k*g.Width:][:g.Width], t.sharedSums[:threads], w.sharedOffset(row))
		}
	})
}

// runStart returns the first slot of one of some runs that take equally long.
func (w *worker[T]) runStart(run, runs int) int {
	const sumWork, stepWork = 8, 8 // a row's sum and its update each take as long as this many of its entries
	lists, touched := &w.selection.ByRow, w.selection.Touched
	workBefore := func(slot int) int {
		updated := slot
		if w.table.live != nil && slot > 0 {
			updated = int(touched[slot-1]) + 1
		}
		return int(lists.Starts[slot]) + sumWork*slot + stepWork*updated
	}
	total := workBefore(lists.Len())
	return sort.Search(lists.Len(), func(slot int) bool { return workBefore(slot)*runs >= total*run })
}

// eachBlock has sum fill in the gradient of each block of slots [lo, hi), and applies any step to it.
// A block stands for its untouched rows too, up to the next block's first row.
func (w *worker[T]) eachBlock(lo, hi int, sum func(g simd.Rows[T], slot int)) {
	t, touched := w.table, w.selection.Touched
	most := len(w.scratch) / t.Stride
	for slot := lo; slot < hi; slot += most {
		end := min(slot+most, hi)
		g := simd.Rows[T]{Lo: int(touched[slot]), Hi: t.Rows, Width: t.Stride, Index: touched[slot:end]}
		if end < len(touched) {
			g.Hi = int(touched[end])
		}
		if w.request.step == nil {
			g.Values = t.touched[slot*t.Stride:]
			sum(g, slot)
		} else {
			g.Values = w.scratch
			sum(g, slot)
			w.updateRows(g)
		}
	}
}

// sumBlock sums the deltas of some rows, from a slot on, and adds the sums to their shared rows'.
func (w *worker[T]) sumBlock(g simd.Rows[T], slot int) {
	t, lists := w.table, &w.selection.ByRow
	deltas := simd.Matrix[T]{Data: w.layers[0].delta.Data, Stride: simd.Line[T]()}
	if t.ones != nil {
		deltas = t.bagged
	}
	w.unit.SumLists(&simd.ListSum[T]{
		Rows: len(g.Index), Cols: g.Width, Starts: lists.Starts[slot:], Step: 1, Index: lists.Index,
		Values: lists.Values, Table: deltas, C: simd.Matrix[T]{Data: g.Values, Stride: g.Width},
		Ahead: entriesAhead,
	})
	for k := 0; k < len(g.Index) && len(t.sharedSums) > 0; k++ {
		if row := g.Index[k]; row > 0 {
			sum := w.sharedSum(w.thread, row)
			simd.Combine(w.reader.combiner, simd.Sum, sum, sum, sum, g.Values[k*g.Width:])
		}
	}
}

// sharedOffset returns where a thread's sums have a shared row, or the one that an input's row shares.
func (w *worker[T]) sharedOffset(row int32) int {
	if inputs := int32(w.reader.inputs); row > inputs {
		row -= inputs
	}
	return int(uint32(row-1)%uint32(w.reader.shared)) * w.table.Stride
}

func (w *worker[T]) sharedSum(thread int, row int32) []T {
	return w.table.sharedSums[thread][w.sharedOffset(row):][:w.table.Stride]
}
