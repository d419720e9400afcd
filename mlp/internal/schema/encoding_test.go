package schema

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
)

// inputsOf returns what the first layer gets for a value of each column.
func inputsOf(t rapid.TB, s *Schema, values ...float64) []float64 {
	records := simd.NewTable(simd.Float64, 1, s.RecordWidth())
	rest := simd.As[float64](records.Bytes)
	for i, x := range values {
		rest = s.Inputs[i].Put(rest, x)
	}
	samples, inputs := s.RecordSamples()(records), simd.Alloc[float64](simd.Padded[float64](s.InputWidth()))
	if samples.Sparse == nil {
		dst := simd.Matrix[float64]{Data: inputs, Stride: len(inputs)}
		simd.NewUnit[float64](simd.InUse()).Gather(dst, &records, samples.XScale, []int{0})
		return inputs[:s.InputWidth()]
	}
	n := samples.Sparse.Length(0)
	if n > samples.Sparse.Longest {
		t.Fatalf("a bag has %d entries, and the longest %d", n, samples.Sparse.Longest)
	}
	index, factors := make([]int32, n), make([]float64, n)
	samples.Sparse.Expand(0, index, factors)
	for k, j := range index {
		inputs[j] += factors[k]
	}
	return inputs[:s.InputWidth()]
}

func TestTheInputsOfAnEncodedNumber(t *testing.T) {
	s := &Schema{Inputs: []Column{{
		Mean: 2, Centre: 2, Scale: 0.5,
		Clip: []float64{0, 6}, Edges: []float64{0, 1, 3, 7}, BinHeight: 2, Indicator: true, Periods: []float64{8},
	}}}
	for _, c := range [][]float64{
		{-4, -1, -2, -1, 0, 0, 0, -1},
		{4, 1, 0, 1, 0.5, 0, 0, -1},
		{806, 2, 0, 1, 2, 0, -1, 0},
		{math.NaN(), 0, 0, 0, 0, 1, 1, 0},
	} {
		if got := inputsOf(t, s, c[0]); !floats.EqualApprox(got, c[1:], 1e-12) {
			t.Errorf("%v becomes %v, not %v", c[0], got, c[1:])
		}
	}
}

func TestAnEmbeddingBagListsTheDenseInputs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Map(rapid.IntRange(-6, 6), func(n int) float64 { return float64(n) })
		value := rapid.OneOf(number, rapid.Just(math.NaN()))
		c := Column{Centre: number.Draw(t, "centre"), Scale: 0.3, Indicator: rapid.Bool().Draw(t, "indicator")}
		if edges := rapid.SliceOfDistinct(number, rapid.ID).Draw(t, "edges"); len(edges) > 1 {
			slices.Sort(edges)
			c.Encoding = Encoding{Clip: []float64{-4, 5}, Edges: edges, BinHeight: 0.5, Periods: []float64{5}}
		}
		s := &Schema{Inputs: []Column{c, {Categories: []string{"a", "b", "c"}, Scale: 1}, c}}
		values := []float64{value.Draw(t, "x"), min(value.Draw(t, "category"), 2), value.Draw(t, "y")}
		want := inputsOf(t, s, values...)
		s.Inputs[1].Embedded = true
		if got := inputsOf(t, s, values...); !floats.EqualApprox(got, want, 1e-12) {
			t.Fatalf("%v become %v, not %v", values, got, want)
		}
	})
}

func TestDamagedEncodingsAreRefused(t *testing.T) {
	for i, c := range []Column{
		{Clip: []float64{1}},
		{Clip: []float64{2, 1}},
		{Edges: []float64{1}, BinHeight: 1},
		{Edges: []float64{1, 1}, BinHeight: 1},
		{Periods: []float64{0}},
		{Embedded: true},
		{Categories: []string{"a"}, Indicator: true},
	} {
		s := &Schema{Inputs: []Column{c}, Targets: []Column{{}}, Width: 1}
		if s.Validate() == nil {
			t.Errorf("column %d passes", i)
		}
	}
	mixed := []Column{{Categories: []string{"a"}, Embedded: true}, {Categories: []string{"a", "b"}}}
	if s := (&Schema{Inputs: mixed, Targets: []Column{{}}, Width: 1}); s.Validate() == nil {
		t.Error("dense categories pass beside embedded ones")
	}
}
