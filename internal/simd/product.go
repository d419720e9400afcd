package simd

import (
	"math/bits"
	"unsafe"
)

// An Epilogue is what happens to a product's element x before it is stored.
type Epilogue int

// The epilogues. g is the matching element of Gate.
const (
	Store     Epilogue = iota // x
	Clamp                     // min(max(x, 0), High)
	Unclamped                 // x if 0 < g < High, else 0: Clamp's derivative
	Times                     // x*g
)

// MaxStreams is the number of arrays that a product can prefetch.
const MaxStreams = 4

// A Form says how the factors of a product are stored.
type Form int

// The forms.
const (
	AsWritten   Form = iota
	TransposedA      // as Depth x Rows, with a line to spare at the end
	TransposedB      // as Cols x Depth
)

// A GEMM describes C = Epilogue(Start + A B), where A is Rows x Depth and B is Depth x Cols.
// All rows are padded to whole lines: B's with zeros, and A's with finite numbers.
type GEMM[T Float] struct {
	Rows, Cols, Depth int // Cols is at most [Panel]. With no Depth, A and B may be absent

	A, B, C  Matrix[T]
	Form     Form
	Start    Matrix[T] // no data: zeros. Stride 0: a bias. C itself: accumulate
	Epilogue Epilogue
	High     T
	Gate     Matrix[T]

	// Sparse asks to skip the zeros in A, such as ReLU's, where a count shows that it pays.
	// For a finite B the result is the same.
	Sparse bool
	// Steady asks that a row of a product as written be rounded alike however many there are.
	Steady bool
	// Ahead lists arrays of one length that the caller will use next.
	Ahead [][]T
}

const (
	blockRows  = 256
	blockDepth = 64 // one mask word; that many rows of a panel of B fit in the L1 cache
)

// multiplyByRows computes a product whose B is as written, with vectors along its rows.
// Each element is summed in order of depth.
func (u *Unit[T]) multiplyByRows(p *GEMM[T]) {
	var whole productArgs
	size, cols := sizeOf[T](), Padded[T](p.Cols)
	whole.c, whole.cRow = p.C.checked(p.Rows, cols)
	whole.a = whole.c
	whole.b = whole.c
	whole.start = address(u.zeros[:cols])
	whole.gate = whole.c
	if p.Depth > 0 {
		whole.aRow, whole.aStep = size, size
		whole.b, whole.bRow = p.B.checked(p.Depth, cols)
		if p.Form == TransposedA {
			whole.a, whole.aStep = p.A.checked(p.Depth, p.Rows)
		} else {
			whole.a, whole.aRow = p.A.checked(p.Rows, p.Depth)
		}
	}
	if p.Start.Data != nil {
		whole.start, whole.startRow = p.Start.checked(p.Rows, cols)
	}
	if p.Epilogue >= Unclamped {
		whole.gate, whole.gateRow = p.Gate.checked(p.Rows, cols)
	}
	*(*T)(unsafe.Pointer(&whole.high)) = p.High
	whole.masks = &u.masks[0]

	vectors, args := u.vectors(cols), &u.product
	sparse := p.Sparse && vectors >= 4 && p.Depth >= 16
	for row := 0; row < p.Rows; row += blockRows {
		for done, last := 0, false; !last; {
			*args = whole
			args.rows, args.depth = min(blockRows, p.Rows-row), min(blockDepth, p.Depth-done)
			args.a = unsafe.Add(whole.a, row*whole.aRow+done*whole.aStep)
			args.b = unsafe.Add(whole.b, done*whole.bRow)
			args.c = unsafe.Add(whole.c, row*whole.cRow)
			args.start = unsafe.Add(whole.start, row*whole.startRow)
			args.gate = unsafe.Add(whole.gate, row*whole.gateRow)
			if done > 0 {
				args.start, args.startRow = args.c, args.cRow
			}
			kernels, width := &u.asm.dense, u.denseWidth(args.rows, vectors)
			tiles := args.rows / u.asm.tileRows[width] * (vectors / width)
			fetches := tiles * args.depth * (width*u.asm.lanes*size/256 + 1)
			if sparse && u.worthSkipping(args, p.Form == TransposedA, vectors) {
				kernels = &u.asm.sparse
				width = 8
				fetches = 3 * args.rows * cols / Line[T]()
			}
			done += args.depth
			last = done == p.Depth
			if last {
				args.finish = p.Epilogue
			}
			if last && len(p.Ahead) > 0 {
				args.streams = min(len(p.Ahead), MaxStreams)
				n := len(p.Ahead[0])
				for i := range args.streams {
					args.ahead[i] = uintptr(address(p.Ahead[i][n*row/p.Rows:]))
				}
				args.spread(n*size*args.rows/p.Rows, fetches)
			} else if p.Form == AsWritten && p.Depth > blockDepth && row == 0 && cols > 4*Line[T]() &&
				u.recording == nil {
				args.streams, args.ahead[0] = 1, uintptr(args.b)+uintptr(args.depth*args.bRow)
				args.spread(args.depth*args.bRow, fetches)
			}
			u.sweep(args, kernels, vectors, width)
		}
	}
}

