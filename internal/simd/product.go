package simd

import (
	"math/bits"
	"unsafe"
)

// A Finish is what happens to a product's element x before it is stored.
type Finish int

// The finishes. g is the matching element of Gate.
const (
	Store     Finish = iota // x
	Clamp                   // min(max(x, 0), High)
	Unclamped               // x if 0 < g < High, else 0: Clamp's derivative
	Times                   // x*g
)

// MaxStreams is the number of arrays that a product can prefetch.
const MaxStreams = 4

// A Product describes C = Finish(Start + A B), where A is Rows x Depth and B is Depth x Cols.
type Product[T Float] struct {
	Rows, Cols, Depth int // Cols is whole lines, and at most [Panel]

	A, B, C    Matrix[T]
	Transposed bool      // A is stored as Depth x Rows, with a line to spare at the end
	Start      Matrix[T] // no data: zeros. Stride 0: a bias. C itself: accumulate
	Finish     Finish
	High       T
	Gate       Matrix[T]

	// Sparse asks to look for zeros in A, and to skip them where that is faster.
	// The rows of A are then padded. For a finite B the result is the same.
	Sparse bool

	// Ahead lists arrays of the size of C that the caller will use next.
	Ahead [][]T
}

const (
	blockRows   = 256
	sparseDepth = 64 // one mask word; that many rows of a panel of B fit in the L1 cache
	denseDepth  = 128
)

// Multiply computes the product. Each element is summed in order of depth.
func (u *Unit[T]) Multiply(p *Product[T]) {
	if u.asm == nil {
		multiply(p)
		return
	}
	var whole productArgs
	size := sizeOf[T]()
	if p.Transposed {
		spare := p.Rows
		if p.Sparse {
			spare = Padded[T](p.Rows)
		}
		whole.a, whole.aStep = p.A.checked(p.Depth, spare)
		whole.aRow = size
	} else {
		whole.a, whole.aRow = p.A.checked(p.Rows, p.Depth)
		whole.aStep = size
	}
	whole.b, whole.bRow = p.B.checked(p.Depth, p.Cols)
	whole.c, whole.cRow = p.C.checked(p.Rows, p.Cols)
	whole.start, whole.gate = address(u.zeros[:p.Cols]), whole.c
	if p.Start.Data != nil {
		whole.start, whole.startRow = p.Start.checked(p.Rows, p.Cols)
	}
	if p.Finish >= Unclamped {
		whole.gate, whole.gateRow = p.Gate.checked(p.Rows, p.Cols)
	}
	*(*T)(unsafe.Pointer(&whole.high)) = p.High
	whole.masks = &u.masks[0]

	vectors := p.Cols >> bits.TrailingZeros(uint(u.asm.lanes))
	// A narrow sparse row waits on the latency of its few sums.
	sparse := p.Sparse && vectors > 4 && p.Depth >= 16
	for row := 0; row < p.Rows; row += blockRows {
		for done := 0; done < p.Depth; {
			block := whole
			block.rows, block.depth = min(blockRows, p.Rows-row), min(denseDepth, p.Depth-done)
			block.a = unsafe.Add(whole.a, row*whole.aRow+done*whole.aStep)
			block.b = unsafe.Add(whole.b, done*whole.bRow)
			block.c = unsafe.Add(whole.c, row*whole.cRow)
			block.start = unsafe.Add(whole.start, row*whole.startRow)
			block.gate = unsafe.Add(whole.gate, row*whole.gateRow)
			if done > 0 {
				block.start, block.startRow = block.c, block.cRow
			}
			kernels, width := &u.asm.dense, u.asm.denseVectors
			if sparse && u.worthSkipping(&block, p.Transposed, vectors) {
				kernels, width, block.depth = &u.asm.sparse, 8, min(block.depth, sparseDepth)
			}
			done += block.depth
			if done == p.Depth {
				block.finish = p.Finish
				block.streams = min(len(p.Ahead), MaxStreams)
				for i := range block.streams {
					block.ahead[i] = uintptr(address(p.Ahead[i][row*p.Cols:]))
				}
			} else if !p.Transposed {
				block.streams, block.ahead[0] = 1, uintptr(block.b)+uintptr(block.depth*block.bRow)
			}
			u.sweep(&block, kernels, vectors, width)
		}
	}
}

// worthSkipping finds the masks of the block's first sparseDepth steps, and
// reports whether the sparse kernel would beat the dense one on them.
func (u *Unit[T]) worthSkipping(block *productArgs, transposed bool, vectors int) bool {
	args := &u.product
	*args = *block
	args.depth = min(block.depth, sparseDepth)
	if transposed {
		u.asm.columnMasks(args)
	} else {
		u.asm.rowMasks(args)
	}
	nonzeros := 0
	for _, mask := range u.masks[:args.rows] {
		nonzeros += bits.OnesCount64(mask)
	}
	const rowOverhead = 4 // in non-zeros
	sparseCost := (nonzeros + rowOverhead*args.rows) * (max(vectors, 6) + vectors/8)
	return sparseCost < args.rows*args.depth*vectors
}

// sweep runs kernels of at most width vectors across the block.
func (u *Unit[T]) sweep(block *productArgs, kernels *[9]func(*productArgs), vectors, width int) {
	args := &u.product
	*args = *block
	for ; vectors > width; vectors -= width {
		run(u.recording, kernels[width], args)
		bytes := width * u.asm.lanes * sizeOf[T]()
		args.b, args.c = unsafe.Add(args.b, bytes), unsafe.Add(args.c, bytes)
		args.start, args.gate = unsafe.Add(args.start, bytes), unsafe.Add(args.gate, bytes)
	}
	run(u.recording, kernels[vectors], args)
}
