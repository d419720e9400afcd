package suite

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// widening expects narrow rows that a device widens to give the gradient of the same inputs, stored in full.
func widening(t *testing.T, single Maker[float32], double Maker[float64]) {
	const rows = 40
	for _, element := range []simd.Element{simd.Uint8, simd.Float32, simd.Float64} {
		net := kernels.Net{Widths: []int{45, 20, 3}, Activation: kernels.Tanh, Loss: kernels.CrossEntropy}
		wide := NewProblem[float64](net, rows)
		narrow := NewProblem[float64](net, rows)
		narrow.Samples.X, narrow.Samples.XScale = narrowRows(element, &wide.Samples.X)
		expectSameGradient(t, narrow, double, wide)

		rounded := NewProblem[float32](net, rows)
		rounded.Samples = narrow.Samples
		_, got := rounded.gradientBy(t, single, kernels.Options{})
		_, want := wide.gradientBy(t, CPU, kernels.Options{})
		expectClose(t, rounded, got, wide, want, 1e-4)
	}
}

// narrowRows returns a random table and a scaling that widens it, and replaces wide by the result.
func narrowRows(element simd.Element, wide *simd.Table) (simd.Table, *simd.Scaling) {
	random := rand.New(rand.NewPCG(5, 6))
	ramps := make([]simd.Ramp, wide.Columns)
	source := 0
	for j := range ramps {
		ramps[j] = simd.Ramp{Source: source, Centre: 100, Scale: 0.01, Low: -math.MaxFloat32, High: math.MaxFloat32}
		if random.IntN(4) == 0 {
			source++
			continue
		}
		ramps[j].Centre = float64(random.IntN(200))
		ramps[j].Low, ramps[j].High = -random.Float64(), random.Float64()
	}
	narrow := simd.NewTable(element, wide.Rows, ramps[len(ramps)-1].Source+1)
	*wide = simd.NewTable(simd.Float64, wide.Rows, wide.Columns)
	for i := range wide.Rows {
		for j := range narrow.Columns {
			narrow.Set(i, j, 255*random.Float64())
		}
		for j, r := range ramps {
			wide.Set(i, j, min(max((narrow.At(i, r.Source)-r.Centre)*r.Scale, r.Low), r.High))
		}
	}
	return narrow, simd.NewWidening(ramps)
}
