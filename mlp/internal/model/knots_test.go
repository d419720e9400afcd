package model

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func drawColumn(r *rand.Rand, position int) schema.Column {
	c := schema.Column{Name: strconv.Itoa(position), Position: position, Scale: 0.5 + r.Float64()}
	if position == 0 || r.IntN(4) == 0 {
		for i := range 1 + r.IntN(20) + 60*(1-min(position, 1)) {
			c.Categories = append(c.Categories, strconv.Itoa(i))
		}
		return c
	}
	c.Centre, c.Mean = r.NormFloat64(), r.NormFloat64()
	c.Indicator = r.IntN(3) == 0
	if r.IntN(4) > 0 {
		c.Clip = []float64{float64(-r.IntN(3)), float64(r.IntN(3))}
	}
	if r.IntN(4) > 0 {
		c.BinHeight = r.Float64() + 0.1
		c.Edges = []float64{-2}
		for range 1 + r.IntN(20) {
			c.Edges = append(c.Edges, slices.Max(c.Edges)+float64(1+r.IntN(4))/8)
		}
	}
	return c
}

// recordsOf puts each row's values, which are numbers and the indices of categories, in a set.
func recordsOf(s *schema.Schema, rows [][]float64) *sampler.Set {
	records := simd.NewTable(simd.Float64, len(rows), s.RecordWidth())
	rest := simd.As[float64](records.Bytes)
	for _, row := range rows {
		for j, x := range row {
			rest = s.Inputs[j].Put(rest, x)
		}
	}
	return sampler.Whole(s.RecordSamples()(records))
}

func TestKnotsPredictAsTheFirstLayerDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		s := &schema.Schema{Targets: []schema.Column{{Name: "y", Scale: 1}}, Loss: kernels.MSE, Width: 6}
		for position := range s.Width {
			s.Inputs = append(s.Inputs, drawColumn(r, position))
		}
		net := kernels.Net{Widths: []int{s.InputWidth(), 1 + r.IntN(150), 1}, Activation: kernels.Tanh, Loss: s.Loss}
		layout := kernels.NewLayout[float64](net)
		weights := simd.Alloc[float64](layout.Size)
		for l := range layout.Shapes {
			Initialise(layout, l, r.Uint64(), Glorot, weights)
			weights[layout.Layers[l][0].Offset] = 0.3 // a bias
		}
		rows := make([][]float64, 50)
		for i := range rows {
			for _, c := range s.Inputs {
				x := []float64{float64(r.IntN(64)-24) / 8, 3 * r.NormFloat64(), math.NaN()}[r.IntN(3)]
				if c.Categories != nil {
					x = float64(r.IntN(len(c.Categories)+1) - 1)
				}
				rows[i] = append(rows[i], x)
			}
		}
		predict := func(set *sampler.Set) func(Predictor, error) []float64 {
			return func(p Predictor, err error) []float64 {
				values := make([]float64, len(rows))
				if err != nil || p.Predict(set, 0, len(rows), 1, nil, values) >= 0 {
					t.Fatal("it cannot predict:", err)
				}
				return values
			}
		}
		written, err := New(net, s, weights)
		if err != nil {
			t.Fatal(err)
		}
		m := reopen(t, written)
		if m.knots() == nil {
			t.Fatalf("%d inputs of %d columns are not predicted by knots", net.Widths[0], s.Width)
		}
		whole := recordsOf(s, rows)
		got := predict(whole)(m.Predictor())
		if narrow := predict(recordsOf(m.Narrowest(), rows))(m.Predictor()); !slices.Equal(narrow, got) {
			t.Fatalf("indices give %v, and ones and zeros %v", narrow, got)
		}
		whole.X.Set(0, 3, 0.5) // a program's matrix may give several categories
		whole.X.Set(0, 5, 1)
		got, want := predict(whole)(m.Predictor()), predict(whole)(NewPredictor(net, s, weights))
		if !floats.EqualApprox(got, want, 1e-12) {
			t.Fatalf("%+v gives %v, not %v", s.Inputs, got, want)
		}
	}
}
