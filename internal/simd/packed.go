package simd

import (
	"math/bits"
	"unsafe"
)

// Weights that never change are packed once, in the order in which a product reads them. A block is up to 64 rows of
// a strip, and a strip is as many columns as the widest kernel sums at once. A block's rows are contiguous, so it
// spreads over all sets of the L1 cache, and the next block follows it. All strips use one search for the zeros of A.

// Packed is the bias and B of the product C = bias + A B. Any number of goroutines may read it.
type Packed[T Float] struct {
	depth, cols int
	bias        []T
	blocks      []T
	plain       Matrix[T] // in place of blocks: B for the portable kernels, or else Bᵀ for dot products
}

// Pack copies a matrix whose first row is the bias, and whose others are B. Row writes one of them.
// Only a unit of the same instruction set can multiply by the result.
func (u *Unit[T]) Pack(depth, cols int, row func(dst []T, i int)) *Packed[T] {
	padded := Padded[T](cols)
	p := &Packed[T]{depth: depth, cols: cols, bias: Alloc[T](padded)}
	row(p.bias[:cols], 0)
	var put func(k int, values []T)
	switch {
	case u.asm == nil:
		p.plain = Matrix[T]{Alloc[T](depth * padded), padded}
		put = func(k int, values []T) { copy(p.plain.Row(k, padded), values) }
	case u.prefersDots(cols, depth):
		p.plain = Matrix[T]{Alloc[T](cols * Padded[T](depth)), Padded[T](depth)}
		put = func(k int, values []T) {
			for j, x := range values[:cols] {
				p.plain.Data[j*p.plain.Stride+k] = x
			}
		}
	default:
		p.blocks = Alloc[T](depth * padded)
		put = func(k int, values []T) {
			first := k &^ (blockDepth - 1)
			height := min(blockDepth, depth-first)
			for column := 0; column < padded; column += u.stripWidth() {
				width := min(u.stripWidth(), padded-column)
				copy(p.blocks[first*padded+column*height+(k-first)*width:], values[column:][:width])
			}
		}
	}
	values := make([]T, padded)
	for k := range depth {
		row(values[:cols], 1+k)
		put(k, values)
	}
	return p
}

func (u *Unit[T]) stripWidth() int { return (len(u.asm.dense) - 1) * u.asm.lanes }

// prefersDots chooses as [Unit.Multiply] does for a steady product, so that both round alike.
func (u *Unit[T]) prefersDots(cols, depth int) bool {
	const rows = blockRows / 4
	return cols <= skinnyLines*Line[T]() && depth >= Line[T]() &&
		u.dotsCost(rows, cols, depth)+u.transposeCost(depth, cols) < u.rowsCost(rows, cols, depth)
}

// MultiplyPacked computes C = epilogue(bias + A B), for an epilogue of Store or Clamp. Rows are padded to whole lines.
// A row's result does not depend on the other rows.
func (u *Unit[T]) MultiplyPacked(c, a Matrix[T], b *Packed[T], rows int, epilogue Epilogue, high T) {
	if b.blocks != nil {
		for row := 0; row < rows; row += blockRows {
			u.multiplyBlocks(c.From(row, 0), a.From(row, 0), b, min(blockRows, rows-row), epilogue, high)
		}
		return
	}
	p := GEMM[T]{
		Rows: rows, Cols: b.cols, Depth: b.depth, A: a, B: b.plain, C: c,
		Start: Matrix[T]{Data: b.bias}, Epilogue: epilogue, High: high,
	}
	if u.asm == nil {
		multiply(&p)
		return
	}
	p.Form = TransposedB
	u.multiplyByDots(&p)
}

func (u *Unit[T]) multiplyBlocks(c, a Matrix[T], b *Packed[T], rows int, epilogue Epilogue, high T) {
	const cachedBytes = 128 << 10 // of weights that need no prefetching
	size, padded := sizeOf[T](), len(b.bias)
	args := &u.product
	*args = productArgs{rows: rows, aStep: size, masks: &u.masks[0]}
	*(*T)(unsafe.Pointer(&args.high)) = high
	var inputs, outputs unsafe.Pointer
	inputs, args.aRow = a.checked(rows, Padded[T](b.depth))
	outputs, args.cRow = c.checked(rows, padded)
	prefetches := rows >= 16 && len(b.blocks)*size > cachedBytes
	blocks, strip := b.blocks, min(padded, u.stripWidth())
	stripVectors := u.vectors(strip)
	for done := 0; done < b.depth; done += blockDepth {
		args.a = unsafe.Add(inputs, done*size)
		args.depth = min(blockDepth, b.depth-done)
		if done+args.depth == b.depth {
			args.finish = epilogue
		}
		skips := u.findZeros(args, stripVectors)
		for column := 0; column < padded; column += strip {
			width, vectors := strip, stripVectors
			if column+strip > padded {
				width = padded - column
				vectors = u.vectors(width)
			}
			args.b, args.bRow = address(blocks), width*size
			args.c = unsafe.Add(outputs, column*size)
			args.gate = args.c
			args.start, args.startRow = args.c, args.cRow
			if done == 0 {
				args.start, args.startRow = address(b.bias[column:]), 0
			}
			blocks = blocks[args.depth*width:]
			if prefetches {
				args.streams, args.ahead[0] = 1, uintptr(address(blocks))
			}
			u.multiplyBlock(args, vectors, skips)
		}
	}
}

func (u *Unit[T]) multiplyBlock(args *productArgs, vectors int, skipsZeros bool) {
	if skipsZeros {
		if args.streams > 0 {
			args.spread(blockDepth*args.bRow, 3*args.rows*args.bRow/LineBytes)
		}
		u.asm.sparse[vectors](args)
		return
	}
	width := u.denseWidth(args.rows, vectors)
	if args.streams > 0 {
		args.spread(blockDepth*args.bRow, args.rows/u.asm.tileRows[width]*(vectors/width)*args.depth)
	}
	u.sweep(args, &u.asm.dense, vectors, width)
}

// findZeros reports whether a block of A has enough zeros to skip them, by its first rows. If so, it leaves the masks.
// A row or two always do: without more rows to share a load, the dense kernel is no quicker.
func (u *Unit[T]) findZeros(args *productArgs, vectors int) bool {
	const sampled, rowOverhead = 8, 4 // the overhead is in non-zeros
	rows := args.rows
	if rows > 2 {
		args.rows = min(rows, sampled)
		u.asm.rowMasks(args)
		nonzeros := rowOverhead * args.rows
		for _, mask := range u.masks[:args.rows] {
			nonzeros += bits.OnesCount64(mask)
		}
		dense := args.rows * args.depth * vectors
		args.rows = rows
		if nonzeros*(max(vectors, 5)+1) >= dense {
			return false
		}
	}
	u.asm.rowMasks(args)
	return true
}

// Probabilities writes the softmax of the first columns of some rows, with no more than the vectors that hold them.
// It overwrites the logits' padding.
func (u *Unit[T]) Probabilities(dst, logits Matrix[T], rows, used int) {
	cols := used
	if u.asm != nil {
		cols = (used + u.asm.lanes - 1) &^ (u.asm.lanes - 1)
	}
	for first := 0; first < rows; first += MaxSoftmaxRows {
		u.SoftmaxOfFirst(used, logits.From(first, 0), dst.From(first, 0), min(MaxSoftmaxRows, rows-first), cols)
	}
}
