package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// gradient does the thread's share of a Gradient or an Update. Each layer is shared
// out by itself, so that a thread gets the panels whose outputs it computed.
func (w *worker[T]) gradient(thread, threads int) {
	r := &w.request
	for l, layer := range w.learning {
		panels := layer.panels
		lo, hi := w.layout.Range(l)
		lo, hi = max(r.lo, lo), min(r.hi, hi)
		if lo >= hi || layer.Table {
			continue
		}
		if threads > 1 {
			lo, hi = lo+(hi-lo)*thread/threads, lo+(hi-lo)*(thread+1)/threads
		}
		if layer.frozen {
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

// block returns rows [first, end) of a panel's gradient, in the scratch.
func (w *worker[T]) block(p *kernels.Panel, first, end int, ahead [][]T) []T {
	block := w.scratch[:(end-first)*p.Stride]
	if len(w.partials) > 0 {
		w.unit.Reduce(block, w.partials, p.Offset+first*p.Stride-w.layout.Table().End())
	} else {
		w.multiplyGradient(block, p, first, end, 0, w.rows, false, ahead)
	}
	return block
}

// multiplyGradient writes or adds rows [first, end) of a panel's gradient for samples [lo, hi), which is [1, in]ᵀ
// delta.
func (w *worker[T]) multiplyGradient(dst []T, p *kernels.Panel, first, end, lo, hi int, adds bool, ahead [][]T) {
	layer := w.learning[p.Layer]
	lo, hi = w.ofVariant(layer, p.Variant, lo, hi)
	if lo == hi {
		if !adds {
			clear(dst[:(end-first)*p.Stride])
		}
		return
	}
	w.product = simd.GEMM[T]{
		Rows: end - first, Cols: p.Used, Depth: hi - lo, Form: simd.TransposedA, Sparse: layer.zerosIn,
		A: w.inputs(layer).at(lo, first-1), B: layer.delta.From(lo, p.Column),
		C:     simd.Matrix[T]{Data: dst, Stride: p.Stride},
		Ahead: ahead,
	}
	if adds {
		w.product.Start = w.product.C
	}
	if layer.inBF16() {
		w.multiplyInBF16(w.inputs(layer).bf16At(lo, first-1), layer.bf16Delta.From(lo, p.Column))
	} else {
		w.unit.Multiply(&w.product)
	}
	if layer.Unbiased && first == 0 {
		clear(dst[:p.Stride])
	}
}

// deliver copies a block out whole, since the kernel's own stores would each wait for the core that read the slot last.
func (w *worker[T]) deliver(p *kernels.Panel, first, end int) {
	r := &w.request
	simd.Copy(simd.As[byte](r.dst[p.Offset+first*p.Stride-r.lo:]), simd.As[byte](w.block(p, first, end, nil)))
}

// update applies the step to a block. The device's own gradient is used as soon as it is made, and never leaves the
// cache.
func (w *worker[T]) update(p *kernels.Panel, first, end int) {
	r := &w.request
	lo, hi := p.Offset+first*p.Stride, p.Offset+end*p.Stride
	run, own := w.parameters.Slice(lo, hi), false
	w.parts, w.ahead = w.parts[:0], w.ahead[:0]
	for _, part := range r.parts {
		if part == nil {
			part, own = w.scratch, true
		} else {
			part = part[lo-r.lo : hi-r.lo]
			w.ahead = append(w.ahead, part)
		}
		w.parts = append(w.parts, part)
	}
	if r.step.Rule.Moments() > 0 {
		w.ahead = append(w.ahead, run.M())
	}
	if r.step.Rule.Moments() > 1 {
		w.ahead = append(w.ahead, run.V())
	}
	if own {
		w.ahead = append(w.ahead, run.W())
		w.block(p, first, end, w.ahead)
	}
	if w.isCopied(p) {
		kernels.Update(w.unit, w.spans, r.step, &w.parameters.State, lo, hi, run.W(), w.parts)
		w.updateCopy(lo, hi)
		return
	}
	if !w.options.Shared {
		kernels.Update(w.unit, w.spans, r.step, &w.parameters.State, lo, hi, run.W(), w.parts)
		return
	}
	// The weights go out whole, as in deliver.
	kernels.Update(w.unit, w.spans, r.step, &w.parameters.State, lo, hi, w.scratch, w.parts)
	simd.Copy(simd.As[byte](run.W()), simd.As[byte](w.scratch))
}
