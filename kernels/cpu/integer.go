package cpu

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// An IntegerDevice runs an exported net forward, in integers, on one thread. An activation of 1 is the first layer's
// weight scale. A layer sums its products and its bias exactly, divides by its own weight scale, rounds and clamps.
type IntegerDevice struct {
	*Device[float64]
	quantisers []kernels.Quantiser
	*IntegerWeights
	bagSums   []float64
	one, high int64
	sums      []int64
	in        []int32
}

// IntegerWeights are what several devices share.
type IntegerWeights struct {
	weights []int32 // in the layout of float64
	// short is the table, if there is one and it fits 16 bits, and biases its first row.
	short  simd.Matrix[int16]
	biases []float64
}

// NewIntegerWeights takes whole numbers in the net's layout.
func NewIntegerWeights(net kernels.Net, weights []float64) *IntegerWeights {
	w, table := &IntegerWeights{weights: make([]int32, len(weights))}, kernels.NewLayout[float64](net).Table()
	simd.Convert(w.weights, weights)
	if rows := w.weights[:table.End()]; len(rows) > 0 && slices.Min(rows) >= math.MinInt16 &&
		slices.Max(rows) <= math.MaxInt16 {
		w.short, w.biases = simd.Matrix[int16]{
			Data: simd.Alloc[int16](len(rows)), Stride: table.Stride,
		}, slices.Clone(weights[:table.Stride])
		simd.Convert(w.short.Data, rows)
	}
	return w
}

// NewInteger returns a device for a net with quantisers and no shared rows.
func NewInteger(net kernels.Net, weights *IntegerWeights, o kernels.Options) (*IntegerDevice, error) {
	d := &IntegerDevice{
		quantisers:     net.Quantisers,
		IntegerWeights: weights,
		one:            int64(net.Quantisers[0].Weight),
		high:           math.MaxInt32,
	}
	net.Quantisers = nil
	if net.Activation.List()[0] == kernels.ClippedReLU {
		d.high = d.one
	}
	var err error
	d.Device, err = New(net, kernels.Parameters[float64]{}, o)
	return d, err
}

// Forward is [Device.Forward].
func (d *IntegerDevice) Forward() (loss float64, outputs simd.Matrix[float64]) {
	last := len(d.layers) - 1
	outputs = d.layers[last].out.at(0, 0)
	for i, variant := 0, 0; i < d.rows; i++ {
		for d.net.Variants > 1 && i >= int(d.selection.Bounds[variant+1]) {
			variant++
		}
		d.firstLayer(i)
		for l := 1; l <= last; l++ {
			if l > 1 || d.table == nil {
				d.activate(l - 1)
			}
			d.multiply(d.layers[l], variant)
		}
		for j, sum := range d.sums {
			outputs.Row(i, len(d.sums))[j] = float64(sum) / (float64(d.one) * d.quantisers[last].Weight)
		}
	}
	if d.request.samples.Y.Columns > 0 {
		loss = d.loss(d.workers[0], 0, d.rows)
	}
	return loss, outputs
}

func (d *IntegerDevice) input(x float64) int32 {
	return int32(min(max(math.Round(x*float64(d.one)), -math.MaxInt32), math.MaxInt32))
}

// start appends a panel's biases to the sums, in the units of its products.
func (d *IntegerDevice) start(p *kernels.Panel) []int64 {
	g := d.quantisers[p.Layer]
	factor := d.one * int64(g.Weight) / int64(g.Bias)
	exact := factor*int64(g.Bias) == d.one*int64(g.Weight)
	for _, bias := range d.weights[p.Offset:][:p.Used] {
		if exact {
			d.sums = append(d.sums, factor*int64(bias))
		} else {
			d.sums = append(d.sums, divide(int64(bias)*d.one*int64(g.Weight), int64(g.Bias)))
		}
	}
	return d.sums[len(d.sums)-p.Used:]
}

// divide rounds to the nearest, and halves up.
func divide(a, b int64) int64 {
	a += b / 2
	if a < 0 {
		a -= b - 1
	}
	return a / b
}

func addRow(sums []int64, factor int64, row []int32) {
	for j, weight := range row[:len(sums)] {
		sums[j] += factor * int64(weight)
	}
}

