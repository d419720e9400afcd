package cpu

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A step of a small network on a small batch is so short that choosing its
// kernels would take most of it. So its calls are cached, once for each size of batch.
type replays struct {
	rows                        int
	forward, backward, gradient simd.ReplayCache
}

// smallWork is the multiplications in a forward pass up to which a step is replayed from a cache.
const smallWork = 1 << 16

func (d *Device[T]) small() bool {
	plain := !d.selection.Orders() && d.options.LoRARank == 0 && d.options.BF16.Layers == nil &&
		slices.Equal(d.spans, kernels.Spans{{Hi: d.layout.Size, Decay: 1}})
	return plain && d.threads == 1 && d.options.Capacity*d.layout.Size <= smallWork && d.layout.Size <= scratchSize[T]()
}

func (w *worker[T]) replaysFor(rows int) *replays {
	for i := range w.replays {
		if w.replays[i].rows == rows {
			return &w.replays[i]
		}
	}
	w.replays = append(w.replays, replays{rows: rows})
	return &w.replays[len(w.replays)-1]
}

// smallLoad is load, for one thread.
func (w *worker[T]) smallLoad() {
	index := w.selection.Rows[:w.rows]
	w.request.batch.Rows(index, 0)
	w.gather(0, index)
}

// smallPass is pass, for one thread.
func (w *worker[T]) smallPass(await func(n int)) float64 {
	if await != nil {
		await(math.MaxInt)
	}
	w.hasGradient = false
	w.thread = 0
	w.threads = 1
	w.request.await = nil
	replays := w.replaysFor(w.rows)
	w.unit.Replay(&replays.forward, func() {
		for _, layer := range w.layers {
			w.forward(layer)
		}
	})
	loss := w.Device.loss(w, 0, w.rows)
	w.unit.Replay(&replays.backward, func() {
		for l := len(w.layers) - 1; l > w.lowest; l-- {
			w.backward(w.layers[l], w.layers[l-1])
		}
	})
	return loss
}

// smallGradient returns the whole of the device's own gradient, which it makes once after each pass.
func (w *worker[T]) smallGradient() []T {
	if !w.hasGradient {
		w.unit.Replay(&w.replaysFor(w.rows).gradient, func() { w.ownGradient(w.scratch, 0, w.rows, false) })
		w.hasGradient = true
	}
	return w.scratch
}

// smallUpdate is Update, in one call of the kernel.
func (w *worker[T]) smallUpdate(step *simd.Step, lo, hi int, parts [][]T) {
	w.parts = w.parts[:0]
	for _, part := range parts {
		if part == nil {
			part = w.smallGradient()[lo:]
		}
		w.parts = append(w.parts, part)
	}
	w.unit.Update(step, w.parameters.W[lo:], w.parameters.Slice(lo, hi), w.parts, 0)
}
