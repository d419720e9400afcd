package simd

// Number is an element type that can be combined.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint | ~float32 | ~float64
}

// An Op combines two numbers.
type Op int

// The operations, as Go defines them: integers wrap, and NaN wins Min and Max.
const (
	Sum Op = iota
	Prod
	Min
	Max
)

// The kinds of number.
const (
	floats = iota
	signed
	unsigned
)

func kindOf[T Number]() int {
	var one T = 1
	switch {
	case one/2 != 0:
		return floats
	case -one < 0:
		return signed
	}
	return unsigned
}

// A Combiner applies an [Op] to slices of any length, for one goroutine at a time.
type Combiner struct {
	single, double *table
	args           combineArgs
}

// NewCombiner returns a combiner for one of the [Available] instruction sets.
func NewCombiner(isa ISA) *Combiner {
	return &Combiner{single: tableFor(isa, 4), double: tableFor(isa, 8)}
}

// Combine sets dst[i] and echo[i] to a[i] op b[i]. Any of the slices may be the same.
func Combine[T Number](c *Combiner, op Op, dst, echo, a, b []T) {
	echo = echo[:len(dst)]
	a = a[:len(dst)]
	b = b[:len(dst)]
	asm, done := c.single, 0
	if sizeOf[T]() == 8 {
		asm = c.double
	}
	if asm != nil && sizeOf[T]() >= 4 && len(dst) >= Line[T]() {
		if kernel := asm.combine[kindOf[T]()][op]; kernel != nil {
			done = len(dst) &^ (Line[T]() - 1)
			c.args = combineArgs{address(a), address(b), address(dst), address(echo), done * sizeOf[T]()}
			kernel(&c.args)
		}
	}
	for i := done; i < len(dst); i++ {
		x := Apply(op, a[i], b[i])
		dst[i], echo[i] = x, x
	}
}

// Apply returns a op b.
func Apply[T Number](op Op, a, b T) T {
	switch op {
	case Sum:
		return a + b
	case Prod:
		return a * b
	case Min:
		return min(a, b)
	default:
		return max(a, b)
	}
}
