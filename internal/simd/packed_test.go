package simd

import (
	"fmt"
	"math"
	"testing"
)

func TestMultiplyPacked(t *testing.T) { eachVariant(t, testMultiplyPacked, testMultiplyPacked) }

func testMultiplyPacked[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	size := func() int { return 1 + r.IntN([]int{3, 14, 70, 300}[r.IntN(4)]) }
	for range 150 {
		p := GEMM[T]{
			Rows: size(), Depth: size(), Cols: size(),
			Epilogue: Epilogue(r.IntN(2)), High: []T{1, T(math.Inf(1))}[r.IntN(2)],
		}
		cols := Padded[T](p.Cols)
		weights := zeroPadded[T](r, 1+p.Depth, p.Cols)
		p.A = randomMatrix[T](r, p.Rows, Padded[T](p.Depth), []float64{0, 0.1, 0.5, 1}[r.IntN(4)])
		p.B = weights.From(1, 0)
		p.Start = Matrix[T]{Data: weights.Data}
		p.C = randomMatrix[T](r, p.Rows, cols, 1)
		got := clone(p.C)
		multiply(&p)

		packed := u.Pack(p.Depth, p.Cols, func(dst []T, i int) { copy(dst, weights.Row(i, p.Cols)) })
		u.MultiplyPacked(got, p.A, packed, p.Rows, p.Epilogue, p.High)
		what := fmt.Sprintf("%dx%dx%d", p.Rows, p.Depth, p.Cols)
		near(t, what, got.Data, p.C.Data, 8*float64(p.Depth))

		row, alone := r.IntN(p.Rows), randomMatrix[T](r, 1, cols, 1)
		u.MultiplyPacked(alone, p.A.From(row, 0), packed, 1, p.Epilogue, p.High)
		near(t, what+", one row alone", alone.Row(0, cols), got.Row(row, cols), 0)
	}
}
