package cpu

import (
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A layer in bf16 has its inputs and its delta stored a second time, rounded. The thread that makes a block rounds it
// while it is in the cache, and the layer's products read only that. Biases, slopes and losses use float32.

type bf16Matrix = simd.Matrix[simd.BF16]

// BF16Layers returns the layers that are clearly quicker in bf16, if each of a device's steps has so many samples.
// It counts the cycles of a Zen 5 core; no timing has confirmed them.
func BF16Layers(net kernels.Net, o kernels.Options, samples int) (layers []int) {
	// A view's weights are on a grid, or have an adapter's small changes, and rounding would spoil either.
	if net.Viewed() || o.LoRARank > 0 || samples*kernels.NewLayout[float32](net).Size <= smallWork {
		return nil
	}
	const (
		saving     = 1.0 / 64 // for a multiplication, of which a cycle does 64 in place of 32
		packing    = 1.0 / 16 // for a number that is rounded, paired or transposed
		calls      = 400      // for a panel
		leastRatio = 3        // since skipping zeros and waiting for memory take some of the saving away
	)
	for l, s := range net.Shapes() {
		if s.Table || s.Out <= simd.Line[float32]() { // such a tile has too few sums to keep the core busy
			continue
		}
		products := 1.0
		if l > o.Lowest(net) {
			products++
		}
		if o.Learns(net, l) {
			products++
		}
		panels := (s.Out + simd.Panel[float32]() - 1) / simd.Panel[float32]()
		rows := float64(samples/s.Chosen()) / float64((o.Threads+panels-1)/panels)
		in, width := float64(s.In), float64(simd.Padded[float32](s.Out))
		packed := rows*in*float64(1+panels) + rows*width*(2+in/gradientRows) + products*in*width
		if saving*products*rows*in*width >= leastRatio*(packing*packed+calls*float64(panels)) {
			layers = append(layers, l)
		}
	}
	return layers
}

// newBF16Matrix has the columns of a matrix of T, and lines to spare.
func (d *Device[T]) newBF16Matrix(account *memory.Account, width int) bf16Matrix {
	stride := strideFor[simd.BF16](width)
	return bf16Matrix{Data: memory.Take[simd.BF16](account, (d.options.Capacity+1)*stride), Stride: stride}
}

// bf16Lead is the columns before the first unit: a line, which ends with the column of ones.
const bf16Lead = simd.LineBytes / 2

// addBF16 gives activations their second form.
func (d *Device[T]) addBF16(a *activations[T], account *memory.Account, width int) {
	a.bf16 = d.newBF16Matrix(account, bf16Lead+width)
	for one := bf16Lead - 1; one < len(a.bf16.Data); one += a.bf16.Stride {
		a.bf16.Data[one] = simd.ToBF16(1)
	}
}

// bf16At is at, for the second form.
func (a *activations[T]) bf16At(sample, unit int) bf16Matrix {
	return a.bf16.From(sample, bf16Lead+unit)
}

// newBF16Layers comes after newLayers.
func (d *Device[T]) newBF16Layers() {
	for _, l := range d.options.BF16.Layers {
		layer := d.layers[l]
		layer.bf16Delta = d.newBF16Matrix(d.batches, layer.width)
		d.addBF16(&layer.in, d.batches, layer.In)
		if l > 0 {
			d.layers[l-1].out = layer.in
		}
	}
}

func (l *layer[T]) inBF16() bool { return l.bf16Delta.Stride > 0 }

func inFloat32[T simd.Float](m simd.Matrix[T]) simd.Matrix[float32] {
	return any(m).(simd.Matrix[float32])
}

// round brings the second form, if there is one, up to date for samples [lo, hi) and some units.
func (w *worker[T]) round(a *activations[T], lo, hi, unit, units int) {
	if a.bf16.Data != nil && lo < hi {
		w.bf16.Round(a.bf16At(lo, unit), inFloat32(a.at(lo, unit)), hi-lo, simd.Padded[T](units))
	}
}

// roundDelta is round for a layer's delta.
func (w *worker[T]) roundDelta(l *layer[T], lo, hi, unit, units int) {
	if l.inBF16() && lo < hi {
		w.bf16.Round(l.bf16Delta.From(lo, unit), inFloat32(l.delta.From(lo, unit)), hi-lo, simd.Padded[T](units))
	}
}

// multiplyInBF16 computes the worker's product, with these factors.
func (w *worker[T]) multiplyInBF16(a, b bf16Matrix) {
	w.bf16.Multiply(any(&w.product).(*simd.GEMM[float32]), a, b)
}

// copied returns a panel from a row on, as it is in the copy, or nothing if passes read the weights themselves.
func (d *Device[T]) copied(p *kernels.Panel, row int) bf16Matrix {
	o := &d.options.BF16
	if o.Copy == nil || o.ReadsMasters {
		return bf16Matrix{}
	}
	return bf16Matrix{Data: o.Copy[p.Offset+row*p.Stride:], Stride: p.Stride}
}

// isCopied reports whether other ranks read a panel's weights from the copy.
func (d *Device[T]) isCopied(p *kernels.Panel) bool {
	return d.options.BF16.Copy != nil && d.layers[p.Layer].inBF16()
}

// updateCopy follows the update of a block of weights, which is still in the cache. It goes out whole, as in deliver.
func (w *worker[T]) updateCopy(lo, hi int) {
	rounded := simd.As[simd.BF16](w.scratch)[:hi-lo]
	w.bf16.Round(bf16Matrix{Data: rounded}, inFloat32(simd.Matrix[T]{Data: w.parameters.W[lo:hi]}), 1, hi-lo)
	simd.Copy(simd.As[byte](w.options.BF16.Copy[lo:hi]), simd.As[byte](rounded))
}

// FillCopy gives [kernels.BF16.Copy] its first values.
func FillCopy[T simd.Float](o kernels.BF16, layout *kernels.Layout, weights []T) {
	unit := simd.NewBF16Unit(simd.BF16InUse())
	for _, l := range o.Layers {
		lo, hi := layout.Range(l)
		unit.Round(bf16Matrix{Data: o.Copy[lo:hi]}, inFloat32(simd.Matrix[T]{Data: weights[lo:hi]}), 1, hi-lo)
	}
}
