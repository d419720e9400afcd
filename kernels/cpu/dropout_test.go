package cpu_test

import (
	"fmt"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

// BenchmarkRegularisedStep shows what dropout and the rows' weights add to a step of a net for tables.
func BenchmarkRegularisedStep(b *testing.B) {
	net := kernels.Net{Widths: []int{200, 128, 128, 1}, Activation: kernels.ReLU, Loss: kernels.MSE}
	for _, c := range []struct {
		dropout  kernels.Dropout
		weighted bool
	}{{0, false}, {0.1, false}, {0, true}} {
		b.Run(fmt.Sprintf("dropout=%v,weights=%v", c.dropout, c.weighted), func(b *testing.B) {
			p := suite.NewProblem[float32](net, 256).Regularise(c.dropout, c.weighted)
			d := p.Open(b, suite.CPU, kernels.Options{})
			defer d.Close()
			step := &simd.Step{Rule: simd.Adam, Scale: 1, Shrink: 1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1}
			own := [][]float32{nil}
			for b.Loop() {
				p.Load(d)
				d.Backpropagate(nil)
				d.Update(step, 0, p.Layout.Size, own)
			}
		})
	}
}
