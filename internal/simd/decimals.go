package simd

import (
	"bytes"
	"math"
	"unsafe"
)

// A short decimal is a field of text with a minus sign or none, and then digits with at most one decimal mark
// among them. It and the byte that ends it fit in decimalBytes, so its digits make a whole number that a float64
// holds exactly. One division by a power of ten then rounds it correctly.
const decimalBytes = 16

// A decimalShape is what a field's length and the place of its mark say about it.
type decimalShape struct {
	shuffle  [decimalBytes]byte // which moves the other bytes than the mark to the right of a vector
	divisors [2]float64         // without a minus sign, and with one
}

// decimalShapes are by length, and then by the place of the mark, which is the length if there is none.
var decimalShapes = func() (shapes [decimalBytes][decimalBytes]decimalShape) {
	const zero = 0x80 // in a shuffle
	for length := range decimalBytes {
		for mark := range length + 1 {
			sources := bytes.Repeat([]byte{zero}, decimalBytes)
			for i := range length {
				if i != mark {
					sources = append(sources[1:], byte(i))
				}
			}
			divisor := math.Pow10(max(length-mark-1, 0))
			shapes[length][mark] = decimalShape{[decimalBytes]byte(sources), [2]float64{divisor, -divisor}}
		}
	}
	return shapes
}()

// A long decimal has a mark, and up to 20 digits, whose whole number is below 9.22e18. It is that number, rounded
// to a float64, over a power of ten. With its end it fits in twice decimalBytes.
const longDigits = 20

// tailMasks start, at offset n, a mask of the last n of twice decimalBytes.
var tailMasks = append(make([]byte, 2*decimalBytes), bytes.Repeat([]byte{0xff}, 2*decimalBytes)...)

// longDivisors are by the digits after the mark, and then without a minus sign and with one.
var longDivisors = func() (divisors [longDigits + 1][2]float64) {
	for decimals := range divisors {
		divisors[decimals] = [2]float64{math.Pow10(decimals), -math.Pow10(decimals)}
	}
	return divisors
}()

type decimalsArgs struct {
	text, tails              unsafe.Pointer
	dst, divisors            *float64
	shapes                   *decimalShape
	at, length, room, count  int
	largest                  int64 // of a long decimal's whole numbers
	separator, newline, mark byte
}

// A DecimalScanner reads runs of short and long decimals from delimited text, for one goroutine at a time.
// It is only a short cut: it may stop before any field, and the portable one reads none.
type DecimalScanner struct {
	asm  *table
	args decimalsArgs
}

// NewDecimalScanner returns a scanner of fields that end with a separator or a newline.
// If the mark is one of those two, it reads only whole numbers. Unless it is rough, it stops at a long decimal that
// would be rounded twice, and whose last bit could then be wrong.
func NewDecimalScanner(isa ISA, separator, newline, mark byte, rough bool) *DecimalScanner {
	s := &DecimalScanner{
		asm: tableFor(isa, 8),
		args: decimalsArgs{
			shapes: &decimalShapes[0][0], tails: address(tailMasks), divisors: &longDivisors[0][0], largest: 1<<53 - 1,
			separator: separator, newline: newline, mark: mark,
		},
	}
	if rough {
		s.args.largest = math.MaxInt64
	}
	return s
}

// Scan reads fields into dst from text[at] on, and no further than a newline.
// It returns their number, and the offset after the byte that ended the last.
func (s *DecimalScanner) Scan(dst []float64, text []byte, at int) (n, next int) {
	if s.asm == nil || len(dst) == 0 {
		return 0, at
	}
	args := &s.args
	args.text = address(text)
	args.at = at
	args.length = len(text)
	args.dst = &dst[0]
	args.room = len(dst)
	s.asm.decimals(args)
	return args.count, args.at
}
