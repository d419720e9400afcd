package cpu

import (
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A table is what a sparse first layer needs beside its [layer].
type table[T simd.Float] struct {
	kernels.Panel
	bags     int
	inverted bool // the selection's lists by row are needed
	viewed   bool // rows are not read as they are stored

	// touched has a row for each that the batch touches: first as it is read, and then its gradient.
	touched  []T
	isSummed bool // touched has the gradient of the last pass
	// sharedSums has each thread's part of the shared rows' gradient.
	sharedSums [][]T
	// bagged has a row for each bag, if those cannot lie in the layer's own matrices: first its activations, and then
	// its delta.
	bagged     simd.Matrix[T]
	activation activation[T]
	ones       []T

	live     []byte // by row: 1 if its moments may not be zero; nil if steps leave untouched rows alone
	counting []int32
	ranges   [1]simd.Rows[T]
}

// entriesAhead is how long before its use a listed row is prefetched.
const entriesAhead = 16

func (d *Device[T]) newTable() *table[T] {
	layer := d.layers[0]
	t := &table[T]{
		Panel: layer.panels[0], bags: d.net.EmbeddingBag.Bags, activation: layer.activation,
		viewed: d.net.Quantisers != nil || layer.Shared > 0 || d.options.Defers,
	}
	d.selection.Renumber = t.viewed
	layer.weights, t.inverted = d.base(), t.viewed || !layer.frozen
	if t.inverted {
		t.touched = memory.Take[T](d.batches, d.net.MostTouched(d.options.Entries)*(t.Stride+simd.Line[T]()))
	}
	for i := 0; i < d.threads && layer.Shared > 0 && !layer.frozen; i++ {
		t.sharedSums = append(t.sharedSums, memory.Take[T](d.batches, layer.Shared*t.Stride))
	}
	if d.net.EmbeddingBag.Join != kernels.Plain || (t.bags > 1 && t.Used != t.Stride) {
		t.bagged = newMatrix[T](d.batches, t.bags*d.options.Capacity, t.Used)
		t.ones = slices.Repeat([]T{1}, t.Used)
		layer.activation = activation[T]{}
	} else {
		for bag := range d.selection.Places { // a line of delta
			d.selection.Places[bag] = int32((bag/t.bags*layer.delta.Stride + bag%t.bags*t.Stride) / simd.Line[T]())
		}
	}
	if !layer.frozen && !d.options.Lazy && !d.options.Defers {
		t.live = memory.Take[byte](d.batches, t.Rows) // since any member of a group may update any row
		for row := 0; row < len(t.live) && d.parameters.M != nil; row++ {
			if d.parameters.HasMoments(row*t.Stride, (row+1)*t.Stride) {
				t.live[row] = 1
			}
		}
	}
	return t
}

// viewTable writes the thread's share of the touched rows as they are read, and points the sum at them.
// Quantised, they are whole numbers, which halves what the sums must read.
func (w *worker[T]) viewTable() {
	const rowsAhead = 2
	t := w.table
	s := w.selection
	weights := w.layers[0].weights
	own, sum := s.Touched[:s.ByRow.Len()], &w.lookup
	if w.net.Quantisers == nil {
		sum.Table = simd.Matrix[T]{Data: t.touched, Stride: strideFor[T](t.Used)}
	} else {
		g := w.net.Quantisers[0]
		sum.Whole = simd.Matrix[int16]{Data: simd.As[int16](t.touched), Stride: strideFor[int16](t.Used)}
		sum.Scale = 1 / g.Weight
		sum.Short = g.SumsFit(w.request.samples.Sparse.Longest)
		sum.Start = w.biases
		w.reader.tableRow(sum.Start, weights, 0)
		for j, bias := range sum.Start {
			sum.Start[j] = T(g.RoundedBias(float64(bias)))
		}
	}
	lo, hi := max(len(own)*w.thread/w.threads, 1), len(own)*(w.thread+1)/w.threads
	if w.options.Defers {
		w.readRows(lo, hi)
		return
	}
	for slot := lo; slot < hi; slot++ {
		row := int(own[slot])
		if sum.Whole.Data == nil {
			w.reader.tableRow(sum.Table.Row(slot, t.Stride), weights, row)
		} else {
			g, later := &w.reader.quantisers[0][1], int(own[min(slot+rowsAhead, len(own)-1)])
			w.unit.QuantiseWhole(sum.Whole.Row(slot, t.Stride), weights[row*t.Stride:],
				w.reader.sharedRow(weights, row), weights[later*t.Stride:], g.scale, g.limit)
		}
	}
}

// prepareLookUp comes before a pass's barrier.
func (w *worker[T]) prepareLookUp() {
	t := w.table
	layer := w.layers[0]
	bags := &w.selection.Bags
	w.lookup = simd.ListSum[T]{
		Cols: t.Stride, Index: bags.Index, Values: bags.Values, Step: t.bags,
		Table: layer.matrix(&t.Panel).From(1, 0), Start: layer.weights, Epilogue: t.activation.forward,
		High: t.activation.high,
	}
	// in the same bag of the next sample
	w.lookup.Ahead = t.bags * max(len(bags.Index)/max(bags.Len(), 1), entriesAhead)
	if t.viewed {
		w.viewTable()
	}
}

// lookUp is forward for the table.
func (w *worker[T]) lookUp() {
	t := w.table
	layer := w.layers[0]
	sum := &w.lookup
	lo, hi := w.samples()
	for bag := 0; bag < t.bags && lo < hi; bag++ {
		sum.Rows, sum.Starts = hi-lo, w.selection.Bags.Starts[lo*t.bags+bag:]
		if t.ones == nil {
			sum.C = layer.out.at(lo, bag*t.Stride)
		} else {
			sum.C = simd.Matrix[T]{Data: t.bagged.From(lo*t.bags+bag, 0).Data, Stride: t.bags * t.bagged.Stride}
		}
		w.unit.SumLists(sum)
	}
	if t.ones != nil {
		w.join(lo, hi)
	} else if t.activation.curved && lo < hi {
		w.unit.Activate(t.activation.curve, layer.out.at(lo, 0), layer.slope.From(lo, 0), hi-lo, t.Stride)
	}
	w.drop(layer, layer.out.at(lo, 0), lo, hi, 0, layer.outputs)
}

// factors returns the two vectors whose product a bag passes on.
func (w *worker[T]) factors(bag int) (a, b []T) {
	switch row := w.table.bagged.Row(bag, w.table.Used); w.net.EmbeddingBag.Join {
	case kernels.Squared:
		return row, row
	case kernels.Pairwise:
		return row[:len(row)/2], row[len(row)/2:]
	default:
		return row, w.table.ones
	}
}

func (w *worker[T]) join(lo, hi int) {
	for bag, bags := lo*w.table.bags, w.table.bags; bag < hi*bags; bag++ {
		a, b := w.factors(bag)
		out := w.layers[0].out.at(bag/bags, bag%bags*len(a)).Data[:len(a)]
		simd.Combine(w.reader.combiner, simd.Prod, out, out, a, b)
	}
}

// unjoin replaces the bags' activations by their delta.
func (w *worker[T]) unjoin(lo, hi int) {
	bags := w.table.bags
	high := w.table.activation.high
	for bag := lo * bags; bag < hi*bags; bag++ {
		a, b := w.factors(bag)
		switch delta := w.layers[0].delta.From(bag/bags, bag%bags*len(a)).Data; w.net.EmbeddingBag.Join {
		case kernels.Squared:
			w.unit.Gate(a, delta, a, a, 2, high)
		case kernels.Pairwise:
			first := w.half
			w.unit.Gate(first, delta, b, a, 1, high)
			w.unit.Gate(b, delta, a, b, 1, high)
			copy(a, first)
		default:
			w.unit.Gate(a, delta, b, a, 1, high)
		}
	}
}