func (d *IntegerDevice) firstLayer(sample int) {
	if d.table == nil {
		d.in = d.in[:0]
		for _, x := range d.layers[0].in.at(sample, 0).Data[:d.net.Widths[0]] {
			d.in = append(d.in, d.input(x))
		}
		d.multiply(d.layers[0], 0)
		return
	}
	if bags := &d.selection.Bags; bags.Values == nil && len(d.layers) > 1 &&
		d.quantisers[0].Bias == d.quantisers[0].Weight &&
		d.short.Data != nil {
		d.accumulate(sample)
	} else {
		d.weigh(sample)
		if len(d.layers) > 1 {
			d.activate(0)
		}
	}
	if d.net.EmbeddingBag.Join == kernels.Plain {
		return
	}
	each := d.layers[0].outputs / d.table.bags
	for bag := range d.table.bags {
		for j, units := 0, d.in[bag*d.table.Used:][:d.table.Used]; j < each; j++ {
			d.in[bag*each+j] = int32(min(divide(int64(units[j])*int64(units[j+len(units)-each]), d.one), d.high))
		}
	}
	d.in = d.in[:d.layers[0].outputs]
}

// weigh makes the table's sums.
func (d *IntegerDevice) weigh(sample int) {
	t, bags := d.table, &d.selection.Bags
	d.sums = d.sums[:0]
	for bag := sample * t.bags; bag < (sample+1)*t.bags; bag++ {
		for sums, k := d.start(&t.Panel), bags.Starts[bag]; k < bags.Starts[bag+1]; k++ {
			factor := d.one
			if bags.Values != nil {
				factor = int64(d.input(bags.Values[k]))
			}
			addRow(sums, factor, d.weights[(1+int(bags.Index[k]))*t.Stride:])
		}
	}
}

// accumulate is weigh and activate where the scales cancel, as an engine does it: a bias plus rows.
// Sums of whole numbers are exact in float64.
func (d *IntegerDevice) accumulate(sample int) {
	t, bags := d.table, &d.selection.Bags
	d.bagSums = slices.Grow(d.bagSums[:0], t.bags*t.Stride)[:t.bags*t.Stride]
	d.workers[0].unit.SumLists(&simd.ListSum[float64]{
		Rows: t.bags, Cols: t.Stride, Starts: bags.Starts[sample*t.bags:], Step: 1, Index: bags.Index,
		Ahead: entriesAhead,
		Whole: d.short.From(1, 0), Scale: 1, Start: d.biases, Epilogue: simd.Clamp, High: float64(d.high),
		C: simd.Matrix[float64]{Data: d.bagSums, Stride: t.Stride},
	})
	d.in = slices.Grow(d.in[:0], t.bags*t.Used)[:t.bags*t.Used]
	for bag := range t.bags {
		simd.Convert(d.in[bag*t.Used:], d.bagSums[bag*t.Stride:][:t.Used])
	}
}

// activate turns a layer's sums into the next one's inputs.
func (d *IntegerDevice) activate(l int) {
	d.in = d.in[:0]
	for _, sum := range d.sums {
		d.in = append(d.in, int32(min(divide(max(sum, 0), int64(d.quantisers[l].Weight)), d.high)))
	}
}

func (d *IntegerDevice) multiply(layer *layer[float64], variant int) {
	fits := layer.Layer > 0 && d.high*int64(len(d.in)) < 1<<(32-d.quantisers[layer.Layer].Bits) // in 32 bits
	each := len(layer.panels) / layer.Variants
	d.sums = d.sums[:0]
	for _, p := range layer.panels[variant*each:][:each] {
		sums, weights := d.start(&p), simd.Matrix[int32]{Data: d.weights[p.Offset+p.Stride:], Stride: p.Stride}
		for j := 0; j < p.Used && fits; j += 8 {
			addRow(sums[j:min(j+8, p.Used)], 1, d.workers[0].reader.combiner.WholeProduct(d.in, weights.From(0, j))[:])
		}
		for k := 0; k < len(d.in) && !fits; k++ {
			addRow(sums, int64(d.in[k]), weights.Row(k, p.Used))
		}
	}
}
