package cpu

import "github.com/convoy/convoy/internal/memory"

func (w *worker[T]) load(thread, threads int) {
	w.thread, w.threads = thread, threads
	lo, hi := w.samples()
	if w.table != nil && w.options.TensorParallel != nil {
		w.values = w.selection.Expand(w.request.samples.Sparse, 0, w.rows, w.values)
	} else if w.table != nil {
		w.values = w.selection.Expand(w.request.samples.Sparse, lo, hi, w.values)
	}
	s := w.request.samples
	if w.copying && w.rows > 0 {
		w.request.batch.Rows(w.ownRows[:w.rows], 0)
		w.unit.Gather(w.ownInputs.at(0, 0), &s.X, s.XScale, w.ownRows[:w.rows])
		w.round(&w.ownInputs, 0, w.rows, 0, w.net.Widths[0])
	}
	if lo == hi {
		return
	}
	index := w.selection.Rows[lo:hi]
	if w.request.batch != nil {
		w.request.batch.Rows(index, lo)
	}
	if len(w.partials) == 0 { // or else each tile gathers its own
		w.gather(lo, index)
	}
}

// gather makes the listed rows the samples from lo on.
func (w *worker[T]) gather(lo int, index []int) {
	s := w.request.samples
	if w.table == nil && !w.copying {
		w.unit.Gather(w.layers[0].in.at(lo, 0), &s.X, s.XScale, index)
		w.round(&w.layers[0].in, lo, lo+len(index), 0, w.net.Widths[0])
	}
	w.noteRows(lo, index)
	if s.Y.Columns > 0 {
		w.unit.Gather(w.targets(lo), &s.Y, s.YScale, index)
	}
}

// copiesInputs reports whether each thread gathers all samples for itself. Each reads them all where it has
// panels of its own, and converting them again is quicker than taking half from another core's cache.
func (d *Device[T]) copiesInputs() bool {
	return d.threads > 1 && d.threads <= len(d.layers[0].panels) && cap(d.partials) == 0 && !d.selection.Orders() &&
		d.options.LoRARank == 0
}

func (w *worker[T]) takeOwnInputs() {
	w.ownInputs, w.ownRows = w.newActivations(w.options.Memory, w.net.Widths[0]), memory.Take[int](w.options.Memory,
		w.options.Capacity)
	if w.layers[0].inBF16() {
		w.addBF16(&w.ownInputs, w.options.Memory, w.net.Widths[0])
	}
}

// inputs returns a layer's, as the thread reads them.
func (w *worker[T]) inputs(l *layer[T]) *activations[T] {
	if w.copying && l == w.layers[0] {
		return &w.ownInputs
	}
	return &l.in
}
