package cuda

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// These methods queue kernels on the compute stream, and may be captured in a graph.

const sumBytes = 8 * blockWarps // of shared memory, for a block's sum

func (p *plan) productBytes() int { return 2 * tileDepth * tileStride * p.size }

func tiles(rows, columns int32) int { return ceil(int(rows), tileSide) * ceil(int(columns), tileSide) }

// pass takes the batch forward to its scores and, in training, back to each layer's delta.
func (p *plan) pass() {
	rows := int(p.Rows)
	if p.viewed {
		p.view()
	}
	if p.fused != "" {
		p.launch(p.fused, 0, ceil(rows, p.fusedRows), 1, p.fusedBytes(p.fusedRows))
	} else {
		p.layerByLayer()
	}
	if p.launch("addScores", 0, 1, 1, sumBytes); p.Training > 0 && p.adapts() {
		p.throughAdapters()
	}
}

func (p *plan) layerByLayer() {
	rows, first := int(p.Rows), int(truth(p.net.Table != nil))
	if first == 0 {
		p.launch("gather", 0, p.blocksFor(rows*int(p.layers[0].In)), 1, 0)
	} else {
		p.launch("lookUp", 0, p.blocksFor(rows*int(p.layers[0].Out)), 1, 0)
	}
	for l := first; l < len(p.layers); l++ {
		p.forward(l)
	}
	if p.launch("score", 0, p.blocksFor(rows*warpThreads), 1, 0); p.Training == 0 {
		return
	}
	for l := len(p.layers) - 2; l >= int(p.Lowest); l-- {
		p.backward(l)
	}
	if p.tableLearns() {
		blocks := p.blocksFor(p.net.MostTouched(p.entries) * p.table.Stride * blockWarps)
		p.launch("spread", 0, p.blocksFor(rows*int(p.Sparse.BagsInARow)*p.table.Used), 1, 0)
		if p.launch("ownRows", 0, blocks, 1, blockThreads*p.size); p.Sparse.SharedRows > 0 {
			p.launch("sharedRows", 0, blocks, 1, blockThreads*p.size)
		}
	}
}

func (p *plan) tableLearns() bool { return p.net.Table != nil && p.Lowest == 0 }

func (p *plan) view() {
	for i, l := range p.layers {
		if p.End = int32(slices.IndexFunc(p.layout.Shapes, func(s kernels.Shape) bool { return s.Unbiased && s.Layer == i })); l.Depth > 0 {
			p.launch("view", i, p.blocksFor(l.elements()), 1, 0)
		}
	}
}

// throughAdapters treats each as two layers of a net with no activation, which leaves what their gradients are made of.
func (p *plan) throughAdapters() {
	defer func(whole argument) { p.argument = whole }(p.argument)
	p.Layers, p.Count, p.Read, p.Activation = p.Learning, p.LearningCount, p.W, int32(slices.Index(kernels.Activations, kernels.Identity))
	for i := 0; i < len(p.learning); i += 2 {
		p.launch("forward", i, tiles(p.Rows, p.learning[i].Out), 1, p.productBytes())
		p.launch("backward", i, tiles(p.Rows, p.learning[i].Out), 1, p.productBytes())
	}
}

func (p *plan) at(array address, l *layer) address { return array + address(int(l.Offset)*p.size) }

func (p *plan) forward(i int) {
	l := &p.layers[i]
	if !p.wide[i] {
		p.launch("forward", i, tiles(p.Rows, l.Out), int(l.Variants-l.SharedVariant), p.productBytes())
		return
	}
	p.gemm(matrix{l.Output, l.OutputStride, asStored}, matrix{l.Input, l.Depth, asStored}, matrix{p.at(p.Read, l), l.Columns, asStored}, p.Rows, l.Out, l.Depth)
	if i < len(p.layers)-1 {
		p.launch("activate", i, p.blocksFor(int(p.Rows)*int(l.Out)), 1, 0)
	}
}

func (p *plan) backward(i int) {
	l, next := &p.layers[i], &p.layers[i+1]
	if !p.wide[i+1] {
		p.launch("backward", i, tiles(p.Rows, l.Out), int(next.Variants-next.SharedVariant), p.productBytes())
		return
	}
	p.gemm(matrix{l.Delta, l.Columns, asStored}, matrix{next.Delta, next.Columns, asStored}, matrix{p.at(p.Read, next), next.Columns, transposed}, p.Rows, l.Out, next.Columns)
	p.launch("gate", i, p.blocksFor(int(p.Rows)*int(l.Columns)), 1, 0)
}

// gradients makes those of layers [first, end). Neighbours that are not wide share a launch.
func (p *plan) gradients(first, end int) {
	for first < end {
		run := -1
		if !p.adapts() {
			run = slices.Index(p.wide[first:end], true)
		}
		if l := &p.learning[first]; run == 0 {
			if first++; l.Frozen == 0 {
				p.gemm(matrix{p.at(p.Gradient, l), l.Columns, asStored}, matrix{l.Input, l.Depth, transposed}, matrix{l.Delta, l.Columns, asStored}, l.Depth, l.Columns, p.Rows)
			}
			continue
		} else if run < 0 {
			run = end - first
		}
		blocks := 0
		for _, l := range p.learning[first : first+run] {
			blocks += int((1-l.Frozen)*l.Variants) * tiles(l.In+1-l.Unbiased, l.Out)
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
	if p.gradients(0, len(p.learning)); p.Splits > 1 || p.Clip > 0 {
		p.total()
	}
	p.apply(true)
}

// apply follows total, if it clips.
func (p *plan) apply(withTable bool) {
	if p.Clip > 0 {
		p.launch("gradientNorm", 0, 1, 1, sumBytes)
	}
	if p.update(); withTable && p.tableLearns() {
		p.updateTable()
	}
}

func (p *plan) updateTable() { p.launch("updateTable", 0, p.blocksFor(p.table.Rows*warpThreads), 1, 0) }

func (p *plan) update() {
	largest := 1
	for _, l := range p.learning {
		largest = max(largest, l.elements())
	}
	p.launch("update", 0, p.blocksFor(largest), min(len(p.learning), 8), 0)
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
