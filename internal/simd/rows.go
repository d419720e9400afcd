package simd

// A Curve is an activation that needs an exponential.
type Curve int

// The curves. GELU is the exact one, x Φ(x).
const (
	Sigmoid Curve = iota
	Tanh
	GELU
)

func (u *Unit[T]) setRows(x, y Matrix[T], rows, cols int) *rowsArgs {
	args := &u.rows
	args.x, args.xRow = x.checked(rows, cols)
	args.y, args.yRow = y.checked(rows, cols)
	args.rows, args.bytes, args.stats = rows, cols*sizeOf[T](), &u.stats[0]
	return args
}

// Activate writes the curve's value and slope for each element of from, which may be x.
func (u *Unit[T]) Activate(curve Curve, x, from, slope Matrix[T], rows, cols int) {
	if u.asm == nil {
		activate(curve, x, from, slope, rows, cols)
		return
	}
	args := u.setRows(x, slope, rows, cols)
	args.from, args.fromRow = from.checked(rows, cols)
	run(u.recording, u.asm.curve[curve], args)
}

// MaxSoftmaxRows is the number of rows that Softmax takes at once.
const MaxSoftmaxRows = blockRows

// Softmax writes the probabilities of each row of logits, whose padding is -Inf.
// It returns two numbers a row, valid until the unit's next use: the largest
// logit, and the sum of exp(logit - largest).
func (u *Unit[T]) Softmax(logits, probabilities Matrix[T], rows, cols int) []float64 {
	stats := u.stats[:2*rows]
	if u.asm == nil {
		softmax(logits, probabilities, cols, stats)
	} else {
		u.asm.softmax(u.setRows(logits, probabilities, rows, cols))
	}
	return stats
}

// Residual sets y = scale*(x-y), and returns the sum of (x-y)².
func (u *Unit[T]) Residual(x, y Matrix[T], rows, cols int, scale float64) float64 {
	if u.asm == nil {
		return residual(x, y, rows, cols, T(scale))
	}
	u.setRows(x, y, rows, cols).scale = scale
	u.asm.residual(&u.rows)
	return u.stats[0]
}

// Transpose writes the transpose of src, which has any number of rows, to dst,
// whose rows it pads with zeros.
func (u *Unit[T]) Transpose(dst, src Matrix[T], rows, cols int) {
	if u.asm == nil {
		transpose(dst, src, rows, cols)
		return
	}
	args, lanes := &u.rows, u.asm.lanes
	args.bytes = cols * sizeOf[T]()
	for row := 0; row < Padded[T](rows); row += lanes {
		if row < rows {
			args.rows = min(lanes, rows-row)
			args.x, args.xRow = src.From(row, 0).checked(args.rows, cols)
		} else {
			args.rows = 1
			args.x, args.xRow = Matrix[T]{Data: u.zeros}.checked(1, cols)
		}
		args.y, args.yRow = dst.From(0, row).checked(cols, lanes)
		run(u.recording, u.asm.transpose, args)
	}
}
