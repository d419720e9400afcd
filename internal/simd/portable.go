package simd

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"
)

// This file is the portable twin of the assembly, and the oracle of its tests.

func multiply[T Float](p *GEMM[T]) {
	for i := range p.Rows {
		row := p.C.Row(i, Padded[T](p.Cols))
		if p.Start.Data == nil {
			clear(row)
		} else {
			copy(row, p.Start.Row(i, len(row)))
		}
	}
	switch {
	case p.Depth == 0:
	case sizeOf[T]() == 4:
		gemm(gonum.Implementation{}.Sgemm, p)
	default:
		gemm(gonum.Implementation{}.Dgemm, p)
	}
	for i := range p.Rows {
		row := p.C.Row(i, Padded[T](p.Cols))
		for j, x := range row {
			switch p.Epilogue {
			case Store:
			case Clamp:
				row[j] = min(max(x, 0), p.High)
			case Unclamped:
				gate := p.Gate.Row(i, len(row))[j]
				if inside := 0 < gate && gate < p.High; !inside {
					row[j] = 0
				}
			case Times:
				row[j] *= p.Gate.Row(i, len(row))[j]
			}
		}
	}
}

type gemmFunc[E any] = func(_, _ blas.Transpose, _, _, _ int, _ E, _ []E, _ int, _ []E, _ int, _ E, _ []E, _ int)

// gemm adds A B to C. E and T are the same type.
func gemm[E, T Float](f gemmFunc[E], p *GEMM[T]) {
	forms := [...]blas.Transpose{blas.NoTrans, blas.NoTrans, blas.NoTrans}
	forms[p.Form] = blas.Trans
	f(forms[TransposedA], forms[TransposedB], p.Rows, p.Cols, p.Depth,
		1, As[E](p.A.Data), p.A.Stride, As[E](p.B.Data), p.B.Stride, 1, As[E](p.C.Data), p.C.Stride)
}

func sumLists[T Float](s *ListSum[T]) {
	for i := range s.Rows {
		sum := s.C.Row(i, s.Cols)
		clear(sum[copy(sum, s.Start):])
		for k := s.Starts[i*s.Step]; k < s.Starts[i*s.Step+1]; k++ {
			factor := T(1)
			if s.Values != nil {
				factor = s.Values[k]
			}
			for j := range sum {
				if s.Whole.Data != nil {
					sum[j] += factor * T(s.Whole.Row(int(s.Index[k]), s.Cols)[j])
				} else {
					sum[j] += factor * s.Table.Row(int(s.Index[k]), s.Cols)[j]
				}
			}
		}
		for j := range sum {
			if s.Whole.Data != nil {
				sum[j] *= T(s.Scale)
			}
			if s.Epilogue == Clamp {
				sum[j] = min(max(sum[j], 0), s.High)
			}
		}
	}
}

func onGrid[T Float](x, scale, limit T) T {
	return T(math.RoundToEven(float64(min(max(x, -limit), limit) * scale)))
}

func activate[T Float](curve Curve, x, slope Matrix[T], rows, cols int) {
	for i := range rows {
		values, slopes := x.Row(i, cols), slope.Row(i, cols)
		for j := range values {
			value, derivative := curves[curve](float64(values[j]))
			values[j], slopes[j] = T(value), T(derivative)
		}
	}
}

func softmax[T Float](logits, probabilities Matrix[T], cols int, stats []float64) {
	for i := range len(stats) / 2 {
		in, out := logits.Row(i, cols), probabilities.Row(i, cols)
		largest, sum := in[0], T(0)
		for _, x := range in {
			largest = max(largest, x)
		}
		for j, x := range in {
			out[j] = T(math.Exp(float64(x - largest)))
			sum += out[j]
		}
		for j := range out {
			out[j] /= sum
		}
		stats[2*i], stats[2*i+1] = float64(largest), float64(sum)
	}
}

func compare[T Float](e Error, x, y Matrix[T], rows, cols int, scale float64) (sum float64) {
	for i := range rows {
		out := y.Row(i, Padded[T](cols))
		for j, value := range x.Row(i, cols) {
			loss, slope := errorFormulas[e](float64(value), float64(out[j]))
			sum, out[j] = sum+loss, T(scale*slope)
		}
		clear(out[cols:])
	}
	return sum
}

func sumAt[T Float](parts [][]T, i int) T {
	sum := parts[0][i]
	for _, part := range parts[1:] {
		sum += part[i]
	}
	return sum
}

func reduce[T Float](dst []T, parts [][]T, skip int) (squares float64) {
	for i := range dst {
		dst[i] = sumAt(parts, skip+i)
		squares += float64(dst[i] * dst[i])
	}
	return squares
}

func update[T Float](step *Step, next []T, s State[T], parts [][]T, skip int) {
	limit := T(step.limit())
	shrink := T(1)
	if step.Rule.shrinks() {
		shrink = T(step.Shrink)
	}
	for i, w := range s.W {
		g := T(step.Scale)*sumAt(parts, skip+i) + T(step.Decay)*w
		next[i] = min(max(shrink*w-T(step.Rate)*direction(step, &s, i, g), -limit), limit)
	}
}
