package cpu

import (
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// The view is the dense layers' weights as a pass reads them, where that differs from
// the parameters: with the adapters' products or the shared variant added, and quantised.
// A quantised table's touched rows are viewed as int16, which halves what its sums read.

func (d *Device[T]) newView() {
	table := d.whole.Table().End()
	d.view = memory.Take[T](d.batches, d.whole.Size-table)
	for _, l := range d.layers {
		if !l.Table {
			l.weights, l.offset = d.view, table
		}
	}
	if d.options.LoRARank == 0 {
		return
	}
	d.learning = nil
	for i := 0; i < len(d.layout.Shapes); i += 2 {
		adapted := d.layers[d.layout.Shapes[i].Layer]
		down, up := d.newLayer(d.layout, i, d.options.LoRARank, adapted.in), *adapted
		up.Shape = d.layout.Shapes[i+1]
		up.panels = d.layout.Layers[i+1]
		up.in = down.out
		up.weights = d.parameters.W
		up.offset = 0
		up.zerosIn = false
		d.learning = append(d.learning, down, &up)
	}
}

// base returns the net's own weights.
func (d *Device[T]) base() []T {
	if d.options.LoRARank > 0 {
		return d.parameters.Base
	}
	return d.parameters.W
}

// refreshView does the thread's share, which is the panels that it will read.
func (w *worker[T]) refreshView() {
	for _, layer := range w.layers {
		for i := 0; i < len(layer.read) && !layer.Table; i++ {
			p := &layer.read[i]
			if i*w.threads/len(layer.read) == w.thread {
				view, weights := layer.matrix(p).Data, w.base()[p.Offset:]
				if w.options.LoRARank > 0 {
					adapt(w.unit, view, weights, p, w.layout, w.parameters.W)
					weights = view
				}
				w.reader.panel(view, weights, p)
			}
		}
	}
}

// adapt sets dst to a panel's weights plus its part of down·up, if its layer has an adapter.
func adapt[T simd.Float](u *simd.Unit[T], dst, weights []T, p *kernels.Panel, layout *kernels.Layout, adapters []T) {
	i := slices.IndexFunc(layout.Shapes, func(s kernels.Shape) bool { return s.Layer == p.Layer })
	if i < 0 {
		copy(dst, weights)
		return
	}
	up := &layout.Layers[i+1][p.Column/simd.Panel[T]()]
	product := simd.GEMM[T]{
		Rows: p.Rows, Cols: p.Stride, C: simd.Matrix[T]{Data: dst, Stride: p.Stride},
		Start: simd.Matrix[T]{Data: weights, Stride: p.Stride},
	}
	for _, down := range layout.Layers[i] { // its row of biases is zero, and so leaves the panel's as they are
		product.Depth, product.A = down.Used, simd.Matrix[T]{Data: adapters[down.Offset:], Stride: down.Stride}
		product.B = simd.Matrix[T]{Data: adapters[up.Offset+(1+down.Column)*up.Stride:], Stride: up.Stride}
		u.Multiply(&product)
		product.Start = product.C
	}
}

// Merge writes a net's weights with the adapters in the parameters added.
func Merge[T simd.Float](dst []T, net kernels.Net, layout *kernels.Layout, parameters kernels.Parameters[T]) {
	u := simd.NewUnit[T](simd.InUse())
	for _, panels := range kernels.NewLayout[T](net).Layers {
		for _, p := range panels {
			adapt(u, dst[p.Offset:p.End()], parameters.Base[p.Offset:p.End()], &p, layout, parameters.W)
		}
	}
}

// Fold returns a net that has no quantisers and shares nothing, and its weights: those that the given net reads.
func Fold[T simd.Float](net kernels.Net, weights []T) (kernels.Net, []T) {
	plain := net.Folded()
	plain.Quantisers = nil
	if !net.Viewed() && net.Shapes()[0].Shared == 0 {
		return plain, weights
	}
	from, to := kernels.NewLayout[T](net), kernels.NewLayout[T](plain)
	folded, r := simd.Alloc[T](to.Size), newReader[T](net, from)
	for l, panels := range to.Layers {
		for i, p := range panels {
			dst, src := folded[p.Offset:p.End()], weights[from.Layers[l][i].Offset:]
			if !to.Shapes[l].Table {
				r.panel(dst, src, &p)
				continue
			}
			for row := range p.Rows {
				r.tableRow(dst[row*p.Stride:][:p.Stride], src, row)
			}
		}
	}
	return plain, folded
}

// A reader gives weights as a pass reads them.
type reader[T simd.Float] struct {
	unit           *simd.Unit[T]
	combiner       *simd.Combiner
	quantisers     []rounding
	layout         *kernels.Layout
	inputs, shared int
	zeros          []T
}

// A rounding is a quantiser's scale and limit for the biases, and then for the weights.
type rounding [2]struct{ scale, limit float64 }

func newReader[T simd.Float](net kernels.Net, layout *kernels.Layout) reader[T] {
	r := reader[T]{
		unit: simd.NewUnit[T](simd.InUse()), combiner: simd.NewCombiner(simd.InUse()),
		layout: layout, inputs: net.Widths[0], shared: layout.Shapes[0].Shared,
		zeros: simd.Alloc[T](max(layout.Table().Stride, 8*simd.Panel[T]())),
	}
	for _, g := range net.Quantisers {
		r.quantisers = append(r.quantisers, rounding{{g.Bias, g.BiasLimit()}, {g.Weight, g.Limit()}})
	}
	return r
}

// panel writes a dense one, from weights that start with it and go on to any shared variant.
func (r *reader[T]) panel(dst, weights []T, p *kernels.Panel) {
	shape := &r.layout.Shapes[p.Layer]
	first, end := r.layout.Range(p.Layer)
	for lo, hi := 0, p.Stride; lo < len(dst); lo, hi = hi, min(hi+len(r.zeros), len(dst)) {
		shared := r.zeros
		if shape.SharedVariant {
			shared = weights[(shape.Chosen()-p.Variant)*(end-first)/shape.Variants+lo:]
		}
		r.sum(dst[lo:hi], weights[lo:], shared, p.Layer, lo)
	}
}

// sum adds two runs of a layer's biases, if row is 0, or else of its weights.
func (r *reader[T]) sum(dst, a, b []T, layer, row int) {
	if r.quantisers == nil {
		simd.Combine(r.combiner, simd.Sum, dst, dst, a, b)
		return
	}
	g := r.quantisers[layer][min(row, 1)]
	r.unit.Quantise(dst, a, b, g.scale, g.limit)
}

// tableRow writes one with its shared row added.
func (r *reader[T]) tableRow(dst, table []T, row int) {
	r.sum(dst, table[row*len(dst):], r.sharedRow(table, row), 0, row)
}

func (r *reader[T]) sharedRow(table []T, row int) []T {
	if r.shared == 0 || row == 0 {
		return r.zeros
	}
	return table[(1+r.inputs+int(uint32(row-1)%uint32(r.shared)))*r.layout.Layers[0][0].Stride:]
}
