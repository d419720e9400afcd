package cpu

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

func oneOf[V any](r *rand.Rand, choices ...V) V { return choices[r.IntN(len(choices))] }

func drawExported(r *rand.Rand) kernels.Net {
	net := kernels.Net{
		Widths:     []int{1 + r.IntN(40), 2 * oneOf(r, 3, 8, 70)},
		Activation: oneOf(r, kernels.ReLU, kernels.ClippedReLU, kernels.ClippedReLU),
		Loss:       kernels.MSE,
		Variants:   oneOf(r, 0, 3),
	}
	for range 1 + r.IntN(2) {
		net.Widths = append(net.Widths, oneOf(r, 1, 5, 16, 80))
	}
	if r.IntN(3) > 0 {
		net.EmbeddingBag = &kernels.EmbeddingBag{Bags: 1 + r.IntN(2), Join: oneOf(r, kernels.Joins...)}
	}
	one := oneOf(r, 2.0, 127, 255, 256, 4001)
	net.Quantisers = []kernels.Quantiser{{Weight: one, Bias: oneOf(r, one, one, one, 10), Bits: 16}}
	for range net.Layers() - 1 {
		scale := oneOf(r, 1.0, 6, 64, 100)
		net.Quantisers = append(net.Quantisers, kernels.Quantiser{Weight: scale, Bias: oneOf(r, one*scale, 7), Bits: 8})
	}
	return net
}

func drawWholeWeights(r *rand.Rand, net kernels.Net) []int32 {
	layout := kernels.NewLayout[float64](net)
	weights := make([]int32, layout.Size)
	for l, panels := range layout.Layers {
		limit := oneOf[int32](r, 5, 127, 1<<(net.Quantisers[l].Bits-1)-1)
		for _, p := range panels {
			for i := range p.Rows * p.Used {
				weights[p.Offset+i/p.Used*p.Stride+i%p.Used] = r.Int32N(2*limit+1) - limit
			}
		}
	}
	return weights
}

const longestBag = 32

// drawSamples has some values so large that they are clamped.
func drawSamples(r *rand.Rand, net kernels.Net, rows int) kernels.Samples {
	width := net.Widths[0]
	s := kernels.Samples{
		X:       simd.NewTable(simd.Float64, rows, width),
		XScale:  simd.NewScaling(make([]float64, width), slices.Repeat([]float64{1}, width)),
		Variant: func(row int) int { return row % 3 },
	}
	for i := range rows * width {
		s.X.Set(i/width, i%width, r.NormFloat64()*oneOf(r, 0, 1, 1, 1, 1e9))
	}
	if net.EmbeddingBag != nil {
		s.Sparse = &kernels.Sparse{
			Valued: r.IntN(4) == 0, Longest: longestBag,
			Length: func(row int) int { return row % (longestBag + 1) },
			Expand: func(row int, inputs []int32, values []float64) {
				for k := range inputs {
					inputs[k] = int32((row + k*k) % width)
				}
				for k := range values {
					values[k] = s.X.At(row, k%width)
				}
			},
		}
	}
	return s
}

func TestIntegersAreExactInFloatingPoint(t *testing.T) {
	const rows = 40
	r := rand.New(rand.NewPCG(1, 2))
	singles, doubles := 0, 0
	for range 300 {
		net := drawExported(r)
		weights := NewIntegerWeights(net, drawWholeWeights(r, net), longestBag)
		if weights.single != nil {
			singles++
		} else if weights.double != nil {
			doubles++
		}
		o := kernels.Options{Capacity: rows, Entries: 2 * rows * longestBag, Threads: 1, Forward: true}
		d, err := NewInteger(weights, o)
		if err != nil {
			t.Fatal(err)
		}
		set := sampler.Whole(drawSamples(r, net, rows))
		d.Load(&set.Samples, new(set.InOrder()), rows)
		_, got := d.Forward()
		want := simd.Matrix[float64]{Data: slices.Clone(got.Data), Stride: got.Stride}
		d.eachSample(want)
		if !slices.Equal(got.Data, want.Data) {
			t.Fatalf("%+v with the table %+v differs from its sums in int64", net, net.EmbeddingBag)
		}
	}
	if singles < 30 || doubles < 30 {
		t.Errorf("only %d nets ran in float32, and %d in float64", singles, doubles)
	}
}
