package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

type inOrder struct{}

func (inOrder) Rows(dst []int, position int) {
	for i := range dst {
		dst[i] = position + i
	}
}

// A problem is a net with random weights, and samples. Its values are the same in either precision.
type problem[T simd.Float] struct {
	net        kernels.Net
	layout     *kernels.Layout
	parameters kernels.Parameters[T]
	used       []int // the places of the layout that are not padding, in an order that does not depend on T
	samples    kernels.Samples
}

func newProblem[T simd.Float](net kernels.Net, rows int) *problem[T] {
	random, layout := rand.New(rand.NewPCG(1, uint64(rows))), kernels.NewLayout[T](net)
	p := &problem[T]{net: net, layout: layout}
	p.parameters = kernels.Parameters[T]{W: simd.Alloc[T](layout.Size), M: simd.Alloc[T](layout.Size), V: simd.Alloc[T](layout.Size)}
	for l, panels := range layout.Layers {
		for row := range net.Widths[l] + 1 {
			for _, panel := range panels {
				for j := range panel.Used {
					at := panel.Offset + row*panel.Stride + j
					p.used, p.parameters.W[at] = append(p.used, at), T(float32(random.NormFloat64()/math.Sqrt(float64(net.Widths[l]))))
				}
			}
		}
	}
	table := func(columns int, value func() float64) (simd.Table, *simd.Scaling) {
		t := simd.NewTable(simd.Float32, rows, columns)
		for i := range rows * columns {
			t.Set(0, i, value())
		}
		return t, simd.NewScaling(make([]float64, columns), slices.Repeat([]float64{1}, columns))
	}
	p.samples.X, p.samples.XScale = table(net.Widths[0], func() float64 { return max(0, random.NormFloat64()) })
	if outputs := net.Widths[net.Layers()]; net.Loss == kernels.CrossEntropy {
		p.samples.Y, p.samples.YScale = table(1, func() float64 { return float64(random.IntN(outputs)) })
	} else {
		p.samples.Y, p.samples.YScale = table(outputs, random.Float64)
	}
	return p
}

func (p *problem[T]) load(t interface{ Fatal(...any) }, threads int) *Device[T] {
	d, err := New(p.net, p.parameters, p.samples.X.Rows, threads)
	if err != nil {
		t.Fatal(err)
	}
	d.Load(&p.samples, inOrder{}, p.samples.X.Rows)
	return d
}

func (p *problem[T]) gradient(d *Device[T], pieces int) (loss float64, gradient []T) {
	loss, gradient = d.Backpropagate(nil), simd.Alloc[T](p.layout.Size)
	cuts := p.layout.Cut(pieces)
	for i, hi := range cuts[1:] {
		d.Gradient(gradient[cuts[i]:hi], cuts[i], hi)
	}
	return loss, gradient
}

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	for _, activation := range kernels.Activations {
		for _, loss := range kernels.Losses {
			for _, widths := range [][]int{{1, 1, 2}, {5, 7, 3}, {20, 70, 17, 9}} {
				t.Run(fmt.Sprint(activation, loss, widths), func(t *testing.T) {
					p := newProblem[float64](kernels.Net{Widths: widths, Activation: activation, Loss: loss}, 5)
					d := p.load(t, 1)
					_, gradient := p.gradient(d, 3)
					for k := 0; k < len(p.used); k += len(p.used)/150 + 1 {
						const step = 1e-6
						w := &p.parameters.W[p.used[k]]
						lossAt := func(x float64) float64 {
							defer func(old float64) { *w = old }(*w)
							*w = x
							d.Load(&p.samples, inOrder{}, 5)
							loss, _ := d.Forward()
							return loss
						}
						if got, want := gradient[p.used[k]], (lossAt(*w+step)-lossAt(*w-step))/(2*step); !(math.Abs(got-want) < 1e-6*(1+math.Abs(want))) {
							t.Fatalf("parameter %d has the gradient %v, but the loss changes at %v", k, got, want)
						}
					}
				})
			}
		}
	}
}

func drawNet(t *rapid.T, activations []kernels.Activation) kernels.Net {
	return kernels.Net{
		Widths:     rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 20), rapid.IntRange(60, 300)), 2, 5).Draw(t, "widths"),
		Activation: rapid.SampledFrom(activations).Draw(t, "activation"), Loss: rapid.SampledFrom(kernels.Losses).Draw(t, "loss"),
	}
}

func TestSinglePrecisionFollowsDouble(t *testing.T) {
	smooth := []kernels.Activation{kernels.Sigmoid, kernels.Tanh, kernels.GELU, kernels.Identity}
	rapid.Check(t, func(t *rapid.T) {
		net, rows := drawNet(t, smooth), rapid.IntRange(1, 300).Draw(t, "rows")
		single, double := newProblem[float32](net, rows), newProblem[float64](net, rows)
		loss, got := single.gradient(single.load(t, 1), 4)
		wantLoss, want := double.gradient(double.load(t, 1), 1)
		if !(math.Abs(loss-wantLoss) <= 1e-4*(1+wantLoss)) {
			t.Fatalf("the loss is %v, not %v", loss, wantLoss)
		}
		tolerance := 1e-4 * (1 + max(slices.Max(want), -slices.Min(want)))
		for k, at := range single.used {
			if !(math.Abs(float64(got[at])-want[double.used[k]]) <= tolerance) {
				t.Fatalf("parameter %d has the gradient %v, not %v", k, got[at], want[double.used[k]])
			}
			got[at] = 0
		}
		if slices.ContainsFunc(got, func(x float32) bool { return x != 0 }) {
			t.Fatal("padding has a gradient")
		}
	})
}

var adam = simd.Step{Rule: simd.Adam, Scale: 0.1, Rate: 0.01, Shrink: 1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8}

func TestThreadsAndFusionChangeNoBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		net, rows := drawNet(t, kernels.Activations), rapid.IntRange(1, 200).Draw(t, "rows")
		plain, fused := newProblem[float32](net, rows), newProblem[float32](net, rows)
		d := plain.load(t, 1)
		_, gradient := plain.gradient(d, 5)
		d.Update(&adam, 0, len(gradient), [][]float32{gradient})

		d = fused.load(t, rapid.IntRange(1, 4).Draw(t, "threads"))
		defer d.Close()
		d.Backpropagate(nil)
		d.Update(&adam, 0, len(gradient), [][]float32{nil})
		if !slices.Equal(plain.parameters.W, fused.parameters.W) || !slices.Equal(plain.parameters.V, fused.parameters.V) {
			t.Fatal("the weights differ")
		}
	})
}

func TestANaNInputReachesTheOutputs(t *testing.T) {
	for _, activation := range kernels.Activations {
		for _, widths := range [][]int{{2, 3, 1}, {100, 130, 70, 3}} {
			p := newProblem[float32](kernels.Net{Widths: widths, Activation: activation, Loss: kernels.MSE}, 40)
			p.samples.X.Set(7, 1, math.NaN())
			_, outputs := p.load(t, 1).Forward()
			if bad, good := float64(outputs.Row(7, 1)[0]), float64(outputs.Row(8, 1)[0]); !math.IsNaN(bad) || math.IsNaN(good) {
				t.Errorf("%v %v: the row with a NaN gives %v, and the next %v", activation, widths, bad, good)
			}
		}
	}
}
