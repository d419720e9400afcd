package cpu

import (
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A layer holds one row for each sample of the batch.
type layer[T simd.Float] struct {
	in, out   activations[T]
	slope     simd.Matrix[T] // of the activation, where it cannot be told from the output
	delta     simd.Matrix[T] // the loss's derivative by the output, before the activation
	bf16Delta bf16Matrix     // the same, if the layer computes in bf16
	terms     [][]T          // each thread's part of the delta, if they go back by owners

	kernels.Shape
	panels, read   []kernels.Panel // all, and those that a pass reads
	weights        []T             // the array that the panels are read from, which starts at offset
	offset         int
	outputs, width int // the values that it passes on, and their padded number
	activation     activation[T]
	dropout        kernels.Dropout
	zerosIn        bool // it is worth looking for zeros among its inputs
	frozen         bool
}

// narrow reports whether threads share the layer by samples alone.
func (l *layer[T]) narrow() bool { return l.Table || l.width <= simd.Panel[T]() }

func (l *layer[T]) matrix(p *kernels.Panel) simd.Matrix[T] {
	return simd.Matrix[T]{Data: l.weights[p.Offset-l.offset : p.End()-l.offset], Stride: p.Stride}
}

// activations follow a column of ones, which makes a bias one more row of weights.
type activations[T simd.Float] struct {
	simd.Matrix[T]
	bf16 bf16Matrix // the same, if a layer reads them in bf16
}

// at returns the activations from a sample and a unit on. Unit -1 is the column of ones.
func (a *activations[T]) at(sample, unit int) simd.Matrix[T] {
	return a.From(sample, simd.Line[T]()+unit)
}

// strideFor is an odd number of lines, so that a column spreads over all sets of the cache.
func strideFor[T any](width int) int { return simd.Padded[T](width) | simd.Line[T]() }

func newMatrix[T simd.Float](account *memory.Account, rows, width int) simd.Matrix[T] {
	stride := strideFor[T](width)
	return simd.Matrix[T]{Data: memory.Take[T](account, rows*stride+simd.Line[T]()), Stride: stride}
}

func (d *Device[T]) newActivations(account *memory.Account, width int) activations[T] {
	m := newMatrix[T](account, d.options.Capacity, simd.Padded[T](width)+simd.Line[T]())
	for one := simd.Line[T]() - 1; one < len(m.Data); one += m.Stride {
		m.Data[one] = 1
	}
	return activations[T]{Matrix: m}
}

// chosen returns a shape's panels without those of a shared variant.
func chosen(layout *kernels.Layout, i int) []kernels.Panel {
	return layout.Layers[i][:len(layout.Layers[i])/layout.Shapes[i].Variants*layout.Shapes[i].Chosen()]
}

func (d *Device[T]) newLayer(layout *kernels.Layout, i, outputs int, in activations[T]) *layer[T] {
	return &layer[T]{
		in: in, out: d.newActivations(d.batches, outputs), delta: newMatrix[T](d.batches, d.options.Capacity, outputs),
		Shape: layout.Shapes[i], panels: layout.Layers[i], read: chosen(layout, i), weights: d.parameters.W,
		outputs: outputs, width: simd.Padded[T](outputs),
	}
}

// newLayers makes those of the net.
func (d *Device[T]) newLayers() {
	var in activations[T]
	if d.net.EmbeddingBag == nil {
		in = d.newActivations(d.batches, d.net.Widths[0])
	}
	for l := range d.net.Layers() {
		next := d.newLayer(d.whole, l, d.net.Passed(l), in)
		next.frozen = !d.options.Learns(d.net, l)
		next.zerosIn = !d.replayed && (l == 0 || d.net.ActivationOf(l-1).Clamps())
		next.activation = activationOf[T](d.net.ActivationOf(l))
		if l < d.net.Layers()-1 {
			next.dropout = d.options.Dropout
		}
		if next.activation.curved {
			next.slope = newMatrix[T](d.batches, d.options.Capacity, next.outputs)
		}
		for i := 0; i < d.threads && l > 0 && d.suitsOwners(next); i++ {
			d.layers[l-1].terms = append(d.layers[l-1].terms, newMatrix[T](d.batches, d.options.Capacity, next.In).Data)
		}
		d.layers, in = append(d.layers, next), next.out
	}
	d.learning = d.layers
}
