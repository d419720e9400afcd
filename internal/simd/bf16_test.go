package simd

import (
	"math"
	"math/rand/v2"
	"runtime"
	"testing"

	"pgregory.net/rapid"
)

func eachBF16Unit(t *testing.T, test func(t *testing.T, u *BF16Unit)) {
	t.Run("twin", func(t *testing.T) { test(t, NewBF16Unit(Portable)) })
	if HasBF16() {
		t.Run("assembly", func(t *testing.T) { test(t, NewBF16Unit(AVX512)) })
	}
}

func TestRoundingToBF16(t *testing.T) {
	cases := map[uint32]BF16{
		0x3f808000: 0x3f80, 0x3f818000: 0x3f82, 0x3f808001: 0x3f81, 0xbf807fff: 0xbf80, 0x7f7fffff: 0x7f80,
		0xff800000: 0xff80, 0x7fc00000: 0x7fc0, 0x007fffff: 0, 0x80400000: 0x8000, 0x00800000: 0x0080,
	}
	eachBF16Unit(t, func(t *testing.T, u *BF16Unit) {
		for bits, want := range cases {
			for at := range 48 {
				src, dst := make([]float32, 48), make([]BF16, 49)
				src[at], dst[48] = math.Float32frombits(bits), 1
				u.Round(Matrix[BF16]{Data: dst}, Matrix[float32]{Data: src}, 1, 48)
				if dst[at] != want || dst[48] != 1 {
					t.Fatalf("%#x at %d gives %#x", bits, at, dst)
				}
			}
		}
	})
}

// drawFactor returns a random matrix whose padding is zero, and the same in bf16.
func drawFactor(random *rand.Rand, rows, cols int, density float64) (Matrix[float32], Matrix[BF16]) {
	stride := Padded[float32](cols)
	exact := Matrix[float32]{make([]float32, rows*stride), stride}
	rounded := Matrix[BF16]{make([]BF16, rows*stride+Line[BF16]()), stride}
	for i := range exact.Data {
		if i%stride < cols && random.Float64() < density {
			exact.Data[i] = 2*random.Float32() - 1
			rounded.Data[i] = ToBF16(exact.Data[i])
		}
	}
	return exact, rounded
}

func widened(m Matrix[BF16]) Matrix[float32] {
	wide := Matrix[float32]{make([]float32, len(m.Data)), m.Stride}
	for i, x := range m.Data {
		wide.Data[i] = x.Float32()
	}
	return wide
}

func TestBF16ProductsAreThoseOfRoundedFactors(t *testing.T) {
	size := rapid.OneOf(rapid.IntRange(1, 40), rapid.IntRange(120, 135), rapid.IntRange(250, 270))
	eachBF16Unit(t, func(t *testing.T, u *BF16Unit) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer RestoreMode(FlushDenormals()) // as in training, where a pair must not be taken for a denormal number
		rapid.Check(t, func(t *rapid.T) {
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			p := GEMM[float32]{
				Rows: size.Draw(t, "rows"), Cols: 1 + random.IntN(Panel[float32]()), Depth: size.Draw(t, "depth"),
				Form: Form(random.IntN(3)), Epilogue: Epilogue(random.IntN(4)), High: 0.5, Sparse: random.IntN(2) == 0,
			}
			density := rapid.SampledFrom([]float64{1, 0.3, 0.05}).Draw(t, "density")
			_, a := drawFactor(random, p.Rows, p.Depth, density)
			exact, b := drawFactor(random, p.Depth, p.Cols, 1)
			switch p.Form {
			case TransposedA:
				_, a = drawFactor(random, p.Depth, p.Rows, density)
			case TransposedB:
				exact, b = drawFactor(random, p.Cols, p.Depth, 1)
			case AsWritten:
			}
			p.Gate, _ = drawFactor(random, p.Rows, p.Cols, 1)
			p.Start, _ = drawFactor(random, p.Rows, p.Cols, 1)
			p.Start.Stride *= random.IntN(2)

			want := p
			want.A, want.B = widened(a), widened(b)
			want.C, _ = drawFactor(random, p.Rows, p.Cols, 1)
			multiply(&want)
			p.B = exact
			for _, ready := range []Matrix[BF16]{b, {}} {
				p.C, _ = drawFactor(random, p.Rows, Padded[float32](p.Cols), 1)
				u.Multiply(&p, a, ready)
				if err := expectAlike(p.C.Data, want.C.Data); err != nil {
					t.Fatal(err)
				}
			}
		})
	})
}

func TestTheTrialOfBF16(t *testing.T) {
	eachBF16Unit(t, func(t *testing.T, u *BF16Unit) {
		if err := tryBF16(u); err != nil {
			t.Error(err)
		}
	})
	broken := NewBF16Unit(Portable)
	broken.twin.b.Stride-- // its rows then overlap
	if tryBF16(broken) == nil {
		t.Error("a broken unit passed")
	}
}
