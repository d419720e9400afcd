package cuda

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

func mlp(activation kernels.Activation, loss kernels.Loss, widths ...int) kernels.Net {
	return kernels.Net{Widths: widths, Activation: activation, Loss: loss}
}

// expecting returns a maker whose devices must use these kernels.
func expecting(t *testing.T, name, tensor string) suite.Maker[float32] {
	return func(net kernels.Net, parameters kernels.Parameters[float32], o kernels.Options) (kernels.Device[float32], error) {
		options := testOptions(o)
		options.Tensor = tensor
		d, err := openDevice(net, parameters, options)
		if err == nil && d.Kernels() != name {
			t.Errorf("the kernels are %s, not %s", d.Kernels(), name)
		}
		return d, err
	}
}

func expectCourse(t *testing.T, name, tensor string, c suite.Course, least, most float64) {
	t.Run(fmt.Sprint(name, tensor, c.Net.Widths, c.Net.Activation, "-", c.Net.Loss, c.Capacity), func(t *testing.T) {
		if cudatest.OnRealGPU() {
			t.Parallel() // most of the time goes in compiling
		}
		c.Steps = 4
		found := c.Error(t, expecting(t, name, tensor))
		if !(found >= least && found <= most) {
			t.Errorf("the error is %.2g, not from %v to %v", found, least, most)
		}
	})
}

// Rounding the weights to float32 makes an error of about 1e-5 in their change.
const singleError = 5e-5

func TestTensorKernelsTakeEveryActivationLossAndRule(t *testing.T) {
	keepOpen(t)
	for i, activation := range kernels.Activations {
		loss := kernels.Losses[i%len(kernels.Losses)]
		for name, widths := range map[string][]int{
			"narrow": {21, 40, 17, 5}, "phased": {270, 40, 17, 33, 19}, "tiled": {270, 40, 70},
		} {
			c := suite.Course{
				Net: mlp(activation, loss, widths...), Rule: simd.Rules()[i%len(simd.Rules())], Capacity: 10 + 13*i,
			}
			if i%2 == 0 {
				c.Dropout = 0.25
				c.Weighted = true
			}
			if c.Rule == simd.Adam {
				c.Starts = []int{0, 7}
				c.Net.Activation += ",silu"
				c.Net.Widths = slices.Insert(widths, 2, 9)
			}
			expectCourse(t, name, "", c, 0, singleError)
		}
	}
}

func TestTensorKernelsAtTheirEdges(t *testing.T) {
	keepOpen(t)
	tanh := func(widths ...int) kernels.Net { return mlp(kernels.Tanh, kernels.CrossEntropy, widths...) }
	sparse := mlp(kernels.Sigmoid, kernels.MSE, 700, 144, 20, 2)
	sparse.EmbeddingBag, sparse.Variants = &kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}, 3
	manyRows := 700
	if cudatest.OnRealGPU() {
		manyRows = 20_000
	}
	for name, courses := range map[string][]suite.Course{
		"narrow": {
			{Net: tanh(54, 64, 64, 64, 7), Capacity: manyRows},
			{Net: tanh(3, 2), Capacity: 1},
			{Net: tanh(9, 20, 20, 20, 70), Capacity: 60, Frozen: []int{0, 2}, Decays: []float64{1, 0, 1, 3}},
		},
		"phased": {
			{Net: tanh(1100, 150, 10), Capacity: 140},
			{Net: tanh(300, 3), Capacity: 1},
			{Net: tanh(300, 20, 20, 20, 20, 64), Capacity: 20, Frozen: []int{0, 3}, Decays: []float64{1, 0, 1, 3, 2}},
		},
		"tiled": {
			{Net: tanh(260, 130, 3), Capacity: manyRows + 400},
			{Net: tanh(20, 70, 3), Capacity: 50, LoRARank: 3},
			{Net: sparse, Capacity: manyRows},
		},
	} {
		for _, c := range courses {
			c.Rule = simd.Adam
			expectCourse(t, name, "", c, 0, singleError)
		}
	}
}

func TestEveryTile(t *testing.T) {
	keepOpen(t)
	defer func(all []tile) { tensorTiles = all }(tensorTiles)
	for _, only := range tensorTiles {
		tensorTiles = []tile{only}
		found := suite.GradientError(t, expecting(t, "tiled", ""), mlp(kernels.Tanh, kernels.MSE, 270, 140, 70), 150)
		if !(found < 1e-6) {
			t.Errorf("with tiles of %v, the error is %.2g", only, found)
		}
	}
}

