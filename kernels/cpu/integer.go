package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// An IntegerDevice runs an exported net forward, in integers, on one thread. An activation of 1 is the first layer's
// weight scale. A layer sums its products and its bias exactly, divides by its own weight scale, rounds and clamps.
type IntegerDevice struct {
	*Device[float64]
	grids       []kernels.Grid
	weights     []int32 // in the layout of float64
	one, high   int64
	in, sums    []int64
	accumulator []int32
}

// NewInteger returns a device for a net with grids and no shared rows.
func NewInteger(net kernels.Net, weights []int32, o kernels.Options) (*IntegerDevice, error) {
	d := &IntegerDevice{grids: net.Grids, weights: weights, one: int64(net.Grids[0].Weight), high: math.MaxInt32}
	if net.Grids = nil; net.Activation == kernels.ClippedReLU {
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
			d.activate(l - 1)
			d.multiply(d.layers[l], variant)
		}
		for j, sum := range d.sums {
			outputs.Row(i, len(d.sums))[j] = float64(sum) / (float64(d.one) * d.grids[last].Weight)
		}
	}
	if d.request.samples.Y.Columns > 0 {
		loss = d.loss(d.workers[0], 0, d.rows)
	}
	return loss, outputs
}

func (d *IntegerDevice) input(x float64) int64 {
	return int64(min(max(math.Round(x*float64(d.one)), math.MinInt32), math.MaxInt32))
}

// start appends a panel's biases to the sums, in the units of its products.
func (d *IntegerDevice) start(p *kernels.Panel) []int64 {
	g := d.grids[p.Layer]
	for _, bias := range d.weights[p.Offset:][:p.Used] {
		if float64(d.one)*g.Weight == g.Bias {
			d.sums = append(d.sums, int64(bias))
		} else {
			d.sums = append(d.sums, divide(int64(bias)*d.one*int64(g.Weight), int64(g.Bias)))
		}
	}
	return d.sums[len(d.sums)-p.Used:]
}

// divide rounds to the nearest, and halves up.
func divide(a, b int64) int64 {
	if a += b / 2; a < 0 {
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
	const mostInInt32 = 1 << 16 // rows of 16 bits
	t, bags := d.table, &d.selection.Bags
	d.sums = d.sums[:0]
	for bag := sample * t.bags; bag < (sample+1)*t.bags; bag++ {
		sums, first, end := d.start(&t.Panel), bags.Starts[bag], bags.Starts[bag+1]
		d.accumulator = append(d.accumulator[:0], make([]int32, t.Used)...)
		for k := first; k < end; k++ {
			switch row := d.weights[(1+int(bags.Index[k]))*t.Stride:]; {
			case bags.Values != nil:
				addRow(sums, d.input(bags.Values[k]), row)
			case k-first >= mostInInt32:
				addRow(sums, d.one, row)
			default:
				simd.Combine(d.workers[0].reader.combiner, simd.Sum, d.accumulator, d.accumulator, d.accumulator, row)
			}
		}
		addRow(sums, d.one, d.accumulator)
	}
}

// activate turns a layer's sums into the next one's inputs.
func (d *IntegerDevice) activate(l int) {
	d.in = d.in[:0]
	for _, sum := range d.sums {
		d.in = append(d.in, min(divide(max(sum, 0), int64(d.grids[l].Weight)), d.high))
	}
	if l > 0 || d.table == nil || d.net.Table.Join == kernels.Plain {
		return
	}
	each := d.layers[0].outputs / d.table.bags
	for i := range d.layers[0].outputs {
		j := i/each*d.table.Used + i%each
		d.in[i] = divide(d.in[j]*d.in[j+d.table.Used-each], d.one)
	}
	d.in = d.in[:d.layers[0].outputs]
}

func (d *IntegerDevice) multiply(layer *layer[float64], variant int) {
	d.sums = d.sums[:0]
	for i := range layer.panels {
		if p := &layer.panels[i]; p.Variant == variant {
			sums := d.start(p)
			for k, x := range d.in {
				if x != 0 {
					addRow(sums, x, d.weights[p.Offset+(1+k)*p.Stride:])
				}
			}
		}
	}
}
