package cpu_test

import (
	"math"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/kernels/internal/suite"
)

// These tests run the assembly where the CPU has AVX-512 BF16, and its twin elsewhere.

func relativeError(got, want []float32) float64 {
	var errors, squares float64
	for i, x := range want {
		errors += math.Pow(float64(got[i]-x), 2)
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(errors / (squares + 1e-6))
}

func gradientOf(t *testing.T, p *suite.Problem[float32], o kernels.Options) []float32 {
	d := p.Open(t, suite.CPU, o)
	defer d.Close()
	_, gradient := p.Gradient(d, 4)
	return gradient
}

// A bf16Case leads a device along one of its paths.
type bf16Case struct {
	net           kernels.Net
	rows, threads int
	layers        []int
	tolerance     float64
}

func (c bf16Case) options() kernels.Options {
	return kernels.Options{Threads: c.threads, BF16: kernels.BF16{Layers: c.layers}}
}

func bf16Cases() map[string]bf16Case {
	dense := func(widths ...int) kernels.Net {
		return kernels.Net{Widths: widths, Activation: kernels.Tanh, Loss: kernels.CrossEntropy}
	}
	clamped, sparse, varied := dense(131, 150, 70, 5), dense(50, 34, 140, 3), dense(20, 34, 41, 3)
	clamped.Activation = kernels.ReLU
	sparse.EmbeddingBag = &kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}
	varied.Variants = 3
	return map[string]bf16Case{
		"panels":      {dense(131, 301, 150, 27), 97, 1, []int{0, 1, 2}, 0.01},
		"threads":     {dense(131, 301, 150, 27), 97, 3, []int{0, 1, 2}, 0.01},
		"some layers": {dense(131, 301, 150, 27), 97, 2, []int{1}, 0.01},
		"owners":      {dense(33, 300, 520, 3), 21, 2, []int{0, 1}, 0.01},
		"tiles":       {dense(41, 100, 50, 3), 1001, 2, []int{0, 1, 2}, 0.01},
		"table":       {sparse, 151, 2, []int{1, 2}, 0.01},
		"variants":    {varied, 151, 2, []int{0, 1, 2}, 0.01},
		"zeros":       {clamped, 201, 2, []int{0, 1, 2}, 0.08}, // a unit at ReLU's corner may fall either way
	}
}

func TestBF16IsNearFloat32OnEveryPath(t *testing.T) {
	for name, c := range bf16Cases() {
		p := suite.NewProblem[float32](c.net, c.rows).Regularise(0.2, true)
		want := gradientOf(t, p, kernels.Options{})
		got := gradientOf(t, p, c.options())
		for l, panels := range p.Layout.Layers {
			lo, hi := p.Layout.Range(l)
			for _, end := range []int{lo + panels[0].Stride, hi} { // some biases, and then all
				if e := relativeError(got[lo:end], want[lo:end]); e < 1e-5 || !(e < c.tolerance) {
					t.Errorf("%s: layer %d's gradient is off by %v", name, l, e)
				}
			}
		}
	}
}

func TestBF16GivesTheSameBitsWithACopyOfTheWeights(t *testing.T) {
	for name, c := range bf16Cases() {
		o := c.options()
		var weights [2][]float32
		for i := range weights {
			p := suite.NewProblem[float32](c.net, min(c.rows, 21))
			if i > 0 {
				o.Shared = true
				o.BF16.Copy = simd.Alloc[simd.BF16](p.Layout.Size + simd.Line[simd.BF16]())
				cpu.FillCopy(o.BF16, p.Layout, p.Parameters.W)
			}
			d := p.Open(t, suite.CPU, o)
			for step := range 2 {
				p.Load(d)
				d.Backpropagate(nil)
				d.Update(suite.StepOf(simd.Adam, step), 0, p.Layout.Size, [][]float32{nil})
			}
			d.Close()
			weights[i] = p.Parameters.W
		}
		if !slices.Equal(weights[0], weights[1]) {
			t.Errorf("%s: the weights differ", name)
		}
	}
}

func TestBF16LetsANaNReachTheLoss(t *testing.T) {
	inBF16 := func(net kernels.Net, p kernels.Parameters[float32], o kernels.Options) (kernels.Device[float32], error) {
		o.BF16.Layers = []int{0, 1, 2}
		return suite.CPU(net, p, o)
	}
	suite.Overflow(t, inBF16, kernels.Net{Widths: []int{100, 130, 70, 3}, Activation: kernels.ReLU, Loss: kernels.MSE})
}

func TestBF16IsChosenWhereItPays(t *testing.T) {
	for _, c := range []struct {
		widths  []int
		samples int
		options kernels.Options
		want    []int
	}{
		{widths: []int{784, 256, 128, 10}, samples: 64, want: []int{0, 1}},
		{widths: []int{617, 300, 150, 26}, samples: 48, want: []int{0, 1, 2}},
		{widths: []int{54, 64, 64, 64, 7}, samples: 128, want: []int{0, 1, 2}},
		{widths: []int{41, 100, 50, 3}, samples: 100, want: []int{0, 1}},
		{widths: []int{2, 256, 256, 1}, samples: 256, want: []int{1}},
		{widths: []int{784, 256, 128, 10}, samples: 4},
		{widths: []int{784, 256, 128, 10}, samples: 64, options: kernels.Options{LoRARank: 4}},
		{widths: []int{20, 16, 16, 1}, samples: 4096},
	} {
		c.options.Threads = 1
		if got := cpu.BF16Layers(kernels.Net{Widths: c.widths}, c.options, c.samples); !slices.Equal(got, c.want) {
			t.Errorf("%v with %d samples: layers %v, not %v", c.widths, c.samples, got, c.want)
		}
	}
}
