package cpu_test

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

func TestSuite(t *testing.T) { suite.Run(t, suite.CPU, suite.CPU) }

func TestDropoutAndWeights(t *testing.T) { suite.RunRegularised(t, suite.CPU, suite.CPU) }

func TestFusingTheUpdateChangesNoBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		net, rows := suite.DrawNet(t), rapid.IntRange(1, 200).Draw(t, "rows")
		plain, fused := suite.NewProblem[float32](net, rows), suite.NewProblem[float32](net, rows)
		o := kernels.Options{Threads: rapid.IntRange(1, 4).Draw(t, "threads")}
		d := plain.Open(t, suite.CPU, o)
		defer d.Close()
		_, gradient := plain.Gradient(d, 5)
		d.Update(suite.StepOf(simd.Adam, 0), 0, len(gradient), [][]float32{gradient})

		d = fused.Open(t, suite.CPU, o)
		defer d.Close()
		fused.Load(d)
		d.Backpropagate(nil)
		d.Update(suite.StepOf(simd.Adam, 0), 0, len(gradient), [][]float32{nil})
		if !slices.Equal(plain.Parameters.W, fused.Parameters.W) {
			t.Fatal("the weights differ")
		}
	})
}

func TestThreadsThatOwnPanelsAgreeWithOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		net := suite.DrawNet(t)
		net.Widths = append(net.Widths[:2:2], rapid.SliceOfN(rapid.IntRange(200, 700), 2, 2).Draw(t, "wide")...)
		net.EmbeddingBag = nil
		p := suite.NewProblem[float64](net, rapid.IntRange(1, 30).Draw(t, "rows"))
		p.Regularise(rapid.SampledFrom([]kernels.Dropout{0, 0.2}).Draw(t, "dropout"), false)
		alone := p.Open(t, suite.CPU, kernels.Options{})
		several := p.Open(t, suite.CPU, kernels.Options{Threads: rapid.IntRange(2, 3).Draw(t, "threads")})
		defer several.Close()
		_, want := p.Gradient(alone, 1)
		if _, got := p.Gradient(several, 1); !floats.EqualApprox(got, want, 1e-11) {
			t.Fatal("the gradients differ")
		}
	})
}

func TestAStepAllocatesNothing(t *testing.T) {
	if simd.InUse() == simd.Portable {
		t.Skip("gonum's products allocate")
	}
	table := &kernels.EmbeddingBag{Bags: 2, Shared: 5, Join: kernels.Plain}
	for rows, bag := range map[int]*kernels.EmbeddingBag{2: nil, 40: nil, 600: nil, 100: table} {
		p := suite.NewProblem[float32](kernels.Net{
			Widths: []int{200, 300, 140, 3}, Activation: kernels.ReLU, Loss: kernels.CrossEntropy, EmbeddingBag: bag,
		}, rows).Regularise(0.1, true)
		d := p.Open(t, suite.CPU, kernels.Options{Threads: 2})
		step := suite.StepOf(simd.Adam, 0)
		own := [][]float32{nil}
		if n := testing.AllocsPerRun(5, func() {
			p.Load(d)
			d.Backpropagate(nil)
			d.Update(step, 0, p.Layout.Size, own)
		}); n > 0 {
			t.Errorf("a step of %d rows allocates %v times", rows, n)
		}
		d.Close()
	}
}
