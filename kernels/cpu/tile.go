package cpu

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// In a narrow network, each thread takes its own samples through all layers and adds up their gradient, a tile
// at a time. Their activations then stay in its cache, and less passes between threads than if they read each other's.

func (d *Device[T]) rowElements() (n int) {
	for _, l := range d.layers {
		n += l.in.Stride + l.delta.Stride
	}
	return n
}

func (d *Device[T]) rowsInATile() int {
	const tileBytes, leastRows = 384 << 10, 48
	return max(tileBytes/simd.ElementOf[T]().Size()/d.rowElements(), leastRows)
}

func (d *Device[T]) suitsTiles(rows, threads int) bool {
	for _, l := range d.learning {
		if !l.narrow() || l.Unbiased {
			return false
		}
	}
	return rows >= threads && (threads > 1 || rows > 2*d.tileRows) && rows*d.rowElements() > threads*d.dense(0, d.layout.Size)
}

func (w *worker[T]) passByTiles() {
	first, end := w.samples()
	tiles := (end - first + w.tileRows - 1) / w.tileRows
	for i := range tiles {
		w.tile = [2]int{first + (end-first)*i/tiles, first + (end-first)*(i+1)/tiles}
		w.thereAndBack()
		w.ownGradient(w.partial, w.tile[0], w.tile[1], i > 0)
	}
	w.tile = [2]int{}
	for _, layer := range w.layers {
		if layer.SharedVariant && !layer.frozen { // its gradient is the sum of the others'
			lo, hi := w.layout.Range(layer.Layer)
			w.parts = slices.AppendSeq(w.parts[:0], slices.Chunk(w.partial[w.dense(0, lo):w.dense(0, hi)], (hi-lo)/layer.Variants))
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