// spread paces a kernel's prefetches, of which it has this many in all, so that they cover some bytes of each stream.
func (args *productArgs) spread(bytes, fetches int) {
	args.turn, args.aheadStep = 0, min(bytes*args.streams/max(fetches, 1)+1, LineBytes)
}

func (u *Unit[T]) vectors(cols int) int {
	return Padded[T](cols) >> bits.TrailingZeros(uint(u.asm.lanes))
}

// denseWidth returns that of the widest tile which is tall enough to keep the FMA units busy, or for all the rows.
func (u *Unit[T]) denseWidth(rows, vectors int) int {
	width := min(vectors, len(u.asm.dense)-1)
	for u.asm.tileRows[width] < min(rows, 4) {
		width = 1 << (bits.Len(uint(width-1)) - 1)
	}
	return width
}

// worthSkipping reports whether the sparse kernel would beat the dense one on a block.
// If so, it leaves the block's masks.
func (u *Unit[T]) worthSkipping(args *productArgs, transposed bool, vectors int) bool {
	// of the square in the middle that stands for the block; the overhead is in non-zeros
	const side, rowOverhead = 16, 4
	findMasks := u.asm.rowMasks
	if transposed {
		findMasks = u.asm.columnMasks
	}
	a := args.a
	rows := args.rows
	depth := args.depth
	row, step := (rows-1)/2&^(side-1), (depth-1)/2&^(side-1)
	args.a = unsafe.Add(a, row*args.aRow+step*args.aStep)
	args.rows = min(rows-row, side)
	args.depth = min(depth-step, side)
	if !transposed { // neighbouring inputs tend to be alike, and neighbouring samples do not
		args.a = unsafe.Add(a, row*args.aRow)
		args.rows = min(rows-row, side/4)
		args.depth = depth
	}
	findMasks(args)
	nonzeros, sampled := 0, args.rows*args.depth
	for _, mask := range u.masks[:args.rows] {
		nonzeros += bits.OnesCount64(mask)
	}
	args.a = a
	args.rows = rows
	args.depth = depth
	if (nonzeros*depth+rowOverhead*sampled)*(max(vectors, 7)+(vectors+7)/8) >= sampled*depth*vectors {
		return false
	}
	findMasks(args)
	return true
}

// sweep runs kernels of at most width vectors across a block.
func (u *Unit[T]) sweep(args *productArgs, kernels *[9]func(*productArgs), vectors, width int) {
	for ; vectors > width; vectors -= width {
		run(u.recording, kernels[width], args)
		bytes := width * u.asm.lanes * sizeOf[T]()
		args.b, args.c = unsafe.Add(args.b, bytes), unsafe.Add(args.c, bytes)
		args.start, args.gate = unsafe.Add(args.start, bytes), unsafe.Add(args.gate, bytes)
	}
	run(u.recording, kernels[vectors], args)
}
