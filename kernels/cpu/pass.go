package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A worker is one thread's state.
//
// The threads share a layer's outputs evenly, panel by panel and within a panel
// sample by sample. So in a wide layer each thread owns whole panels, whose weights
// stay in its cache; and in narrow ones each owns samples, and needs no barrier.
type worker[T simd.Float] struct {
	*Device[T]
	unit            *simd.Unit[T]
	thread, threads int
	bySamples       bool // how the last phase was shared
	loss            float64
	product         simd.Product[T]
	scratch, unread []T
	partial         []T
	tapes           []tapes
	parts, ahead    [][]T
	_               [simd.LineBytes]byte
}

const (
	transposeDepth = 64 // outputs whose weights are transposed at once
	gradientRows   = 64 // rows of a panel whose gradient is made just before their update
)

func newWorker[T simd.Float](d *Device[T], isa simd.ISA) *worker[T] {
	return &worker[T]{
		Device: d, unit: simd.NewUnit[T](isa),
		scratch: simd.Alloc[T](max(transposeDepth, gradientRows) * simd.Panel[T]()),
	}
}

// samples returns the thread's share of the batch.
func (w *worker[T]) samples() (lo, hi int) {
	if w.threads == 1 {
		return 0, w.rows
	}
	return w.rows * w.thread / w.threads, w.rows * (w.thread + 1) / w.threads
}

// share returns the thread's samples in the columns [column, column+columns) of width.
func (w *worker[T]) share(column, columns, width int) (lo, hi int) {
	if w.threads == 1 || columns == width {
		return w.samples()
	}
	return rowsWithin(w.rows*width*w.thread/w.threads, w.rows*width*(w.thread+1)/w.threads, w.rows*column, w.rows, columns)
}

// rowsWithin returns the rows that start in [lo, hi), of a matrix at the given offset.
func rowsWithin(lo, hi, offset, rows, stride int) (first, end int) {
	row := func(at int) int { return min(rows, (max(at-offset, 0)+stride-1)/stride) }
	return row(lo), row(hi)
}

// enter starts a phase. It waits for the other threads if it reads what they wrote.
func (w *worker[T]) enter(bySamples bool) {
	if w.threads > 1 && (!bySamples || !w.bySamples) {
		w.pool.barrier(w.threads)
	}
	w.bySamples = bySamples
}

func (w *worker[T]) load(thread, threads int) {
	w.thread, w.threads = thread, threads
	lo, hi := w.samples()
	if lo == hi {
		return
	}
	s, index := w.request.samples, w.index[lo:hi]
	w.request.batch.Rows(index, lo)
	w.unit.Gather(w.input.at(lo, 0), &s.X, s.XScale, index)
	if s.Y.Columns > 0 {
		w.unit.Gather(w.targets(lo), &s.Y, s.YScale, index)
	}
}

func (w *worker[T]) pass(thread, threads int) {
	w.thread, w.threads, w.loss = thread, threads, 0
	for l := range w.layers {
		if bySamples := len(w.layers[l].panels) == 1; l == 0 {
			w.bySamples = bySamples
		} else {
			w.enter(bySamples)
		}
		w.forward(l)
	}
	if w.request.samples.Y.Columns == 0 {
		return
	}
	w.enter(true)
	if lo, hi := w.samples(); lo < hi {
		w.loss = w.Device.loss(w, lo, hi)
	}
	for l := len(w.layers) - 1; l > w.lowest && w.request.backward; l-- {
		w.enter(len(w.layers[l-1].panels) == 1)
		w.backward(l)
	}
	if len(w.partials) > 0 {
		lo, hi := w.samples()
		w.ownGradient(w.partials[thread], lo, hi)
	}
}

func (w *worker[T]) weights(p *kernels.Panel) simd.Matrix[T] {
	return simd.Matrix[T]{Data: w.parameters.W[p.Offset:p.End()], Stride: p.Stride}
}

// hasZeros reports whether it is worth looking for zeros among a layer's inputs.
func (w *worker[T]) hasZeros(l int) bool {
	return !w.taped && (l == 0 || w.activation.forward == simd.Clamp)
}

// forward is out = activation(bias + in W).
func (w *worker[T]) forward(l int) {
	layer, hidden := &w.layers[l], l < len(w.layers)-1
	for i := range layer.panels {
		p := &layer.panels[i]
		if w.request.await != nil {
			w.request.await(p.End())
		}
		lo, hi := w.share(p.Column, p.Stride, layer.width)
		if lo == hi {
			continue
		}
		weights, product := w.weights(p), &w.product
		*product = simd.Product[T]{
			Rows: hi - lo, Cols: p.Stride, Depth: p.Rows - 1, Sparse: w.hasZeros(l),
			A: layer.in.at(lo, 0), B: weights.From(1, 0), C: layer.out.at(lo, p.Column),
			Start: simd.Matrix[T]{Data: weights.Data},
		}
		if hidden {
			product.Finish, product.High = w.activation.forward, w.activation.high
		}
		w.unit.Multiply(product)
		if hidden && w.activation.curved {
			w.unit.Activate(w.activation.curve, product.C, layer.slope.From(lo, p.Column), hi-lo, p.Stride)
		}
	}
}

// backward takes the error from layer l to the one before: delta' = (delta Wᵀ) ⊙ slope.
func (w *worker[T]) backward(l int) {
	layer, before := &w.layers[l], &w.layers[l-1]
	for i := range before.panels {
		into := &before.panels[i]
		lo, hi := w.share(into.Column, into.Stride, before.width)
		if lo == hi {
			continue
		}
		product := &w.product
		*product = simd.Product[T]{
			Rows: hi - lo, Cols: into.Stride, Sparse: w.hasZeros(l) && l < len(w.layers)-1,
			B: simd.Matrix[T]{Data: w.scratch, Stride: into.Stride}, C: before.delta.From(lo, into.Column),
			High: w.activation.high, Gate: before.out.at(lo, into.Column),
		}
		if w.activation.curved {
			product.Gate = before.slope.From(lo, into.Column)
		}
		for j := range layer.panels {
			p := &layer.panels[j]
			for done := 0; done < p.Used; done += transposeDepth {
				product.Depth = min(transposeDepth, p.Used-done)
				product.A = layer.delta.From(lo, p.Column+done)
				if p.Column+done+product.Depth == w.net.Widths[l+1] {
					product.Finish = w.activation.backward
				}
				w.unit.Transpose(product.B, w.weights(p).From(1+into.Column, done), into.Used, simd.Padded[T](product.Depth))
				w.unit.Multiply(product)
				product.Start = product.C
			}
		}
	}
}
