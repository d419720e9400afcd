// Package reduce applies the operations of reductions to arrays whose element type is known only at run time.
package reduce

import (
	"fmt"
	"math"
	"reflect"

	"github.com/convoy/convoy/internal/simd"
)

// An Op combines two elements. The first four are those of package simd, and the first seven those of package spmd.
type Op uint8

// The operations.
const (
	Sum Op = iota
	Prod
	Min
	Max
	And
	Or
	Xor
	Replace // takes the second element
	Keep    // takes the first
	User    // a function of the program's
)

var opNames = [...]string{"Sum", "Prod", "Min", "Max", "And", "Or", "Xor", "Replace", "Keep", "a function"}

func (op Op) String() string { return opNames[op] }

// Checked returns a program's operation. It panics, naming the call, if elements of this kind have no such operation.
func Checked(call string, op int, kind reflect.Kind) Op {
	last := Xor
	switch {
	case kind >= reflect.Complex64:
		last = Prod
	case kind >= reflect.Float32:
		last = Max
	}
	if uint(op) > uint(Xor) {
		panic(fmt.Sprintf("%v: there is no operation %d", call, op))
	}
	if Op(op) > last {
		panic(fmt.Sprintf("%v: %v has no operation %v", call, kind, Op(op)))
	}
	return Op(op)
}

// Combine sets dst[i] and echo[i] to a[i] op b[i], for elements of a kind. Any of the arrays may be the same.
func Combine(c *simd.Combiner, op Op, kind reflect.Kind, dst, echo, a, b []byte) {
	if op > Max {
		combineBits(op, dst, echo, a, b)
		return
	}
	combiners[kind](c, op, dst, echo, a, b)
}

var combiners = [...]func(c *simd.Combiner, op Op, dst, echo, a, b []byte){
	reflect.Int:        combineReal[int],
	reflect.Int8:       combineReal[int8],
	reflect.Int16:      combineReal[int16],
	reflect.Int32:      combineReal[int32],
	reflect.Int64:      combineReal[int64],
	reflect.Uint:       combineReal[uint],
	reflect.Uint8:      combineReal[uint8],
	reflect.Uint16:     combineReal[uint16],
	reflect.Uint32:     combineReal[uint32],
	reflect.Uint64:     combineReal[uint64],
	reflect.Float32:    combineReal[float32],
	reflect.Float64:    combineReal[float64],
	reflect.Complex64:  combineComplex[complex64, float32],
	reflect.Complex128: combineComplex[complex128, float64],
}

func combineReal[T simd.Number](c *simd.Combiner, op Op, dst, echo, a, b []byte) {
	simd.Combine(c, simd.Op(op), simd.As[T](dst), simd.As[T](echo), simd.As[T](a), simd.As[T](b))
}

func combineComplex[T complex64 | complex128, Part simd.Float](c *simd.Combiner, op Op, dst, echo, a, b []byte) {
	if op == Sum {
		combineReal[Part](c, op, dst, echo, a, b)
		return
	}
	CombineFunc(func(x, y T) T { return x * y }, dst, echo, a, b)
}

// CombineFunc is [Combine] for an operation that is a function.
func CombineFunc[T any](op func(x, y T) T, dst, echo, a, b []byte) {
	results := simd.As[T](dst)
	echoes := simd.As[T](echo)[:len(results)]
	left := simd.As[T](a)[:len(results)]
	right := simd.As[T](b)[:len(results)]
	for i := range results {
		results[i] = op(left[i], right[i])
		echoes[i] = results[i]
	}
}

// combineBits takes no account of where elements end, since each bit is combined by itself.
func combineBits(op Op, dst, echo, a, b []byte) {
	whole := len(dst) &^ 7
	combineWords[uint64](op, dst[:whole], echo, a, b)
	combineWords[uint8](op, dst[whole:], echo[whole:], a[whole:], b[whole:])
}

func combineWords[T uint8 | uint64](op Op, dst, echo, a, b []byte) {
	results := simd.As[T](dst)
	echoes := simd.As[T](echo)[:len(results)]
	left := simd.As[T](a)[:len(results)]
	right := simd.As[T](b)[:len(results)]
	for i := range results {
		bits := Bits(op, left[i], right[i])
		results[i], echoes[i] = bits, bits
	}
}

// Bits returns a op b, for And, Or or Xor.
func Bits[T uint8 | uint32 | uint64](op Op, a, b T) T {
	switch op {
	case And:
		return a & b
	case Or:
		return a | b
	}
	return a ^ b
}

// Identity returns the element that op leaves any other unchanged by.
func Identity[T any](op Op) T {
	var identity T
	value := reflect.ValueOf(&identity).Elem()
	bits := value.Type().Bits()
	switch {
	case value.CanInt():
		value.SetInt(identityOf[int64](op, -1<<(bits-1), 1<<(bits-1)-1, -1))
	case value.CanUint():
		value.SetUint(identityOf[uint64](op, 0, 1<<bits-1, 1<<bits-1))
	case value.CanFloat():
		value.SetFloat(identityOf(op, math.Inf(-1), math.Inf(1), 0))
	case op == Prod:
		value.SetComplex(1)
	}
	return identity
}

func identityOf[T int64 | uint64 | float64](op Op, lowest, highest, allBits T) T {
	switch op {
	case Prod:
		return 1
	case Min:
		return highest
	case Max:
		return lowest
	case And:
		return allBits
	}
	return 0
}
