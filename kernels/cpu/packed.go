package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// PackedWeights are those of a net that no longer learns, as prediction reads them quickest. Devices share them.
type PackedWeights[T simd.Float] struct {
	dense [][]*simd.Packed[T] // by layer and variant
	table []T                 // with its biases first; or just those, times the scale, if it is whole

	whole     simd.Matrix[int16] // a quantised table's rows, times the scale
	quantiser *kernels.Quantiser
}

// Pack takes a net that [Fold] has made, and its weights, whose table it may keep.
// The quantiser is the one that the table had, or nil.
func Pack[T simd.Float](net kernels.Net, weights []T, quantiser *kernels.Quantiser) *PackedWeights[T] {
	layout := kernels.NewLayout[T](net)
	table := layout.Table()
	w := &PackedWeights[T]{}
	w.dense = packLayers(layout, func(dst []T, p *kernels.Panel, row int) {
		copy(dst, weights[p.Offset+row*p.Stride:])
	})
	if net.EmbeddingBag == nil {
		return w
	}
	if quantiser == nil {
		w.table = weights[:table.End()]
		return w
	}
	w.quantiser = quantiser
	w.table = simd.Alloc[T](table.Stride)
	for j, bias := range weights[:table.Stride] {
		w.table[j] = T(quantiser.RoundedBias(float64(bias)))
	}
	w.whole = simd.Matrix[int16]{Data: simd.Alloc[int16](table.End() - table.Stride), Stride: table.Stride}
	unit, zeros := simd.NewUnit[T](simd.InUse()), simd.Alloc[T](table.Stride)
	for row := range table.Rows - 1 {
		own := weights[(1+row)*table.Stride:]
		unit.QuantiseWhole(w.whole.Row(row, table.Stride), own, zeros, own, quantiser.Weight, quantiser.Limit())
	}
	return w
}

// packLayers packs each variant of each dense layer. Read fills dst with a row of a panel, of which 0 is the biases.
func packLayers[T simd.Float](
	layout *kernels.Layout, read func(dst []T, p *kernels.Panel, row int),
) [][]*simd.Packed[T] {
	unit := simd.NewUnit[T](simd.InUse())
	all := make([][]*simd.Packed[T], len(layout.Shapes))
	for l, shape := range layout.Shapes {
		each := len(layout.Layers[l]) / shape.Variants
		for variant := 0; variant < shape.Variants && !shape.Table; variant++ {
			panels := layout.Layers[l][variant*each:][:each]
			all[l] = append(all[l], unit.Pack(shape.In, shape.Out, func(dst []T, row int) {
				for i := range panels {
					read(dst[panels[i].Column:][:panels[i].Used], &panels[i], row)
				}
			}))
		}
	}
	return all
}

// A PackedDevice predicts with packed weights, on one thread.
type PackedDevice[T simd.Float] struct {
	*Device[T]
	weights *PackedWeights[T]
}

// NewPacked returns a device for the net that was packed.
func NewPacked[T simd.Float](net kernels.Net, weights *PackedWeights[T], o kernels.Options) (*PackedDevice[T], error) {
	var parameters kernels.Parameters[T]
	parameters.W = weights.table
	d, err := New(net, parameters, o)
	return &PackedDevice[T]{Device: d, weights: weights}, err
}

// Forward is [Device.Forward].
func (d *PackedDevice[T]) Forward() (loss float64, outputs simd.Matrix[T]) {
	w := d.workers[0]
	w.threads = 1
	for l, layer := range d.layers {
		outputs = layer.out.at(0, 0)
		if layer.Table {
			d.lookUp()
			continue
		}
		for variant, weights := range d.weights.dense[l] {
			if lo, hi := w.ofVariant(layer, variant, 0, d.rows); lo < hi {
				activation := &layer.activation
				w.unit.MultiplyPacked(layer.out.at(lo, 0), layer.in.at(lo, 0), weights, hi-lo,
					activation.forward, activation.high)
			}
		}
		if layer.activation.curved {
			unused := simd.Matrix[T]{Data: layer.slope.Data} // all rows' slopes overwrite one
			w.unit.Activate(layer.activation.curve, outputs, unused, d.rows, layer.width)
		}
	}
	if d.request.samples.Y.Columns > 0 {
		loss = d.loss(w, 0, d.rows)
	}
	return loss, outputs
}

func (d *PackedDevice[T]) lookUp() {
	w := d.workers[0]
	t, weights := d.table, d.weights
	w.lookup = listSumOf[T](&d.selection.Bags, t.bags, t.Stride, t.Rows)
	w.lookup.Values = d.selection.Bags.Values
	w.lookup.Start = weights.table
	w.lookup.Epilogue, w.lookup.High = t.activation.forward, t.activation.high
	if weights.whole.Data == nil {
		w.lookup.Table = simd.Matrix[T]{Data: weights.table[t.Stride:], Stride: t.Stride}
	} else {
		w.lookup.Whole, w.lookup.Scale = weights.whole, 1/weights.quantiser.Weight
		w.lookup.Short = weights.quantiser.SumsFit(d.request.samples.Sparse.Longest)
	}
	w.lookUp()
}

// listSumOf returns the start of a sum of bags, from a table of this size. Only a large table is prefetched.
func listSumOf[T, V simd.Float](bags *kernels.Lists[V], perSample, cols, rows int) simd.ListSum[T] {
	const cachedElements = 1 << 16
	sum := simd.ListSum[T]{Cols: cols, Index: bags.Index, Step: perSample}
	if rows*cols > cachedElements {
		sum.Ahead = perSample * max(len(bags.Index)/max(bags.Len(), 1), entriesAhead)
	}
	return sum
}

// A follower predicts with other weights in a leader's memory, and so its inputs are loaded only once.
type follower[T simd.Float] struct{ *PackedDevice[T] }

// Follower returns a member of the same net, which comes after the device. Each overwrites the other's outputs.
func (d *PackedDevice[T]) Follower(weights *PackedWeights[T]) Member[T] {
	return follower[T]{&PackedDevice[T]{Device: d.Device, weights: weights}}
}

func (f follower[T]) Load(*kernels.Samples, kernels.Batch, int) int { return f.rows }
