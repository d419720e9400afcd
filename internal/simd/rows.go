package simd

import "math"

// A Curve is an activation that needs an exponential.
type Curve int

// The curves. GELU is the exact one, x Φ(x).
const (
	Sigmoid Curve = iota
	Tanh
	GELU
	SiLU
	curveCount
)

func (u *Unit[T]) setRows(x, y Matrix[T], rows, cols int) *rowsArgs {
	args := &u.rows
	args.x, args.xRow = x.checked(rows, cols)
	args.y, args.yRow = y.checked(rows, cols)
	args.rows = rows
	args.bytes = cols * sizeOf[T]()
	args.stats = &u.stats[0]
	return args
}

// Activate replaces each element of x by the curve's value, and writes its slope.
func (u *Unit[T]) Activate(curve Curve, x, slope Matrix[T], rows, cols int) {
	if u.asm == nil {
		activate(curve, x, slope, rows, cols)
		return
	}
	run(u.recording, u.asm.curve[curve], u.setRows(x, slope, rows, cols))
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

// SoftmaxOfFirst is [Unit.Softmax] for logits of which only the first are used. It overwrites the others.
func (u *Unit[T]) SoftmaxOfFirst(used int, logits, probabilities Matrix[T], rows, cols int) []float64 {
	never := T(math.Inf(-1))
	for i := range rows {
		padding := logits.Row(i, cols)[used:]
		for j := range padding {
			padding[j] = never
		}
	}
	return u.Softmax(logits, probabilities, rows, cols)
}

// An Error is a loss of one output x for its target y.
type Error int

// The errors.
const (
	Squared        Error = iota // (x - y)²
	SigmoidSquared              // (sigmoid(x) - y)²
	Logistic                    // the cross-entropy of sigmoid(x)
	Huber                       // (x - y)²/2 up to a difference of 1, and linear beyond
	errorCount
)

// Compare returns the sum of the errors in some columns. It replaces y by scale times their slopes, padded with zeros.
func (u *Unit[T]) Compare(e Error, x, y Matrix[T], rows, cols int, scale float64) (sum float64) {
	if u.asm == nil {
		return compare(e, x, y, rows, cols, scale)
	}
	const mostTerms = 1 << 14 // that are summed in T
	for row, block := 0, max(mostTerms/Padded[T](cols), 1); row < rows; row += block {
		args := u.setRows(x.From(row, 0), y.From(row, 0), min(block, rows-row), Padded[T](cols))
		args.scale = scale
		args.used = cols * sizeOf[T]()
		args.masks = address(onesThenZeros[LineBytes:])
		u.asm.loss[e](args)
		sum += u.stats[0]
	}
	return sum
}

// transposePadded is Transpose for columns that are whole lines. It pads the rows of dst with zeros.
func (u *Unit[T]) transposePadded(dst, src Matrix[T], rows, cols int) {
	args := &u.rows
	args.rows, args.bytes = rows, cols*sizeOf[T]()
	args.x, args.xRow = src.checked(rows, cols)
	args.y, args.yRow = dst.checked(cols, Padded[T](rows))
	run(u.recording, u.asm.transpose, args)
}

// Transpose writes that of src to dst. Neither needs padding.
func (u *Unit[T]) Transpose(dst, src Matrix[T], rows, cols int) {
	wholeRows, wholeCols := rows&^(Line[T]()-1), cols&^(Line[T]()-1)
	if u.asm == nil || wholeRows == 0 {
		wholeCols = 0
	} else if wholeCols > 0 {
		u.transposePadded(dst, src, wholeRows, wholeCols)
	}
	for i := range rows {
		first, row := wholeCols, src.Row(i, cols)
		if i >= wholeRows {
			first = 0
		}
		for j := first; j < cols; j++ {
			dst.Data[j*dst.Stride+i] = row[j]
		}
	}
}
