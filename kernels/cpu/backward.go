package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// backward takes the error from a layer to the one before: delta' = (delta Wᵀ) ⊙ slope.
func (w *worker[T]) backward(layer, before *layer[T]) {
	each := len(layer.panels) / layer.Variants
	for column := 0; column < before.width; column += simd.Panel[T]() {
		first, end := w.share(column, min(simd.Panel[T](), before.width-column), before.width)
		for variant := range layer.Chosen() {
			if lo, hi := w.ofVariant(layer, variant, first, end); lo < hi {
				w.beginBlock(before, before.delta, column, lo, hi)
				w.addPanels(layer, layer.panels[variant*each:][:each], column, lo, before.activation.backward)
				w.dropErrors(before, lo, column)
				w.roundDelta(before, lo, hi, column, w.product.Cols)
			}
		}
	}
}

// beginBlock sets the product up for samples [lo, hi) and up to a panel's width of a layer's units.
func (w *worker[T]) beginBlock(before *layer[T], dst simd.Matrix[T], column, lo, hi int) {
	w.product = simd.GEMM[T]{
		Rows: hi - lo, Cols: min(simd.Panel[T](), before.outputs-column), C: dst.From(lo, column),
		High: before.activation.high * T(before.dropout.Scale()), Gate: before.out.at(lo, column),
	}
	if before.activation.curved {
		w.product.Gate = before.slope.From(lo, column)
	}
}

// addPanels adds to the block the error that comes through these panels, if any, and finishes it.
func (w *worker[T]) addPanels(layer *layer[T], panels []kernels.Panel, column, lo int, finish simd.Epilogue) {
	product := &w.product
	if len(panels) == 0 {
		product.Epilogue = finish
		w.unit.Multiply(product)
	}
	product.Form, product.Sparse = simd.TransposedB, !w.replayed && layer.activation.forward == simd.Clamp
	for j := range panels {
		p := &panels[j]
		product.Depth = p.Used
		product.A = layer.delta.From(lo, p.Column)
		product.B = layer.matrix(p).From(1+column, 0)
		if j == len(panels)-1 {
			product.Epilogue, product.Ahead = finish, nil
		} else if !w.replayed {
			w.ahead = append(w.ahead[:0], w.rowsToRead(layer, &panels[j+1], 1+column, product.Cols))
			product.Ahead = w.ahead
		}
		if layer.inBF16() {
			w.multiplyInBF16(layer.bf16Delta.From(lo, p.Column), w.copied(p, 1+column))
		} else {
			w.unit.Multiply(product)
		}
		product.Start = product.C
	}
}

// rowsToRead returns the memory from which a pass reads some rows of a panel.
func (w *worker[T]) rowsToRead(layer *layer[T], p *kernels.Panel, first, rows int) []T {
	if copied := w.copied(p, first); copied.Data != nil && layer.inBF16() {
		return simd.As[T](copied.Data[:rows*p.Stride])
	}
	return layer.matrix(p).From(first, 0).Data[:rows*p.Stride]
}

// suitsOwners reports whether less passes between threads in backwardByOwners than in backward, where each reads rows
// of all panels.
func (d *Device[T]) suitsOwners(layer *layer[T]) bool {
	const leastWeights = 1 << 14 // that repay another barrier
	return d.threads > 1 && layer.Variants == 1 && !layer.narrow() && !d.options.Forward &&
		layer.In*layer.Out >= leastWeights && 2*d.threads*d.options.Capacity <= layer.Out
}

// backwardByOwners is backward with each thread reading only the weights that it updates.
// Their terms are then added up. With a small batch, reading rows of all panels would move half of the weights
// between cores in every step.
func (w *worker[T]) backwardByOwners(layer, before *layer[T]) {
	w.enter(false)
	first, end := w.whole.Range(layer.Layer)
	for column := 0; column < before.width && w.rows > 0; column += simd.Panel[T]() {
		w.beginBlock(before, simd.Matrix[T]{Data: before.terms[w.thread], Stride: before.delta.Stride},
			column, 0, w.rows)
		lo, hi := 0, 0
		for j, p := range layer.panels {
			owner := (p.Offset + (1+column+w.product.Cols/2)*p.Stride - first) * w.threads / (end - first)
			if owner < w.thread {
				lo = j + 1
			}
			if owner <= w.thread {
				hi = j + 1
			}
		}
		w.addPanels(layer, layer.panels[lo:hi], column, 0, simd.Store)
	}
	w.enter(true)
	lo, hi := w.samples()
	if lo == hi {
		return
	}
	w.unit.Reduce(before.delta.Data[lo*before.delta.Stride:hi*before.delta.Stride], before.terms,
		lo*before.delta.Stride)
	for column := 0; column < before.width; column += simd.Panel[T]() {
		w.beginBlock(before, before.delta, column, lo, hi)
		if before.activation.backward != simd.Store {
			w.product.Start = w.product.C
			w.addPanels(layer, nil, column, lo, before.activation.backward)
		}
		w.dropErrors(before, lo, column)
		w.roundDelta(before, lo, hi, column, w.product.Cols)
	}
}
