package cpu

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// An IntegerDevice runs an exported net forward, in integers, on one thread. An activation of 1 is the first layer's
// weight scale. A layer sums its products and its bias exactly, divides by its own weight scale, rounds and clamps.
//
// The methods in this file do that a sample at a time, in int64. Most nets take the quicker way of an [exactPass].
type IntegerDevice struct {
	*Device[float64]
	*IntegerWeights
	run  func(outputs simd.Matrix[float64])
	sums []int64
	in   []int32
}

// IntegerWeights are what several devices share.
type IntegerWeights struct {
	exported   kernels.Net
	quantisers []kernels.Quantiser
	one, high  int64
	weights    []int32 // in the layout of float64

	// short is the table without its biases, if there is one and it fits 16 bits.
	short   simd.Matrix[int16]
	largest int32 // in size, in the table
	// At most one of these is set.
	single *exactWeights[float32]
	double *exactWeights[float64]
}

// NewIntegerWeights takes a net with quantisers and no shared rows, and whole numbers in its layout for float64.
// No bag will be longer than longest.
func NewIntegerWeights(net kernels.Net, weights []int32, longest int) *IntegerWeights {
	w := &IntegerWeights{
		exported: net, quantisers: net.Quantisers, weights: weights,
		one: int64(net.Quantisers[0].Weight), high: math.MaxInt32,
	}
	if net.Activation.List()[0] == kernels.ClippedReLU {
		w.high = w.one
	}
	if net.EmbeddingBag != nil {
		w.shorten(kernels.NewLayout[float64](net).Table())
	}
	if net.EmbeddingBag != nil && net.Layers() == 1 {
		return w
	}
	sum, dividend := w.reaches(net, longest)
	w.single = packExact[float32](w, net, sum, dividend)
	if w.single == nil {
		w.double = packExact[float64](w, net, sum, dividend)
	}
	return w
}

func (w *IntegerWeights) shorten(table kernels.Panel) {
	lowest, highest := slices.Min(w.weights[:table.End()]), slices.Max(w.weights[:table.End()])
	if lowest < math.MinInt16 || highest > math.MaxInt16 {
		return
	}
	w.largest = max(-lowest, highest)
	stride := simd.Padded[float32](table.Used)
	w.short = simd.Matrix[int16]{Data: simd.Alloc[int16]((table.Rows - 1) * stride), Stride: stride}
	for row := range table.Rows - 1 {
		simd.Convert(w.short.Row(row, stride), w.weights[(1+row)*table.Stride:][:table.Used])
	}
}

// accumulates reports whether the table's sum for a bag without values is just its bias plus its rows.
func (w *IntegerWeights) accumulates() bool {
	return w.short.Data != nil && w.quantisers[0].Bias == w.quantisers[0].Weight
}

// NewInteger returns a device for the weights.
func NewInteger(weights *IntegerWeights, o kernels.Options) (*IntegerDevice, error) {
	net := weights.exported
	net.Quantisers = nil
	device, err := New(net, kernels.Parameters[float64]{}, o)
	if err != nil {
		return nil, err
	}
	d := &IntegerDevice{Device: device, IntegerWeights: weights}
	switch {
	case weights.single != nil:
		d.run = newExactPass(d, weights.single).run
	case weights.double != nil:
		d.run = newExactPass(d, weights.double).run
	default:
		d.run = d.eachSample
	}
	return d, nil
}

// Forward is [Device.Forward].
func (d *IntegerDevice) Forward() (loss float64, outputs simd.Matrix[float64]) {
	outputs = d.layers[len(d.layers)-1].out.at(0, 0)
	d.run(outputs)
	if d.request.samples.Y.Columns > 0 {
		loss = d.loss(d.workers[0], 0, d.rows)
	}
	return loss, outputs
}

func (d *IntegerDevice) eachSample(outputs simd.Matrix[float64]) {
	for i, variant := 0, 0; i < d.rows; i++ {
		for d.net.Variants > 1 && i >= int(d.selection.Bounds[variant+1]) {
			variant++
		}
		d.firstLayer(i)
		for l := 1; l < len(d.layers); l++ {
			if l > 1 || d.table == nil {
				d.activate(l - 1)
			}
			d.multiply(d.layers[l], variant)
		}
		for j, sum := range d.sums {
			outputs.Row(i, len(d.sums))[j] = d.output(sum)
		}
	}
}

func (d *IntegerDevice) input(x float64) int32 {
	return int32(min(max(math.Round(x*float64(d.one)), -math.MaxInt32), math.MaxInt32))
}

func (d *IntegerDevice) output(sum int64) float64 {
	return float64(sum) / (float64(d.one) * d.quantisers[len(d.quantisers)-1].Weight)
}

// appendBiases appends a panel's, in the units of its products.
func (w *IntegerWeights) appendBiases(sums []int64, p *kernels.Panel) []int64 {
	g := w.quantisers[p.Layer]
	factor := w.one * int64(g.Weight) / int64(g.Bias)
	exact := factor*int64(g.Bias) == w.one*int64(g.Weight)
	for _, bias := range w.weights[p.Offset:][:p.Used] {
		if exact {
			sums = append(sums, factor*int64(bias))
		} else {
			sums = append(sums, divide(int64(bias)*w.one*int64(g.Weight), int64(g.Bias)))
		}
	}
	return sums
}

// start appends a panel's biases to the sums, and returns them.
func (d *IntegerDevice) start(p *kernels.Panel) []int64 {
	d.sums = d.appendBiases(d.sums, p)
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
	d.weigh(sample)
	if len(d.layers) > 1 {
		d.activate(0)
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

// activate turns a layer's sums into the next one's inputs.
func (d *IntegerDevice) activate(l int) {
	d.in = d.in[:0]
	for _, sum := range d.sums {
		d.in = append(d.in, int32(min(divide(max(sum, 0), int64(d.quantisers[l].Weight)), d.high)))
	}
}

func (d *IntegerDevice) multiply(layer *layer[float64], variant int) {
	each := len(layer.panels) / layer.Variants
	d.sums = d.sums[:0]
	for _, p := range layer.panels[variant*each:][:each] {
		sums := d.start(&p)
		for k, x := range d.in {
			addRow(sums, int64(x), d.weights[p.Offset+(1+k)*p.Stride:])
		}
	}
}
