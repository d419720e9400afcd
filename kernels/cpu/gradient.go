package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// gradient does the thread's share of a Gradient or an Update. Each layer is shared
// out by itself, so that a thread gets the panels whose outputs it computed.
func (w *worker[T]) gradient(thread, threads int) {
	r := &w.request
	for l := range w.layers {
		panels := w.layers[l].panels
		lo, hi := w.layout.Range(l)
		if lo, hi = max(r.lo, lo), min(r.hi, hi); lo >= hi {
			continue
		}
		if threads > 1 {
			lo, hi = lo+(hi-lo)*thread/threads, lo+(hi-lo)*(thread+1)/threads
		}
		if w.layers[l].frozen {
			if r.step == nil {
				clear(r.dst[lo-r.lo : hi-r.lo])
			}
			continue
		}
		for i := range panels {
			p := &panels[i]
			if p.End() <= lo || p.Offset >= hi {
				continue
			}
			first, end := rowsWithin(lo, hi, p.Offset, p.Rows, p.Stride)
			for block := len(w.scratch) / p.Stride; first < end; first += block {
				if r.step == nil {
					w.deliver(p, first, min(end, first+block))
				} else {
					w.update(p, first, min(end, first+block))
				}
			}
		}
	}
}

// ownGradient writes the whole gradient of samples [lo, hi).
func (w *worker[T]) ownGradient(dst []T, lo, hi int) {
	for l := range w.layers {
		for i := range w.layers[l].panels {
			if p := &w.layers[l].panels[i]; !w.layers[l].frozen {
				w.multiplyGradient(dst[p.Offset:], p, 0, p.Rows, lo, hi, nil)
			}
		}
	}
}

// block returns rows [first, end) of a panel's gradient, in the scratch.
func (w *worker[T]) block(p *kernels.Panel, first, end int, ahead [][]T) []T {
	block := w.scratch[:(end-first)*p.Stride]
	if len(w.partials) > 0 {
		w.unit.Reduce(block, w.partials, p.Offset+first*p.Stride)
	} else {
		w.multiplyGradient(block, p, first, end, 0, w.rows, ahead)
	}
	return block
}

// multiplyGradient writes rows [first, end) of a panel's gradient for samples [lo, hi), which is [1, in]ᵀ delta.
func (w *worker[T]) multiplyGradient(dst []T, p *kernels.Panel, first, end, lo, hi int, ahead [][]T) {
	layer := &w.layers[p.Layer]
	w.product = simd.Product[T]{
		Rows: end - first, Cols: p.Stride, Depth: hi - lo, Transposed: true, Sparse: w.hasZeros(p.Layer),
		A: layer.in.at(lo, first-1), B: layer.delta.From(lo, p.Column), C: simd.Matrix[T]{Data: dst, Stride: p.Stride},
		Ahead: ahead,
	}
	w.unit.Multiply(&w.product)
}

// deliver copies a block out whole, since the kernel's own stores would each wait for the core that read the slot last.
func (w *worker[T]) deliver(p *kernels.Panel, first, end int) {
	r := &w.request
	simd.Copy(simd.As[byte](r.dst[p.Offset+first*p.Stride-r.lo:]), simd.As[byte](w.block(p, first, end, nil)))
}

// update applies the step to a block. The device's own gradient is used as soon as it is made, and never leaves the cache.
func (w *worker[T]) update(p *kernels.Panel, first, end int) {
	r := &w.request
	lo, hi := p.Offset+first*p.Stride, p.Offset+end*p.Stride
	state, own := simd.State[T]{W: w.parameters.W[lo:hi]}, false
	w.parts, w.ahead = w.parts[:0], w.ahead[:0]
	for _, part := range r.parts {
		if part == nil {
			part, own = w.scratch, true
		} else {
			part = part[lo-r.lo:]
			w.ahead = append(w.ahead, part)
		}
		w.parts = append(w.parts, part)
	}
	if r.step.Rule >= simd.Momentum {
		state.M = w.parameters.M[lo:hi]
		w.ahead = append(w.ahead, state.M)
	}
	if r.step.Rule >= simd.Adam {
		state.V = w.parameters.V[lo:hi]
		w.ahead = append(w.ahead, state.V)
	}
	if own {
		w.ahead = append(w.ahead, state.W)
		w.block(p, first, end, w.ahead)
	}
	if !w.shared {
		w.unit.Update(r.step, state.W, state, w.parts, 0)
		return
	}
	// The weights go out whole, as in deliver.
	w.unit.Update(r.step, w.scratch, state, w.parts, 0)
	simd.Copy(simd.As[byte](state.W), simd.As[byte](w.scratch))
}
