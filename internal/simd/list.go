package simd

import (
	"math/bits"
	"unsafe"
)

// A ListSum describes C[i] = Finish(Start + Σ Values[k] Table[Index[k]]), for k from Starts[i*Step] up to the start after it.
type ListSum[T Float] struct {
	Rows, Cols    int // Cols is whole lines
	Starts, Index []int32
	Step          int
	Values        []T // nil: ones

	Table, C Matrix[T] // the caller sees to it that Index names only rows of Table
	Start    []T       // nil: zeros
	Finish   Finish    // Store or Clamp
	High     T
}

// SumLists computes the sums, each in the order of its list.
func (u *Unit[T]) SumLists(s *ListSum[T]) {
	if s.Rows == 0 {
		return
	} else if u.asm == nil {
		sumLists(s)
		return
	}
	args, size, kernels := &u.list, sizeOf[T](), &u.asm.listed
	if end := s.Starts[(s.Rows-1)*s.Step+1]; s.Values != nil {
		args.values, kernels = address(s.Values[:end]), &u.asm.weighted
	}
	args.starts, args.startsStep, args.index, args.rows = &s.Starts[0], 4*s.Step, address(s.Index), s.Rows
	args.unit, args.finish, args.start = s.Table.Stride*size, s.Finish, address(u.zeros)
	*(*T)(unsafe.Pointer(&args.high)) = s.High
	for column, most := 0, 8*u.asm.lanes; column < s.Cols; column += most {
		cols := min(most, s.Cols-column)
		if args.table = address(s.Table.Data[column:]); s.Start != nil {
			args.start = address(s.Start[column:][:cols])
		}
		args.c, args.cRow = s.C.From(0, column).checked(s.Rows, cols)
		kernels[cols>>bits.TrailingZeros(uint(u.asm.lanes))](args)
	}
}

// Quantise sets dst to a + b, kept within ±limit and rounded to a multiple of 1/scale. The caller will use ahead next.
func (u *Unit[T]) Quantise(dst, a, b, ahead []T, scale, limit float64) {
	if a, b = a[:len(dst)], b[:len(dst)]; u.asm == nil {
		quantise(dst, a, b, T(scale), T(1/scale), T(limit))
		return
	}
	u.mapping = mapArgs{address(a), address(b), address(ahead), address(dst), len(dst) * sizeOf[T](), scale, 1 / scale, limit}
	u.asm.quantise(&u.mapping)
}

// Gate sets dst to scale·a·b where 0 < gate < high, and to 0 elsewhere. It takes any length.
func (u *Unit[T]) Gate(dst, a, b, gate []T, scale, high T) {
	a, b, gate = a[:len(dst)], b[:len(dst)], gate[:len(dst)]
	done := 0
	if u.asm != nil && len(dst) >= Line[T]() {
		done = len(dst) &^ (Line[T]() - 1)
		u.mapping = mapArgs{address(a), address(b), address(gate), address(dst), done * sizeOf[T](), float64(scale), 0, float64(high)}
		u.asm.gate(&u.mapping)
	}
	for i := done; i < len(dst); i++ {
		if 0 < gate[i] && gate[i] < high {
			dst[i] = scale * a[i] * b[i]
		} else {
			dst[i] = 0
		}
	}
}
