package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// SetStepKey implements [kernels.Device].
func (d *Device[T]) SetStepKey(key uint32) { d.stepKey = key }

// noteRows gives the samples from lo on the keys and the weights of the listed rows.
func (w *worker[T]) noteRows(lo int, index []int) {
	if w.options.Dropout > 0 {
		for i, row := range index {
			w.rowKeys[lo+i] = kernels.RowKey(w.stepKey, row)
		}
	}
	if weights := w.request.samples.Weights; weights != nil {
		for i, row := range index {
			w.rowWeights[lo+i] = weights[row]
		}
	}
}

// drop applies a layer's dropout to a block of its outputs or their errors, which starts at sample lo and a column.
func (w *worker[T]) drop(layer *layer[T], block simd.Matrix[T], lo, hi, column, columns int) {
	if layer.dropout > 0 && lo < hi {
		w.unit.Drop(block, simd.Padded[T](columns), w.rowKeys[lo:hi], layer.dropout.Mask(layer.Layer, column))
	}
}

// dropErrors is the derivative of drop, for the block of a layer's delta that the worker's product has just finished.
func (w *worker[T]) dropErrors(layer *layer[T], lo, column int) {
	block := &w.product
	switch {
	case layer.dropout == 0:
	case layer.activation.backward == simd.Unclamped: // which has taken the dropped outputs for clamped ones
		w.unit.Scale(block.C, block.Rows, simd.Padded[T](block.Cols), layer.dropout.Scale())
	default:
		w.drop(layer, block.C, lo, lo+block.Rows, column, block.Cols)
	}
}
