package simd

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestDropAndScaleMatchTheirTwins(t *testing.T) {
	t.Run("float32", rapid.MakeCheck(dropAndScale[float32]))
	t.Run("float64", rapid.MakeCheck(dropAndScale[float64]))
}

func dropAndScale[T Float](t *rapid.T) {
	keys := rapid.SliceOfN(rapid.Uint32(), 1, 5).Draw(t, "keys")
	cols := Line[T]() * rapid.IntRange(1, 9).Draw(t, "lines")
	mask := Mask{First: rapid.Uint32().Draw(t, "first"), Threshold: rapid.Int32().Draw(t, "threshold"), Scale: 1.3}
	result := func(isa ISA) []T {
		x := Matrix[T]{Data: Alloc[T](len(keys) * 2 * cols), Stride: 2 * cols}
		for i := range x.Data {
			x.Data[i] = T(i - 7)
		}
		u := NewUnit[T](isa)
		u.Drop(x, cols, keys, mask)
		u.Scale(x, len(keys), cols, 0.7)
		return x.Data
	}
	for _, isa := range Available() {
		if !slices.Equal(result(isa), result(Portable)) {
			t.Fatalf("%s differs", isa)
		}
	}
}
