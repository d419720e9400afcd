package cpu

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// Floating point adds and multiplies whole numbers exactly while they fit its significand. So where the weights show
// that no input can take a sum beyond it, an exported net runs on the ordinary vector kernels, a batch at a time, and
// gives the very numbers that [IntegerDevice] defines.

// exactWeights are an exported net's, as whole numbers in T.
type exactWeights[T simd.Float] struct {
	dense  [][]*simd.Packed[T] // with biases in the units of the sums
	biases []T                 // of the table
}

// wholeLimits returns the size up to which T holds all whole numbers, and that up to which they can be divided.
func wholeLimits[T simd.Float]() (exact, divisible float64) {
	if simd.ElementOf[T]() == simd.Float32 {
		return 1 << 24, 1 << 20
	}
	return 1 << 53, 1 << 49
}

// reaches returns the largest size that any sum can have on its way, and the largest number that is divided.
// No bag is longer than longest.
func (w *IntegerWeights) reaches(net kernels.Net, longest int) (sum, dividend float64) {
	high := float64(w.high)
	input := float64(math.MaxInt32) // the largest of the layer at hand
	if net.EmbeddingBag != nil {
		input = high
		sum = max(high, float64(1+longest)*float64(w.largest))
		if net.EmbeddingBag.Join != kernels.Plain {
			dividend = high * high
		}
	}
	layout := kernels.NewLayout[float64](net)
	for l, shape := range layout.Shapes {
		if shape.Table {
			continue
		}
		reach := 0.0
		for i := range layout.Layers[l] {
			reach = max(reach, w.reachOf(&layout.Layers[l][i], input))
		}
		sum = max(sum, reach)
		if scale := net.Quantisers[l].Weight; l < net.Layers()-1 {
			input = min(reach/scale+1, high)
			dividend = max(dividend, input*scale)
		}
	}
	return sum, dividend
}

// reachOf returns the largest size of a panel's sums, in any order, for inputs up to this size.
// Only the first layer's can be negative.
func (w *IntegerWeights) reachOf(p *kernels.Panel, input float64) (reach float64) {
	ups, downs := make([]float64, p.Used), make([]float64, p.Used)
	for row := 1; row < p.Rows; row++ {
		for j, weight := range w.weights[p.Offset+row*p.Stride:][:p.Used] {
			ups[j] += float64(max(weight, 0))
			downs[j] -= float64(min(weight, 0))
		}
	}
	for j, bias := range w.appendBiases(nil, p) {
		most := max(ups[j], downs[j])
		if p.Layer == 0 {
			most = ups[j] + downs[j]
		}
		reach = max(reach, math.Abs(float64(bias))+input*most)
	}
	return reach
}

// packExact returns the weights in T, or nil if sums and dividends of these sizes might be rounded in it.
func packExact[T simd.Float](w *IntegerWeights, net kernels.Net, sum, dividend float64) *exactWeights[T] {
	exact, divisible := wholeLimits[T]()
	if sum >= exact || dividend >= divisible {
		return nil
	}
	layout := kernels.NewLayout[float64](net)
	e := &exactWeights[T]{biases: simd.Alloc[T](simd.Padded[float32](net.Widths[1]))}
	if net.EmbeddingBag != nil {
		simd.Convert(e.biases, w.weights[:net.Widths[1]])
	}
	e.dense = packLayers(layout, func(dst []T, p *kernels.Panel, row int) {
		if row == 0 {
			simd.Convert(dst, w.appendBiases(nil, p))
		} else {
			simd.Convert(dst, w.weights[p.Offset+row*p.Stride:][:p.Used])
		}
	})
	return e
}

// An exactPass is one device's memory for such weights.
type exactPass[T simd.Float] struct {
	*IntegerDevice
	exact          *exactWeights[T]
	unit           *simd.Unit[T]
	inputs, bagged simd.Matrix[T]
	outputs        []simd.Matrix[T] // by layer, with rows end to end
	nudges         []T
}

