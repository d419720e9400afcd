package cpu

import (
	"bytes"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// updateTableFrom is Update for the part of a range that is the table's. It takes one part.
func (d *Device[T]) updateTableFrom(step *simd.Step, lo, hi int, parts [][]T) {
	t := d.table
	first, end := lo/t.Stride, min(hi, t.End())/t.Stride
	if len(parts) != 1 {
		panic("cpu: a table's update takes one gradient")
	}
	if parts[0] == nil && !t.isSummed && first == 0 && end == t.Rows {
		d.sumErrors(step)
		return
	}
	if parts[0] == nil {
		own := d.TableGradient()
		t.ranges[0] = own.Within(first, end)
	} else {
		if t.counting == nil {
			t.counting = simd.Counting(t.Rows)
		}
		t.ranges[0] = simd.Rows[T]{Lo: first, Hi: end, Width: t.Stride, Index: t.counting[first:end], Values: parts[0]}
	}
	d.UpdateTable(step, t.ranges[:])
}

// UpdateTable implements [kernels.Device].
func (d *Device[T]) UpdateTable(step *simd.Step, gradients []simd.Rows[T]) {
	if d.failed || d.layers[0].frozen {
		return
	}
	rows := 0
	for _, g := range gradients {
		rows += len(g.Index)
		if d.table.live != nil && (step.Rule != simd.SGD || !step.Idle()) {
			rows += g.Hi - g.Lo
		}
	}
	d.request.step, d.request.rows = step, gradients
	d.pool.run(d.tasks.table, d.threadsFor(updateWork*rows*d.table.Stride))
}

// updateTable deals out slices of each range in turn, since the rows in use tend to lie together.
func (w *worker[T]) updateTable(thread, threads int) {
	n := 1 + (threads-1)*32/len(w.request.rows)*threads
	for k, g := range w.request.rows {
		for i := (thread + k) % threads; i < n; i += threads {
			w.updateRows(g.Within(g.Lo+(g.Hi-g.Lo)*i/n, g.Lo+(g.Hi-g.Lo)*(i+1)/n))
		}
	}
}

// rowsAhead is how long before its use a touched row is prefetched.
const rowsAhead = 6

func (w *worker[T]) updateRows(g simd.Rows[T]) {
	step := w.request.step
	live := w.table.live
	done := g.Lo
	for k := 0; k < len(g.Index); {
		first, n := int(g.Index[k]), 1
		if k+rowsAhead < len(g.Index) {
			w.prefetchRow(int(g.Index[k+rowsAhead]))
		}
		if live == nil {
			if w.options.Defers {
				w.parameters.Backlog.Admit(w.unit, &w.parameters.State, first)
			}
			if w.options.Defers || !simd.AllZero(g.Values[k*g.Width:][:g.Width]) {
				w.applyToRows(step, first, first+1, g.Values[k*g.Width:])
			}
			k++
			continue
		}
		for k+n < len(g.Index) && int(g.Index[k+n]) == first+n {
			n++
		}
		w.coast(done, first)
		w.applyToRows(step, first, first+n, g.Values[k*g.Width:])
		for row := first; row < first+n && step.Rule != simd.SGD; row++ {
			live[row] = 1
		}
		k, done = k+n, first+n
	}
	if live != nil {
		w.coast(done, g.Hi)
	}
}

// coast updates rows whose gradient is zero. Without weight decay, those that have never had one stay as they are.
func (w *worker[T]) coast(lo, hi int) {
	if lo == hi {
		return
	}
	step, live := *w.request.step, w.table.live
	own := step
	w.spans[0].Adjust(&own)
	for step.Scale = 0; lo < hi; {
		n := hi - lo
		if own.Idle() {
			skip := bytes.IndexByte(live[lo:hi], 1)
			if skip < 0 {
				return
			}
			lo += skip
			n = bytes.IndexByte(live[lo:hi], 0)
			if n < 0 {
				n = hi - lo
			}
		}
		w.applyToRows(&step, lo, lo+n, w.parameters.W[lo*w.table.Stride:]) // any finite numbers do, at a scale of 0
		lo += n
	}
}

func (w *worker[T]) applyToRows(step *simd.Step, lo, hi int, gradient []T) {
	lo *= w.table.Stride
	hi *= w.table.Stride
	w.parts = append(w.parts[:0], gradient)
	kernels.Update(w.unit, w.spans, step, &w.parameters.State, lo, hi, w.parameters.W[lo:], w.parts)
}
