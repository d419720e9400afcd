// Package simd holds the CPU's arithmetic: matrix products, activations, losses
// and optimiser updates, as generated assembly with a portable twin in Go.
//
// Every kernel works on whole cache lines. Unless it says otherwise, a width is
// a multiple of [Line], and the caller pads rows to that width.
package simd

//go:generate go run -C gen .

import (
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"unsafe"
)

// Float is an element type of the kernels.
type Float interface{ float32 | float64 }

// Finite reports whether x is neither infinite nor NaN.
func Finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// LineBytes is the size of a cache line, and of the widest vector.
const LineBytes = 64

func sizeOf[T any]() int {
	var element T
	return int(unsafe.Sizeof(element))
}

// Line returns the number of elements in a cache line.
func Line[T any]() int { return LineBytes / sizeOf[T]() }

// Padded rounds n elements up to whole cache lines.
func Padded[T any](n int) int { return (n + Line[T]() - 1) &^ (Line[T]() - 1) }

// An ISA names an instruction set.
type ISA string

// The instruction sets.
const (
	AVX512   ISA = "avx512"
	AVX2     ISA = "avx2"
	Portable ISA = "portable"
)

// Chosen returns the instruction set named by CONVOY_ISA, or else the fastest available.
var Chosen = sync.OnceValues(func() (ISA, error) {
	available := Available()
	isa := ISA(os.Getenv("CONVOY_ISA"))
	switch {
	case isa == "":
		return available[0], nil
	case slices.Contains(available, isa):
		return isa, nil
	}
	return Portable, fmt.Errorf("CONVOY_ISA is %q, but this machine has only %v", isa, available)
})

// InUse is [Chosen] for code inside a job, which a bad choice has ended at its start.
func InUse() ISA {
	isa, _ := Chosen()
	return isa
}

// A Matrix is row-major: element (i, j) is Data[i*Stride+j].
type Matrix[T any] struct {
	Data   []T
	Stride int
}

// From returns the part of m that starts at element (i, j).
func (m Matrix[T]) From(i, j int) Matrix[T] { return Matrix[T]{m.Data[i*m.Stride+j:], m.Stride} }

// Row returns the first n elements of row i.
func (m Matrix[T]) Row(i, n int) []T { return m.Data[i*m.Stride:][:n] }

// checked returns m's address and stride in bytes. It panics if m is too small.
func (m Matrix[T]) checked(rows, cols int) (unsafe.Pointer, int) {
	_ = m.Data[(rows-1)*m.Stride+cols-1]
	return address(m.Data), m.Stride * sizeOf[T]()
}

func address[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// A Unit runs the kernels of one instruction set, for one goroutine at a time.
// Its methods allocate nothing after their first calls.
type Unit[T Float] struct {
	asm     *table // nil for the portable kernels
	product productArgs
	list    listArgs
	mapping mapArgs
	rows    rowsArgs
	drop    dropArgs
	update  updateArgs
	gather  gatherArgs
	coast   coastArgs
	series  []T
	masks   [blockRows]uint64
	stats   [2 * blockRows]float64
	zeros   []T
	ahead   [1][]T
	// These are made when first needed.
	spare, identity []T

	recording *ReplayCache
}

// NewUnit returns a unit for one of the [Available] instruction sets.
func NewUnit[T Float](isa ISA) *Unit[T] {
	return &Unit[T]{asm: tableFor(isa, sizeOf[T]()), zeros: Alloc[T](Panel[T]())}
}

// Panel returns the width of the widest product that runs in one sweep.
func Panel[T Float]() int { return 8 * Line[T]() }