func newExactPass[T simd.Float](d *IntegerDevice, weights *exactWeights[T]) *exactPass[T] {
	matrix := func(rows, width int) simd.Matrix[T] {
		stride := simd.Padded[float32](width)
		return simd.Matrix[T]{Data: simd.Alloc[T](rows * stride), Stride: stride}
	}
	const nudges = 512
	p := &exactPass[T]{IntegerDevice: d, exact: weights, unit: simd.NewUnit[T](simd.InUse())}
	p.nudges = simd.Alloc[T](nudges)
	if d.table == nil {
		p.inputs = matrix(d.options.Capacity, d.net.Widths[0])
	} else {
		p.bagged = matrix(d.table.bags*d.options.Capacity, d.table.Used)
	}
	for _, layer := range d.layers {
		p.outputs = append(p.outputs, matrix(d.options.Capacity, layer.outputs))
	}
	return p
}

// run writes the last layer's outputs.
func (p *exactPass[T]) run(outputs simd.Matrix[float64]) {
	last := len(p.layers) - 1
	in := p.inputs
	if p.table == nil {
		p.roundInputs()
	} else {
		in = p.lookUp()
	}
	for l, layer := range p.layers {
		if layer.Table {
			continue
		}
		out, scale := p.outputs[l], p.quantisers[l].Weight
		epilogue, high := simd.Clamp, T(float64(p.high)*scale)
		if l == last {
			epilogue = simd.Store
		}
		for variant, weights := range p.exact.dense[l] {
			if lo, hi := p.workers[0].ofVariant(layer, variant, 0, p.rows); lo < hi {
				p.unit.MultiplyPacked(out.From(lo, 0), in.From(lo, 0), weights, hi-lo, epilogue, high)
			}
		}
		if l < last {
			p.divide(out, scale)
		}
		in = out
	}
	for i := range p.rows {
		for j, sum := range in.Row(i, p.layers[last].outputs) {
			outputs.Data[i*outputs.Stride+j] = p.output(int64(sum))
		}
	}
}

func (p *exactPass[T]) roundInputs() {
	for i := range p.rows {
		row := p.inputs.Row(i, p.net.Widths[0])
		for j, x := range p.layers[0].in.at(i, 0).Data[:len(row)] {
			row[j] = T(p.input(x))
		}
	}
}

// divide rounds halves up, by a nudge too small to move any other quotient, and keeps to the highest activation.
func (p *exactPass[T]) divide(m simd.Matrix[T], divisor float64) {
	p.unit.Scale(m, p.rows, m.Stride, 1/divisor)
	nudge := T(0.25 / divisor)
	for i := range min(len(p.nudges), p.rows*m.Stride) {
		p.nudges[i] = nudge
	}
	for part := range slices.Chunk(m.Data[:p.rows*m.Stride], len(p.nudges)) {
		p.unit.Quantise(part, part, p.nudges, 1, float64(p.high))
	}
}

// lookUp returns what the table passes on. Where the scales cancel, it adds rows to a bias, as an engine does.
func (p *exactPass[T]) lookUp() simd.Matrix[T] {
	t, bags := p.table, &p.selection.Bags
	out := p.outputs[0]
	if bags.Values != nil || !p.accumulates() {
		for i := range p.rows {
			p.firstLayer(i)
			simd.Convert(out.Row(i, len(p.in)), p.in)
		}
		return out
	}
	sum := listSumOf[T](bags, t.bags, p.short.Stride, t.Rows)
	sum.Rows = p.rows * t.bags
	sum.Starts, sum.Step = bags.Starts, 1
	sum.Whole, sum.Scale = p.short, 1
	sum.Short = p.request.samples.Sparse.Longest*int(p.largest) <= math.MaxInt16
	sum.Start = p.exact.biases
	sum.Epilogue, sum.High = simd.Clamp, T(p.high)
	sum.C = p.bagged
	p.unit.SumLists(&sum)
	join := p.net.EmbeddingBag.Join
	if join == kernels.Plain && t.Used == p.bagged.Stride {
		return simd.Matrix[T]{Data: p.bagged.Data, Stride: t.bags * t.Used}
	}
	each := p.layers[0].outputs / t.bags
	for bag := range sum.Rows {
		units, passed := p.bagged.Row(bag, t.Used), out.From(bag/t.bags, bag%t.bags*each).Data[:each]
		if join == kernels.Plain {
			copy(passed, units)
		} else {
			simd.Combine(p.workers[0].reader.combiner, simd.Prod, passed, passed, units[:each], units[t.Used-each:])
		}
	}
	if join != kernels.Plain {
		p.divide(out, float64(p.one))
	}
	return out
}
