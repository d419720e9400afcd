package cuda

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// These methods queue kernels on the compute stream, and may be captured in a graph.

const sumBytes = 8 * blockWarps // of shared memory, for a block's sum

func (p *plan) productBytes() int { return 2 * tileDepth * tileStride * p.size }

func tiles(rows, columns int32) int { return ceil(int(rows), tileSide) * ceil(int(columns), tileSide) }

// pass takes the batch forward to its scores and, in training, back to each layer's delta.
func (p *plan) pass() {
	rows := int(p.Rows)
	if p.fused != "" {
		p.launch(p.fused, 0, ceil(rows, p.fusedRows), 1, p.fusedBytes(p.fusedRows))
	} else {
		p.launch("gather", 0, p.blocksFor(rows*int(p.layers[0].In)), 1, 0)
		for l := range p.layers {
			p.forward(l)
		}
		p.launch("score", 0, p.blocksFor(rows*warpThreads), 1, 0)
		for l := len(p.layers) - 2; l >= int(p.Lowest) && p.Training > 0; l-- {
			p.backward(l)
		}
	}
	p.launch("addScores", 0, 1, 1, sumBytes)
}

func (p *plan) at(array address, l *layer) address { return array + address(int(l.Offset)*p.size) }

func (p *plan) forward(i int) {
	l := &p.layers[i]
	if !p.wide[i] {
		p.launch("forward", i, tiles(p.Rows, l.Out), 1, p.productBytes())
		return
	}
	p.gemm(matrix{l.Output, l.OutputStride, asStored}, matrix{l.Input, l.Depth, asStored}, matrix{p.at(p.W, l), l.Columns, asStored}, p.Rows, l.Out, l.Depth)
	if i < len(p.layers)-1 {
		p.launch("activate", i, p.blocksFor(int(p.Rows)*int(l.Out)), 1, 0)
	}
}

func (p *plan) backward(i int) {
	l, next := &p.layers[i], &p.layers[i+1]
	if !p.wide[i+1] {
		p.launch("backward", i, tiles(p.Rows, l.Out), 1, p.productBytes())
		return
	}
	p.gemm(matrix{l.Delta, l.Columns, asStored}, matrix{next.Delta, next.Columns, asStored}, matrix{p.at(p.W, next), next.Columns, transposed}, p.Rows, l.Out, next.Columns)
	p.launch("gate", i, p.blocksFor(int(p.Rows)*int(l.Columns)), 1, 0)
}

// gradients makes those of layers [first, end). Neighbours that are not wide share a launch.
func (p *plan) gradients(first, end int) {
	for first < end {
		run := slices.Index(p.wide[first:end], true)
		if l := &p.layers[first]; run == 0 {
			if first++; l.Frozen == 0 {
				p.gemm(matrix{p.at(p.Gradient, l), l.Columns, asStored}, matrix{l.Input, l.Depth, transposed}, matrix{l.Delta, l.Columns, asStored}, l.Depth, l.Columns, p.Rows)
			}
			continue
		} else if run < 0 {
			run = end - first
		}
		blocks := 0
		for _, l := range p.layers[first : first+run] {
			blocks += int(1-l.Frozen) * tiles(l.In+1, l.Out)
		}
		if p.End = int32(first + run); blocks > 0 {
			p.launch("gradient", first, blocks, int(p.Splits), p.productBytes())
		}
		first += run
	}
}

func (p *plan) total() { p.launch("total", 0, int(p.Blocks), 1, sumBytes) }

// learn applies the batch's own gradient.
func (p *plan) learn() {
	if p.gradients(0, len(p.layers)); p.Splits > 1 || p.Clip > 0 {
		p.total()
	}
	if p.Clip > 0 {
		p.launch("gradientNorm", 0, 1, 1, sumBytes)
	}
	p.update()
}

func (p *plan) update() {
	largest := 0
	for _, l := range p.layers {
		largest = max(largest, int(l.Depth)*int(l.Columns))
	}
	p.launch("update", 0, p.blocksFor(largest), min(len(p.layers), 8), 0)
}

// A matrix is row-major, and may be read transposed.
type matrix struct {
	data       address
	stride, op int32
}

// gemm sets c, which is rows x columns, to a b. cuBLAS is column-major, so it is asked for cᵀ = bᵀ aᵀ.
func (p *plan) gemm(c, a, b matrix, rows, columns, depth int32) {
	kind, arithmetic, factors := int32(real32), p.arithmetic, simd.As[byte]([]float32{1, 0})
	if p.size == 8 {
		kind, arithmetic, factors = real64, compute64, simd.As[byte]([]float64{1, 0})
	}
	checkWith(cublas.ErrorString, "multiplying with cuBLAS", cublas.Gemm(p.blas, b.op, a.op, columns, rows, depth,
		&factors[0], handle(b.data), kind, b.stride, handle(a.data), kind, a.stride, &factors[p.size], handle(c.data), kind, c.stride, arithmetic, anyGemm))
}
