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

type decimalsArgs struct {
	text                     unsafe.Pointer
	dst                      *float64
	shapes                   *decimalShape
	at, last, room, count    int // last is the furthest offset at which a vector can be loaded
	separator, newline, mark byte
}

// A DecimalScanner reads runs of short decimals from delimited text, for one goroutine at a time.
// It is only a short cut: it may stop before any field, and the portable one reads none.
type DecimalScanner struct {
	asm  *table
	args decimalsArgs
}

// NewDecimalScanner returns a scanner of fields that end with a separator or a newline.
// If the mark is one of those two, it reads only whole numbers.
func NewDecimalScanner(isa ISA, separator, newline, mark byte) *DecimalScanner {
	return &DecimalScanner{
		asm:  tableFor(isa, 8),
		args: decimalsArgs{shapes: &decimalShapes[0][0], separator: separator, newline: newline, mark: mark},
	}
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
	args.last = len(text) - decimalBytes
	args.dst = &dst[0]
	args.room = len(dst)
	s.asm.decimals(args)
	return args.count, args.at
}
