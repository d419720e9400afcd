package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/convoy/convoy/internal/simd"
)

// A ProductTiming is the speed of one dense matrix product on one core.
type ProductTiming struct {
	Shape     string   `json:"shape"` // rows x depth x columns
	Precision string   `json:"precision"`
	ISA       simd.ISA `json:"isa"`
	GFLOPS    float64  `json:"gflops"`
	// Error is the largest difference from the portable kernel's result.
	Error float64 `json:"error"`
}

type productShape struct{ rows, depth, columns int }

var productShapes = []productShape{
	{rows: 1, depth: 64, columns: 64},
	{rows: 256, depth: 64, columns: 64},
	{rows: 128, depth: 784, columns: 256},
	{rows: 100, depth: 333, columns: 77},
	{rows: 1024, depth: 1024, columns: 1024},
}

// Kernels times products of the reference workloads' shapes, with every instruction set that the machine has.
func Kernels(each time.Duration, report func(ProductTiming)) {
	for _, shape := range productShapes {
		timeProduct[float32](shape, "f32", each, report)
		timeProduct[float64](shape, "f64", each, report)
	}
}

func timeProduct[T simd.Float](shape productShape, precision string, each time.Duration, report func(ProductTiming)) {
	rows, depth := shape.rows, shape.depth
	columns := simd.Padded[T](shape.columns)
	random := rand.New(rand.NewPCG(1, 2))
	matrix := func(rows, stride int) simd.Matrix[T] {
		m := simd.Matrix[T]{Data: simd.Alloc[T](rows * stride), Stride: stride}
		for i := range m.Data {
			m.Data[i] = T(random.Float64() - 0.5)
		}
		return m
	}
	a := matrix(rows, simd.Padded[T](depth)|simd.Line[T]())
	c := matrix(rows, columns|simd.Line[T]())
	var products []simd.GEMM[T]
	for column := 0; column < columns; column += simd.Panel[T]() {
		width := min(simd.Panel[T](), columns-column)
		products = append(products, simd.GEMM[T]{
			Rows: rows, Cols: width, Depth: depth,
			A: a, B: matrix(depth, width), C: c.From(0, column),
		})
	}
	multiply := func(unit *simd.Unit[T]) {
		for i := range products {
			unit.Multiply(&products[i])
		}
	}
	multiply(simd.NewUnit[T](simd.Portable))
	want := slices.Clone(c.Data)
	for _, isa := range simd.Available() {
		unit := simd.NewUnit[T](isa)
		calls := 0
		start := time.Now()
		for calls == 0 || time.Since(start) < each {
			more := calls/4 + 1 // so that the clock is seldom read
			for range more {
				multiply(unit)
			}
			calls += more
		}
		t := ProductTiming{Shape: fmt.Sprintf("%dx%dx%d", rows, depth, shape.columns), Precision: precision, ISA: isa}
		t.GFLOPS = 2 * float64(calls) * float64(rows*depth*shape.columns) / float64(time.Since(start))
		for i, x := range c.Data {
			t.Error = max(t.Error, math.Abs(float64(x-want[i])))
		}
		report(t)
	}
}
