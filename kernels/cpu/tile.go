package cpu

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// In a narrow network, or with a large batch, each thread takes its own samples through all layers and adds up their
// gradient, a tile at a time. Their activations then stay in its cache, and less passes between threads than if they
// read each other's.

func (d *Device[T]) rowElements() (n int) {
	for _, l := range d.layers {
		n += l.in.Stride + l.delta.Stride
	}
	return n
}

func (d *Device[T]) narrow() bool {
	return !slices.ContainsFunc(d.layers, func(l *layer[T]) bool { return !l.narrow() })
}

// planTiles sets the rows of a tile, and the fewest for each thread that make tiles worth while.
func (d *Device[T]) planTiles(cost Cost) {
	const tileBytes, leastRows, leastWideRows = 384 << 10, 48, 192 // which repay reading all weights again
	d.tileRows = max(tileBytes/simd.ElementOf[T]().Size()/d.rowElements(), leastRows)
	d.leastTiled = d.dense(0, d.layout.Size)/d.rowElements() + 1
	if !d.narrow() {
		d.tileRows = max(d.tileRows, leastWideRows)
		if d.threads == 1 || d.table != nil || cost.ByGradients(d.threads) > cost.ByActivations(d.threads) {
			d.leastTiled += d.tileRows
		}
	}
	if d.options.LoRARank > 0 || d.options.Forward {
		d.leastTiled = math.MaxInt32
	}
}

func (d *Device[T]) suitsTiles(rows, threads int) bool {
	return rows >= threads*d.leastTiled && (threads > 1 || rows > 2*d.tileRows)
}

func (w *worker[T]) passByTiles() {
	first, end := w.samples()
	partial, tiles := w.partials[w.thread], (end-first+w.tileRows-1)/w.tileRows
	for i := range tiles {
		w.tile = [2]int{first + (end-first)*i/tiles, first + (end-first)*(i+1)/tiles}
		index := w.selection.Rows[w.tile[0]:w.tile[1]]
		if !w.selection.Orders() { // then all the thread's tiles can use the same memory
			w.tile = [2]int{first, first + len(index)}
		}
		w.gather(w.tile[0], index)
		w.thereAndBack()
		w.ownGradient(partial, w.tile[0], w.tile[1], i > 0)
	}
	w.tile = [2]int{}
	for _, layer := range w.layers {
		if layer.SharedVariant && !layer.frozen { // its gradient is the sum of the others'
			lo, hi := w.layout.Range(layer.Layer)
			w.parts = slices.AppendSeq(w.parts[:0],
				slices.Chunk(partial[w.dense(0, lo):w.dense(0, hi)], (hi-lo)/layer.Variants))
			w.unit.Reduce(w.parts[layer.Chosen()], w.parts[:layer.Chosen()], 0)
		}
	}
}

// ownGradient writes or adds the gradient of samples [lo, hi), for all that follows a table but a shared variant.
func (w *worker[T]) ownGradient(dst []T, lo, hi int, adds bool) {
	for _, layer := range w.layers {
		for i := 0; i < len(layer.read) && !layer.frozen && !layer.Table; i++ {
			p := &layer.read[i]
			w.multiplyGradient(dst[w.dense(0, p.Offset):], p, 0, p.Rows, lo, hi, adds, nil)
		}
	}
}