func TestRoundedProducts(t *testing.T) {
	keepOpen(t)
	defer func(old int) { wideWork = old }(wideWork)
	wideWork = 1
	t.Run("", func(t *testing.T) {
		expectCourse(t, "narrow", "tf32", suite.Course{Net: mlp(kernels.Tanh, kernels.MSE, 21, 40, 5), Capacity: 40},
			singleError, 3e-3)
		expectCourse(t, "phased", "bf16", suite.Course{Net: mlp(kernels.Tanh, kernels.MSE, 270, 40, 5), Capacity: 40},
			singleError, 3e-3)
		for _, activation := range []kernels.Activation{kernels.ReLU, kernels.GELU, kernels.Identity} {
			c := suite.Course{
				Net: mlp(activation, kernels.CrossEntropy, 270, 130, 40, 70), Capacity: 200, Rule: simd.Adam,
			}
			expectCourse(t, "cuBLAS", "tf32", c, 0, 5e-2) // cuBLAS may choose not to round
			expectCourse(t, "cuBLAS", "bf16", c, 1e-3, 0.1)
			c.Dropout = 0.25
			expectCourse(t, "cuBLAS", "bf16", c, 1e-3, 0.1)
		}
	})
}

func TestOtherModelsOfGPU(t *testing.T) {
	cudatest.UseStandIn(t)
	defer func(old int) { wideWork = old }(wideWork)
	wideWork = 1
	narrow := suite.Course{
		Net: mlp(kernels.Tanh, kernels.CrossEntropy, 54, 64, 64, 64, 7), Capacity: 200, Rule: simd.Adam,
	}
	wide := suite.Course{Net: mlp(kernels.ReLU, kernels.MSE, 270, 40, 70), Capacity: 30}
	t.Setenv("STANDIN_ARCH", "120") // which this NVRTC does not know, and which has little shared memory
	expectCourse(t, "narrow", "", narrow, 0, singleError)
	expectCourse(t, "cuBLAS", "", wide, 0, singleError)
	t.Setenv("STANDIN_NO_EPILOGUE", "1")
	expectCourse(t, "cuBLAS", "", wide, 0, singleError)
	t.Setenv("STANDIN_ARCH", "75")
	expectCourse(t, "plain", "", narrow, 0, singleError)
}

func TestManyBlocksShareAGradient(t *testing.T) {
	cudatest.UseStandIn(t)
	t.Setenv("STANDIN_PROCESSORS", "40")
	expectCourse(t, "narrow", "",
		suite.Course{Net: mlp(kernels.Tanh, kernels.MSE, 5, 9, 2), Capacity: 630}, 0, singleError)
}

// The products are deep, which is where the tensor cores' truncated sums would show.
func TestTheDefaultKeepsFloat32sAccuracy(t *testing.T) {
	keepOpen(t)
	scale := 1
	if cudatest.OnRealGPU() {
		scale = 8
	}
	for _, c := range []struct {
		name   string
		rows   int
		widths []int
	}{
		{"narrow", 500 * scale, []int{54, 64, 64, 64, 7}},
		{"phased", 128, []int{784, 32 * scale, 128, 10}},
		{"tiled", 300 * scale, []int{512 * scale, 48 * scale, 70}},
	} {
		net := mlp(kernels.Tanh, kernels.CrossEntropy, c.widths...)
		onGPU := suite.GradientError(t, expecting(t, c.name, ""), net, c.rows)
		onCPU := suite.GradientError(t, suite.CPU, net, c.rows)
		t.Logf("%s %v: the gradient's error is %.2g, and %.2g in float32 on the CPU", c.name, c.widths, onGPU, onCPU)
		if !(onGPU < 1.5e-6) {
			t.Fail()
		}
	}
}

// cuBLAS's ReLU must pass NaN on, or an overflow would reach the weights and not the loss.
func TestAnOverflowReachesTheLossThroughCuBLAS(t *testing.T) {
	keepOpen(t)
	for _, tensor := range []string{"tf32", "bf16"} {
		p := suite.NewProblem[float32](mlp(kernels.ReLU, kernels.MSE, 512, 512, 70), 512)
		p.Samples.X.Set(47, 1, math.NaN())
		before := slices.Clone(p.Parameters.W)
		d := p.Open(t, expecting(t, "cuBLAS", tensor), kernels.Options{})
		p.Load(d)
		d.Backpropagate(nil)
		d.Update(suite.StepOf(simd.Adam, 0), 0, p.Layout.Size, [][]float32{nil})
		d.Fetch()
		if _, sound := d.Loss(); sound != 0 || !slices.Equal(before, p.Parameters.W) {
			t.Errorf("with %s, the step was applied", tensor)
		}
		d.Close()
	}
}
