package suite

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// firstKey is the step key that a problem's device starts with.
var firstKey = kernels.StepKey(5, 9)

// RunRegularised runs the tests of dropout and of the rows' weights.
func RunRegularised(t *testing.T, single Maker[float32], double Maker[float64]) {
	t.Run("masks", func(t *testing.T) { masks(t, double) })
	t.Run("finite differences", func(t *testing.T) { regularisedDifferences(t, double) })
	t.Run("weighted sum", func(t *testing.T) { weightedSum(t, double) })
	t.Run("random shapes", rapid.MakeCheck(func(t *rapid.T) { randomShape(t, single, double, 0.3, true) }))
	t.Run("steps", func(t *testing.T) {
		for _, widths := range [][]int{{6, 9, 3}, {90, 140, 3}} {
			net := kernels.Net{Widths: widths, Activation: kernels.ReLU, Loss: kernels.CrossEntropy}
			steps(t, double, net, kernels.Options{Dropout: 0.2}, simd.Adam)
		}
		steps(t, double, nnue(kernels.Pairwise, 8), kernels.Options{Dropout: 0.2}, simd.Adam)
	})
}

// weigh gives the rows weights, some of which are zero.
func (p *Problem[T]) weigh() {
	p.Samples.Weights = make([]float32, p.Samples.X.Rows)
	for row := range p.Samples.Weights {
		p.Samples.Weights[row] = float32((1+3*row)%5) / 2
	}
}

// Regularise gives the problem dropout and, if asked, its rows weights.
func (p *Problem[T]) Regularise(dropout kernels.Dropout, weighted bool) *Problem[T] {
	p.dropout = dropout
	if weighted {
		p.weigh()
	}
	return p
}

// masks expects each row's loss to be that of the net in which its dropped units have no outgoing weights, and its
// kept units larger ones.
func masks(t *testing.T, maker Maker[float64]) {
	const rows, dropout = 3, kernels.Dropout(0.4)
	nets := []kernels.Net{
		{Widths: []int{5, 7, 3}, Activation: kernels.ReLU, Loss: kernels.MSE},
		{Widths: []int{9, 150, 70, 3}, Activation: kernels.Sigmoid, Loss: kernels.CrossEntropy},
	}
	for _, join := range kernels.Joins {
		net := nnue(join, 16)
		net.Variants, net.SharedVariant = 0, false
		nets = append(nets, net)
	}
	for _, net := range nets {
		loss, _ := NewProblem[float64](net, rows).Regularise(dropout, false).gradientBy(t, maker, kernels.Options{})
		want := 0.0
		for row := range rows {
			p := NewProblem[float64](net, rows)
			p.maskWeights(dropout, kernels.RowKey(firstKey, row))
			rowLoss, _ := p.rowGradient(t, row)
			want += rowLoss
		}
		if !(math.Abs(loss-want) < 1e-10) {
			t.Errorf("%v %v: the loss is %v, not %v", net, net.EmbeddingBag, loss, want)
		}
	}
}

// maskWeights moves a row's mask into the weights that read the hidden units.
func (p *Problem[T]) maskWeights(dropout kernels.Dropout, rowKey uint32) {
	for hidden, panels := range p.Layout.Layers[1:] {
		for _, panel := range panels {
			for unit := range panel.Rows - 1 {
				factor := T(0)
				if dropout.Keeps(rowKey, hidden, unit) {
					factor = T(dropout.Scale())
				}
				for j := range panel.Used {
					p.Parameters.W[panel.Offset+(1+unit)*panel.Stride+j] *= factor
				}
			}
		}
	}
}

// rowGradient returns one row's loss and gradient, by the CPU.
func (p *Problem[T]) rowGradient(t *testing.T, row int) (loss float64, gradient []T) {
	d := p.Open(t, CPU, kernels.Options{})
	defer d.Close()
	d.Load(&p.Samples, from(row), 1)
	d.Backpropagate(nil)
	loss, _ = d.Loss()
	gradient = make([]T, p.Layout.Size)
	d.Gradient(gradient, 0, len(gradient))
	return loss, gradient
}

func regularisedDifferences(t *testing.T, maker Maker[float64]) {
	check := func(net kernels.Net, rank int) {
		differences(t, NewProblem[float64](net, 30).adapt(rank).Regularise(0.3, true), maker)
	}
	for i, activation := range kernels.Activations {
		loss := kernels.Losses[i%len(kernels.Losses)]
		check(kernels.Net{Widths: []int{5, 7, 3}, Activation: activation, Loss: loss}, 0)
		check(kernels.Net{Widths: []int{100, 70, 17, 9}, Activation: activation, Loss: loss}, 0)
	}
	for _, join := range kernels.Joins {
		check(nnue(join, 6), 0)
		check(nnue(join, 80), 0)
	}
	net := kernels.Net{Widths: []int{20, 70, 9, 3}, Activation: kernels.Tanh, Loss: kernels.MSE}
	check(net, 3)
	net.EmbeddingBag = &kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}
	check(net, 0)
}

// weightedSum expects a batch's loss and gradient to be the sum of its rows', each times its weight.
// The rows are taken one at a time, which must not change their masks.
func weightedSum(t *testing.T, maker Maker[float64]) {
	const rows = 6
	for _, loss := range kernels.Losses {
		net := kernels.Net{Widths: []int{5, 7, 3}, Activation: kernels.Tanh, Loss: loss}
		weighted := NewProblem[float64](net, rows).Regularise(0.3, true)
		plain := NewProblem[float64](net, rows).Regularise(0.3, false)
		wantLoss, wantGradient := 0.0, make([]float64, plain.Layout.Size)
		for row, weight := range weighted.Samples.Weights {
			rowLoss, gradient := plain.rowGradient(t, row)
			wantLoss += float64(weight) * rowLoss
			floats.AddScaled(wantGradient, float64(weight), gradient)
		}
		got, gradient := weighted.gradientBy(t, maker, kernels.Options{})
		expectClose(t, weighted, gradient, plain, wantGradient, 1e-10)
		if !(math.Abs(got-wantLoss) < 1e-10) {
			t.Errorf("%s: the loss is %v, not %v", loss, got, wantLoss)
		}
	}
}
