package simd

// A product takes the cheapest of three forms. Vectors usually run along the rows of C, which are a layer's outputs.
// They are mostly padding if C has few columns, and need B transposed if that is stored the other way. Dot products
// run along the inputs instead, so a layer of one unit does not cost as much as one of 16. Multiply estimates the cost
// of each form, in half cycles. In prediction, which is Steady, the choice ignores the number of rows, so that a row's
// result does not depend on its neighbours.

// Multiply computes the product.
func (u *Unit[T]) Multiply(p *GEMM[T]) {
	rows, skinny := p.Rows, p.Cols <= skinnyLines*Line[T]() && p.Depth >= Line[T]()
	if p.Steady {
		rows = blockRows / 4
	}
	switch {
	case u.asm == nil:
		multiply(p)
	case p.Form == TransposedB &&
		u.dotsCost(rows, p.Cols, p.Depth) < u.transposeCost(p.Cols, p.Depth)+u.rowsCost(rows, p.Cols, p.Depth):
		u.multiplyByDots(p)
	case p.Form == TransposedB:
		u.multiplyTransposing(p)
	case skinny && p.Form == AsWritten &&
		u.dotsCost(rows, p.Cols, p.Depth)+u.transposeCost(p.Depth, p.Cols) < u.rowsCost(rows, p.Cols, p.Depth):
		u.multiplyByDots(p)
	case skinny && p.Form == TransposedA &&
		u.rowsCost(p.Cols, rows, p.Depth)+u.rowsCost(rows, p.Cols, p.Cols) < u.rowsCost(rows, p.Cols, p.Depth):
		u.multiplyByColumns(p)
	default:
		u.multiplyByRows(p)
	}
}

const (
	skinnyLines = 2   // the widest C that is not always multiplied by rows
	callCost    = 120 // of setting a kernel up
)

func (u *Unit[T]) rowsCost(rows, cols, depth int) int {
	const latency, tallest = 8, 6
	sums := rows * u.vectors(cols)
	return depth*max(sums, latency*((rows+tallest-1)/tallest)) + 2*sums + callCost
}

func (u *Unit[T]) dotsCost(rows, cols, depth int) int {
	const totalling = 10 // a group's lanes
	group := dotsGroup[T]()
	return rows*(cols*u.vectors(depth)*9/8+totalling*((cols+group-1)/group)+4*u.vectors(cols)) + 2*callCost
}

func (u *Unit[T]) transposeCost(rows, cols int) int {
	return 5*Padded[T](rows)*u.vectors(cols) + callCost/2
}

// dotsGroup is the number of dot products that a kernel adds to a row of C at once.
func dotsGroup[T Float]() int { return 16 / sizeOf[T]() }

// spareMatrix has room for a block of a panel.
func (u *Unit[T]) spareMatrix(stride int) Matrix[T] {
	if u.spare == nil {
		u.spare = Alloc[T](blockDepth * Panel[T]())
	}
	return Matrix[T]{u.spare, stride}
}

// multiplyTransposing turns a transposed B back, a block at a time, and multiplies by rows.
func (u *Unit[T]) multiplyTransposing(p *GEMM[T]) {
	part := *p
	part.Form = AsWritten
	part.Epilogue = Store
	part.B = u.spareMatrix(Padded[T](p.Cols))
	for done := 0; done < p.Depth; done += blockDepth {
		part.A, part.Depth = p.A.From(0, done), min(blockDepth, p.Depth-done)
		if done+part.Depth == p.Depth {
			part.Epilogue = p.Epilogue
		}
		if len(p.Ahead) > 0 {
			n := len(p.Ahead[0])
			u.ahead[0] = p.Ahead[0][n*done/p.Depth : n*(done+part.Depth)/p.Depth]
			part.Ahead = u.ahead[:]
		}
		u.transposePadded(part.B, p.B.From(0, done), p.Cols, Padded[T](part.Depth))
		u.multiplyByRows(&part)
		part.Start = part.C
	}
}

// multiplyByDots has its vectors along the depth.
func (u *Unit[T]) multiplyByDots(p *GEMM[T]) {
	ends := GEMM[T]{Rows: p.Rows, Cols: p.Cols, C: p.C, Start: p.Start, High: p.High, Gate: p.Gate}
	if address(p.Start.Data) != address(p.C.Data) {
		u.multiplyByRows(&ends)
	}
	if p.Form == TransposedB {
		u.addDots(p, p.A, p.B, p.Depth)
	} else {
		b := u.spareMatrix(blockDepth*Panel[T]()/Padded[T](p.Cols) - Line[T]())
		for done := 0; done < p.Depth; done += b.Stride {
			depth := min(b.Stride, p.Depth-done)
			u.transposePadded(b, p.B.From(done, 0), depth, Padded[T](p.Cols))
			u.addDots(p, p.A.From(0, done), b, depth)
		}
	}
	ends.Start, ends.Epilogue = p.C, p.Epilogue
	if p.Epilogue != Store {
		u.multiplyByRows(&ends)
	}
}

// addDots is C += a bᵀ.
func (u *Unit[T]) addDots(p *GEMM[T], a, b Matrix[T], depth int) {
	args := &u.product
	args.rows, args.depth = p.Rows, u.vectors(depth)
	args.a, args.aRow = a.checked(p.Rows, Padded[T](depth))
	for done := 0; done < p.Cols; done += args.cols {
		group := min(dotsGroup[T](), p.Cols-done)
		args.cols = (p.Cols - done) / group * group
		args.b, args.bRow = b.From(done, 0).checked(args.cols, Padded[T](depth))
		args.c, args.cRow = p.C.From(0, done).checked(p.Rows, max(args.cols, dotsGroup[T]()))
		run(u.recording, u.asm.dots[group], args)
	}
}

// multiplyByColumns makes (A B)ᵀ for a transposed A, and turns it back by a product with the identity.
func (u *Unit[T]) multiplyByColumns(p *GEMM[T]) {
	n := skinnyLines * Line[T]()
	if u.identity == nil {
		u.identity = Alloc[T](n * n)
		for i := range n {
			u.identity[i*n+i] = 1
		}
	}
	columns := GEMM[T]{
		Rows: p.Cols, Depth: p.Depth, Form: TransposedA, A: p.B, C: u.spareMatrix(Panel[T]() + Line[T]()),
	}
	back := GEMM[T]{
		Cols: p.Cols, Depth: p.Cols, Form: TransposedA, A: columns.C, B: Matrix[T]{u.identity, n},
		Epilogue: p.Epilogue, High: p.High,
	}
	for row := 0; row < p.Rows; row += Panel[T]() {
		columns.Cols, columns.B = min(Panel[T](), p.Rows-row), p.A.From(0, row)
		u.multiplyByRows(&columns)
		back.Rows, back.C = columns.Cols, p.C.From(row, 0)
		if p.Start.Data != nil {
			back.Start = p.Start.From(row, 0)
		}
		if p.Epilogue >= Unclamped {
			back.Gate = p.Gate.From(row, 0)
		}
		u.multiplyByRows(&back)
	}
}
