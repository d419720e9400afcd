package cpu

import (
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
)

// A worker is one thread's state.
//
// The threads share a layer's outputs evenly, panel by panel and within a panel
// sample by sample. So in a wide layer each thread owns whole panels, whose weights
// stay in its cache; and in narrow ones each owns samples, and needs no barrier.
type worker[T simd.Float] struct {
	*Device[T]
	unit            *simd.Unit[T]
	bf16            *simd.BF16Unit
	reader          reader[T]
	lookup          simd.ListSum[T]
	biases          []T    // a table's, as they are read
	tile            [2]int // the samples at hand, in a pass by tiles
	values          []float64
	thread, threads int
	bySamples       bool // how the last phase was shared
	loss            float64
	product         simd.GEMM[T]
	scratch         []T
	half            []T            // of a bag's delta, for a pairwise join
	ownInputs       activations[T] // see copiesInputs
	ownRows         []int
	replays         []replays
	hasGradient     bool // the scratch has that of a replayed pass
	parts, ahead    [][]T
	_               [simd.LineBytes]byte
}

// gradientRows is how many rows of a panel have their gradient made just before their update.
const gradientRows = 64

func scratchSize[T simd.Float]() int { return gradientRows * simd.Panel[T]() }

func newWorker[T simd.Float](d *Device[T]) *worker[T] {
	w := &worker[T]{Device: d, reader: newReader[T](d.net, d.whole)}
	w.scratch = memory.Take[T](d.options.Memory, max(scratchSize[T](), d.whole.Table().Stride))
	w.unit, w.biases = w.reader.unit, simd.Alloc[T](d.whole.Table().Stride)
	w.half = simd.Alloc[T](d.whole.Table().Used / 2)
	if d.options.BF16.Layers != nil {
		w.bf16 = simd.NewBF16Unit(simd.BF16InUse())
	}
	if d.copying {
		w.takeOwnInputs()
	}
	return w
}

// samples returns the thread's share of the batch.
func (w *worker[T]) samples() (lo, hi int) {
	if w.tile[1] > 0 {
		return w.tile[0], w.tile[1]
	} else if w.threads == 1 {
		return 0, w.rows
	}
	return w.rows * w.thread / w.threads, w.rows * (w.thread + 1) / w.threads
}

// share returns the thread's samples in the columns [column, column+columns) of width.
func (w *worker[T]) share(column, columns, width int) (lo, hi int) {
	if w.threads == 1 || columns == width || w.tile[1] > 0 {
		return w.samples()
	}
	return rowsWithin(w.rows*width*w.thread/w.threads, w.rows*width*(w.thread+1)/w.threads, w.rows*column,
		w.rows, columns)
}

// ofVariant returns those of samples [lo, hi) that use a variant of a layer.
func (w *worker[T]) ofVariant(l *layer[T], variant, lo, hi int) (int, int) {
	if l.Variants == 1 || variant == l.Chosen() {
		return lo, hi
	}
	lo = max(lo, int(w.selection.Bounds[variant]))
	return lo, max(lo, min(hi, int(w.selection.Bounds[variant+1])))
}

// rowsWithin returns the rows that start in [lo, hi), of a matrix at the given offset.
func rowsWithin(lo, hi, offset, rows, stride int) (first, end int) {
	row := func(at int) int { return min(rows, (max(at-offset, 0)+stride-1)/stride) }
	return row(lo), row(hi)
}

// enter starts a phase. It waits for the other threads if it reads what they wrote.
func (w *worker[T]) enter(bySamples bool) {
	if w.threads > 1 && w.tile[1] == 0 && (!bySamples || !w.bySamples) {
		w.pool.barrier(w.threads)
	}
	w.bySamples = bySamples
}

func (w *worker[T]) pass(thread, threads int) {
	w.thread = thread
	w.threads = threads
	w.loss = 0
	if w.table != nil {
		w.prepareLookUp()
	}
	if w.view != nil {
		w.refreshView()
	}
	if w.view != nil || (w.table != nil && w.table.viewed) {
		w.enter(false)
	}
	if len(w.partials) > 0 {
		w.passByTiles()
	} else {
		w.thereAndBack()
	}
	w.losses[thread*simd.Line[float64]()] = w.loss
}

// thereAndBack takes the samples forward to their loss and, in training, back to each layer's delta.
func (w *worker[T]) thereAndBack() {
	for l, layer := range w.layers {
		if l == 0 {
			w.bySamples = layer.narrow()
		} else {
			w.enter(layer.narrow())
		}
		if layer.Table {
			w.lookUp()
			lo, hi := w.samples()
			w.round(&layer.out, lo, hi, 0, layer.outputs)
		} else {
			w.forward(layer)
		}
	}
	if w.request.samples.Y.Columns == 0 {
		return
	}
	w.enter(true)
	if lo, hi := w.samples(); lo < hi {
		w.loss += w.Device.loss(w, lo, hi)
		last, outputs := w.lastLayer()
		w.roundDelta(last, lo, hi, 0, outputs)
	}
	if !w.request.backward {
		return
	}
	for l := len(w.layers) - 1; l > w.lowest; l-- {
		layer, before := w.layers[l], w.layers[l-1]
		if before.terms != nil && w.threads == len(before.terms) && w.tile[1] == 0 {
			w.backwardByOwners(layer, before)
		} else {
			w.enter(before.width <= simd.Panel[T]())
			w.backward(layer, before)
		}
	}
	if w.table != nil && w.table.ones != nil && w.lowest == 0 {
		w.enter(true)
		w.unjoin(w.samples())
	}
	for i := 0; i < len(w.learning) && w.options.LoRARank > 0; i += 2 {
		w.enter(false)
		w.forward(w.learning[i])
		w.backward(w.learning[i+1], w.learning[i])
	}
}

// forward is out = activation(bias + in W).
func (w *worker[T]) forward(layer *layer[T]) {
	for i := range layer.read {
		p := &layer.read[i]
		if w.request.await != nil {
			w.request.await(p.End())
		}
		lo, hi := w.share(p.Column, p.Stride, layer.width)
		lo, hi = w.ofVariant(layer, p.Variant, lo, hi)
		if lo == hi {
			continue
		}
		weights := layer.matrix(p)
		w.product = simd.GEMM[T]{
			Rows: hi - lo, Cols: p.Used, Depth: p.Rows - 1, Sparse: layer.zerosIn, Steady: w.options.Forward,
			A: w.inputs(layer).at(lo, 0), B: weights.From(1, 0), C: layer.out.at(lo, p.Column),
			Start: simd.Matrix[T]{Data: weights.Data}, Epilogue: layer.activation.forward, High: layer.activation.high,
		}
		if layer.inBF16() {
			w.multiplyInBF16(w.inputs(layer).bf16At(lo, 0), w.copied(p, 1))
		} else {
			w.unit.Multiply(&w.product)
		}
		if layer.activation.curved {
			w.unit.Activate(layer.activation.curve, w.product.C, layer.slope.From(lo, p.Column), hi-lo, p.Stride)
		}
		w.drop(layer, w.product.C, lo, hi, p.Column, p.Used)
		w.round(&layer.out, lo, hi, p.Column, p.Used)
	}
}
