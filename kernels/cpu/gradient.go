package cpu

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// gradient does the thread's share of a Gradient or an Update. Each layer is shared
// out by itself, so that a thread gets the panels whose outputs it computed.
func (w *worker[T]) gradient(thread, threads int) {
	r := &w.request
	for l := range w.layers {
		panels := w.layers[l].panels
		lo, hi := max(r.lo, panels[0].Offset), min(r.hi, panels[len(panels)-1].End())
		if lo >= hi {
			continue
		}
		if threads > 1 {
			lo, hi = lo+(hi-lo)*thread/threads, lo+(hi-lo)*(thread+1)/threads
		}
		for i := range panels {
			p := &panels[i]
			if p.End() <= lo || p.Offset >= hi {
				continue
			}
			switch first, end := rowsWithin(lo, hi, p.Offset, p.Rows, p.Stride); {
			case first == end:
			case r.step == nil:
				w.multiplyGradient(r.dst[p.Offset+first*p.Stride-r.lo:], p, first, end, nil)
			default:
				w.update(p, first, end)
			}
		}
	}
}

// multiplyGradient writes rows [first, end) of a panel's gradient, which is [1, in]ᵀ delta.
func (w *worker[T]) multiplyGradient(dst []T, p *kernels.Panel, first, end int, ahead [][]T) {
	layer := &w.layers[p.Layer]
	w.product = simd.Product[T]{
		Rows: end - first, Cols: p.Stride, Depth: w.rows, Transposed: true, Sparse: w.hasZeros(p.Layer),
		A: layer.in.at(0, first-1), B: layer.delta.From(0, p.Column), C: simd.Matrix[T]{Data: dst, Stride: p.Stride},
		Ahead: ahead,
	}
	w.unit.Multiply(&w.product)
}

// update applies the step to rows of a panel. The device's own gradient is made
// a block at a time and used at once, so that it never leaves the cache.
func (w *worker[T]) update(p *kernels.Panel, first, end int) {
	r := &w.request
	own := slices.IndexFunc(r.parts, func(part []T) bool { return part == nil })
	for block := len(w.scratch) / p.Stride; first < end; first += block {
		last := min(end, first+block)
		lo, hi := p.Offset+first*p.Stride, p.Offset+last*p.Stride
		state := simd.State[T]{W: w.parameters.W[lo:hi]}
		w.parts, w.ahead = w.parts[:0], w.ahead[:0]
		for i, part := range r.parts {
			if i == own {
				part = w.scratch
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
		if own >= 0 {
			w.ahead = append(w.ahead, state.W)
			w.multiplyGradient(w.scratch, p, first, last, w.ahead)
		}
		w.unit.Update(r.step, state, w.parts, 0)
	}
}
