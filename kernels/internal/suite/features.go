package suite

import (
	"math"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
)

// nnue is a small chess network, without grids.
func nnue(join kernels.Join, accumulator int) kernels.Net {
	return kernels.Net{
		Widths: []int{240, accumulator, 7, 1}, Activation: kernels.ClippedReLU, Loss: kernels.SigmoidMSE,
		EmbeddingBag: &kernels.EmbeddingBag{Bags: 2, Shared: 12, Join: join}, Variants: 4, SharedVariant: true,
	}
}

func sparseDifferences(t *testing.T, maker Maker[float64]) {
	for _, join := range kernels.Joins {
		for _, accumulator := range []int{6, 80} {
			differences(t, NewProblem[float64](nnue(join, accumulator), 30), maker)
		}
	}
	differences(t, NewProblem[float64](kernels.Net{
		Widths: []int{9, 70, 80, 3}, Activation: kernels.GELU, Loss: kernels.CrossEntropy, Variants: 3,
	}, 30), maker)
}

func expectSameGradient(t *testing.T, got *Problem[float64], maker Maker[float64], want *Problem[float64]) {
	loss, gradient := got.gradientBy(t, maker, kernels.Options{})
	wantLoss, wantGradient := want.gradientBy(t, CPU, kernels.Options{})
	expectClose(t, got, gradient, want, wantGradient, 1e-10)
	if math.Abs(loss-wantLoss) > 1e-10 {
		t.Errorf("the loss is %v, not %v", loss, wantLoss)
	}
}

func sparseEqualsDense(t *testing.T, maker Maker[float64]) {
	for _, widths := range [][]int{{30, 3}, {30, 150, 4}} {
		net := kernels.Net{Widths: widths, Activation: kernels.Tanh, Loss: kernels.CrossEntropy}
		dense := NewProblem[float64](net, 40)
		net.EmbeddingBag = &kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}
		sparse := NewProblem[float64](net, 40)
		for k, at := range dense.used {
			dense.Parameters.W[at] = sparse.Parameters.W[sparse.used[k]]
		}
		dense.Samples.X, dense.Samples.Y = simd.NewTable(simd.Float64, 40, 30), sparse.Samples.Y
		for row := range 40 {
			inputs, values := make([]int32, sparse.Samples.Sparse.Length(row)), make([]float64, 7)
			sparse.Samples.Sparse.Expand(row, inputs, values)
			for k, j := range inputs {
				dense.Samples.X.Set(row, int(j), dense.Samples.X.At(row, int(j))+values[k])
			}
		}
		expectSameGradient(t, sparse, maker, dense)
	}
}

// quantisation expects the gradient of the rounded weights to pass straight through.
func quantisation(t *testing.T, maker Maker[float64]) {
	grids := []kernels.Quantiser{
		{Weight: 15, Bias: 7, Bits: 16}, {Weight: 400, Bias: 99, Bits: 8}, {Weight: 8, Bias: 3, Bits: 8},
	}
	for _, net := range []kernels.Net{
		nnue(kernels.Squared, 20), {Widths: []int{9, 70, 5, 2}, Activation: kernels.ReLU, Loss: kernels.MSE},
	} {
		if net.EmbeddingBag != nil {
			net = net.Folded()
		}
		rounded := NewProblem[float64](net, 30)
		for l, panels := range rounded.Layout.Layers {
			for _, p := range panels {
				for i, w := range rounded.Parameters.W[p.Offset:p.End()] {
					scale, limit := grids[l].Bias, math.Inf(1)
					if i >= p.Stride {
						scale, limit = grids[l].Weight, math.Exp2(float64(grids[l].Bits-1))-1
					}
					rounded.Parameters.W[p.Offset+i] = min(max(math.RoundToEven(w*scale), -limit), limit) * (1 / scale)
				}
			}
		}
		net.Quantisers = grids
		expectSameGradient(t, NewProblem[float64](net, 30), maker, rounded)
	}

	net := nnue(kernels.Plain, 16)
	net.Quantisers = grids
	grids[0].Terms = 8 // so a bag's sum fits 16 bits
	p := NewProblem[float64](net, 30)
	loss, _ := p.gradientBy(t, maker, kernels.Options{})
	p.Net, p.Parameters.W = cpu.Fold(p.Net, p.Parameters.W)
	p.Layout = kernels.NewLayout[float64](p.Net)
	if folded, _ := p.gradientBy(t, CPU, kernels.Options{}); math.Abs(loss-folded) > 1e-10 {
		t.Errorf("the loss is %v, but %v with the shared rows folded in", loss, folded)
	}
}

func adapters(t *testing.T, maker Maker[float64]) {
	for _, c := range []struct {
		table *kernels.EmbeddingBag
		rank  int
	}{{nil, 3}, {nil, 70}, {&kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}, 2}} {
		p := NewProblem[float64](kernels.Net{
			Widths: []int{20, 70, 9, 3}, Activation: kernels.Tanh, Loss: kernels.MSE, EmbeddingBag: c.table,
		}, 12).adapt(c.rank)
		differences(t, p, maker)
		loss, _ := p.gradientBy(t, maker, kernels.Options{Threads: 2})
		merged := NewProblem[float64](p.Net, 12)
		cpu.Merge(merged.Parameters.W, p.Net, p.Layout, p.Parameters)
		if want, _ := merged.gradientBy(t, CPU, kernels.Options{}); math.Abs(loss-want) > 1e-10 ||
			slices.Equal(merged.Parameters.W, p.Parameters.Base) {
			t.Errorf("the loss is %v, but %v with the adapters merged", loss, want)
		}
	}
}

// room expects a device to take just the rows whose entries fit.
func room(t *testing.T, maker Maker[float64]) {
	p := NewProblem[float64](nnue(kernels.Plain, 8), 50)
	d := p.Open(t, maker, kernels.Options{Entries: 40})
	defer d.Close()
	for first := 0; first < 50; {
		taken, entries := d.Load(&p.Samples, from(first), 50-first), 0
		for d.Backpropagate(nil); taken > 0; taken, first = taken-1, first+1 {
			entries += 2 * p.Samples.Sparse.Length(first)
		}
		if entries > 40 || (first < 50 && entries+2*p.Samples.Sparse.Length(first) <= 40) {
			t.Fatalf("it took %d entries, up to row %d", entries, first)
		}
	}
	loss, _ := d.Loss()
	if want, _ := p.gradientBy(t, CPU, kernels.Options{}); math.Abs(loss-want) > 1e-10 {
		t.Errorf("the loss is %v, not %v", loss, want)
	}
}
