package simd

import (
	"math/bits"
	"unsafe"
)

// A ListSum describes C[i] = Epilogue(Start + Σ Values[k] Table[Index[k]]), for k from Starts[i*Step] up to the start
// after it.
type ListSum[T Float] struct {
	Rows, Cols    int // Cols is whole lines
	Starts, Index []int32
	Step          int
	Ahead         int // if not 0, each entry prefetches the row of the one this far on, where Index has the capacity
	Values        []T // nil: ones

	Table, C Matrix[T]     // the caller sees to it that Index names only rows of Table
	Whole    Matrix[int16] // in place of Table, and then the sums are multiplied by Scale
	Scale    float64
	Short    bool     // the rows of Whole in any list add up to numbers that fit int16
	Start    []T      // nil: zeros
	Epilogue Epilogue // Store or Clamp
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
	args := &u.list
	size := sizeOf[T]()
	table := address(s.Table.Data)
	stride := s.Table.Stride
	plain, weighted := &u.asm.listed, &u.asm.weighted
	if s.Whole.Data != nil {
		size = 2
		table = address(s.Whole.Data)
		stride = s.Whole.Stride
		plain = &u.asm.listedWhole
		weighted = &u.asm.weightedWhole
	}
	kernels := plain
	if s.Short {
		kernels = &u.asm.listedShort
	}
	args.startRow = 0
	args.gate = nil
	args.gateRow = 0
	args.ahead = nil
	if s.Ahead > 0 && int(s.Starts[(s.Rows-1)*s.Step+1])+s.Ahead <= cap(s.Index) {
		args.ahead = address(s.Index[s.Ahead:cap(s.Index)])
	}
	end := s.Starts[(s.Rows-1)*s.Step+1]
	if s.Values != nil {
		args.values, kernels = address(s.Values[:end]), weighted
	}
	args.starts = &s.Starts[0]
	args.startsStep = 4 * s.Step
	args.index = address(s.Index)
	args.rows = s.Rows
	args.unit = stride * size
	args.finish = s.Epilogue
	args.start = address(u.zeros)
	args.scale = s.Scale
	*(*T)(unsafe.Pointer(&args.high)) = s.High
	for column, most := 0, 8*u.asm.lanes; column < s.Cols; column += most {
		cols := min(most, s.Cols-column)
		args.table = unsafe.Add(table, column*size)
		if s.Start != nil {
			args.start = address(s.Start[column:][:cols])
		}
		args.c, args.cRow = s.C.From(0, column).checked(s.Rows, cols)
		kernels[cols>>bits.TrailingZeros(uint(u.asm.lanes))](args)
	}
}

// QuantiseWhole is [Unit.Quantise] for the whole numbers that are dst times the scale. The caller will use ahead next.
func (u *Unit[T]) QuantiseWhole(dst []int16, a, b, ahead []T, scale, limit float64) {
	a, b = a[:len(dst)], b[:len(dst)]
	if u.asm == nil {
		for i := range dst {
			dst[i] = int16(onGrid(a[i]+b[i], T(scale), T(limit)))
		}
		return
	}
	u.asm.quantiseWhole(u.setMap(address(dst), a, b, ahead, scale, limit))
}

func (u *Unit[T]) setMap(dst unsafe.Pointer, a, b, c []T, scale, limit float64) *mapArgs {
	args := &u.mapping
	args.a = address(a)
	args.b = address(b)
	args.c = address(c)
	args.dst = dst
	args.bytes = len(a) * sizeOf[T]()
	args.scale = scale
	args.limit = limit
	return args
}

// Quantise sets dst to a + b, kept within ±limit and rounded to a multiple of 1/scale.
func (u *Unit[T]) Quantise(dst, a, b []T, scale, limit float64) {
	a, b = a[:len(dst)], b[:len(dst)]
	if u.asm == nil {
		for i := range dst {
			dst[i] = onGrid(a[i]+b[i], T(scale), T(limit)) * (1 / T(scale))
		}
		return
	}
	u.asm.quantise(u.setMap(address(dst), a, b, nil, scale, limit))
}

// Prefetch starts to bring weights and their moments into the cache.
func (u *Unit[T]) Prefetch(run Run[T]) {
	if u.asm != nil {
		u.asm.prefetch(u.setMap(nil, run.W(), run.M(), run.V(), 0, 0))
	}
}

// Gate sets dst to scale·a·b where 0 < gate < high, and to 0 elsewhere. It takes any length.
func (u *Unit[T]) Gate(dst, a, b, gate []T, scale, high T) {
	a = a[:len(dst)]
	b = b[:len(dst)]
	gate = gate[:len(dst)]
	done := 0
	if u.asm != nil && len(dst) >= Line[T]() {
		done = len(dst) &^ (Line[T]() - 1)
		u.asm.gate(u.setMap(address(dst), a[:done], b, gate, float64(scale), float64(high)))
	}
	for i := done; i < len(dst); i++ {
		if 0 < gate[i] && gate[i] < high {
			dst[i] = scale * a[i] * b[i]
		} else {
			dst[i] = 0
		}
	}
}
