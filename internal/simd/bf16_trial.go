package simd

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"sync"
)

// twinsWanted is the switch by which tests run all of bf16 on any CPU, slowly.
func twinsWanted() bool { return os.Getenv("CONVOY_BF16") == string(Portable) }

// BF16InUse returns the instruction set for [NewBF16Unit].
func BF16InUse() ISA {
	if HasBF16() && InUse() == AVX512 && !twinsWanted() {
		return AVX512
	}
	return Portable
}

// CheckBF16 returns why this process should not compute in bf16, or nil.
var CheckBF16 = sync.OnceValue(func() error {
	switch {
	case twinsWanted():
		return nil
	case BF16InUse() == Portable:
		return errors.New("the instruction set in use lacks AVX-512 BF16")
	case !madeByAMD(): // Intel's cores issue VDPBF16PS at half the rate of an FMA, or less
		return errors.New("AVX-512 BF16 is faster than float32 only on AMD's processors")
	}
	return tryBF16(NewBF16Unit(AVX512))
})

// tryBF16 compares a unit with the twin on products of each form and width, with and without zeros to skip.
func tryBF16(u *BF16Unit) error {
	const rows, depth, stride = 17, 67, 128
	random := rand.New(rand.NewPCG(1, 2))
	exact, sparse := Matrix[float32]{Alloc[float32](stride * (stride + 1)), stride}, Alloc[float32](stride*stride)
	for i := range sparse {
		exact.Data[i] = 2*random.Float32() - 1
		if random.IntN(8) == 0 {
			sparse[i] = exact.Data[i]
		}
	}
	units := [2]*BF16Unit{u, NewBF16Unit(Portable)}
	var a, b [2]Matrix[BF16]
	var c [2]Matrix[float32]
	for i, unit := range units {
		a[i] = Matrix[BF16]{Alloc[BF16](len(exact.Data)), stride}
		b[i] = Matrix[BF16]{Alloc[BF16](len(exact.Data)), stride}
		c[i] = Matrix[float32]{Alloc[float32](rows * stride), stride}
		unit.Round(a[i], Matrix[float32]{sparse, stride}, stride, stride)
		unit.Round(b[i], exact, stride, stride)
	}
	for cols := Line[float32](); cols <= stride; cols += Line[float32]() {
		for _, form := range []Form{AsWritten, TransposedA, TransposedB} {
			for _, skips := range []bool{false, true} {
				for i, unit := range units {
					p := GEMM[float32]{Rows: rows, Cols: cols, Depth: depth, Form: form, B: exact, C: c[i]}
					p.Sparse = skips
					if skips {
						unit.Multiply(&p, a[i], Matrix[BF16]{})
					} else {
						unit.Multiply(&p, b[i], b[i])
					}
				}
				if err := expectAlike(c[0].Data, c[1].Data); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// expectAlike allows for another order of summing, but not for another rounding of a factor.
func expectAlike(got, want []float32) error {
	const tolerance = 1e-4
	for i := range want {
		if near := math.Abs(float64(got[i]-want[i])) <= tolerance; !near {
			return fmt.Errorf("the kernels for bf16 failed their trial, with %v in place of %v", got[i], want[i])
		}
	}
	return nil
}
