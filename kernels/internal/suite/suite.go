// Package suite is the tests that every device passes.
package suite

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
)

// A Maker makes a device.
type Maker[T simd.Float] func(kernels.Net, kernels.Parameters[T], kernels.Options) (kernels.Device[T], error)

// CPU is the maker of the device that others are compared with, and that finite differences check.
func CPU[T simd.Float](net kernels.Net, parameters kernels.Parameters[T], o kernels.Options) (kernels.Device[T], error) {
	return cpu.New(net, parameters, o)
}

// Open makes a device for the problem.
func (p *Problem[T]) Open(t rapid.TB, maker Maker[T], o kernels.Options) kernels.Device[T] {
	o.Capacity, o.Threads = max(o.Capacity, p.Samples.X.Rows), max(o.Threads, 1)
	d, err := maker(p.Net, p.Parameters, o)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func (p *Problem[T]) gradientBy(t rapid.TB, maker Maker[T], o kernels.Options) (float64, []T) {
	d := p.Open(t, maker, o)
	defer d.Close()
	return p.Gradient(d, 4)
}

// Run runs the suite.
func Run(t *testing.T, single Maker[float32], double Maker[float64]) {
	t.Run("finite differences", func(t *testing.T) { finiteDifferences(t, double) })
	t.Run("random shapes", rapid.MakeCheck(func(t *rapid.T) { randomShape(t, single, double) }))
	t.Run("steps", func(t *testing.T) { Steps(t, double) })
	t.Run("overflow", func(t *testing.T) { overflow(t, single) })
}

func finiteDifferences(t *testing.T, maker Maker[float64]) {
	for _, activation := range kernels.Activations {
		for _, loss := range kernels.Losses {
			for _, widths := range [][]int{{1, 1, 2}, {5, 7, 3}, {100, 70, 17, 9}} {
				p := NewProblem[float64](kernels.Net{Widths: widths, Activation: activation, Loss: loss}, 5)
				_, gradient := p.gradientBy(t, maker, kernels.Options{})
				for l := range p.Net.Layers() {
					const step = 1e-7
					lo, hi := p.Layout.Range(l)
					weights, losses, slope := slices.Clone(p.Parameters.W), [2]float64{}, 0.0
					for side, sign := range []float64{-1, 1} {
						random := rand.New(rand.NewPCG(2, uint64(l)))
						for _, at := range p.used {
							if direction := random.NormFloat64(); at >= lo && at < hi {
								p.Parameters.W[at], slope = weights[at]+sign*step*direction, slope+gradient[at]*direction/2
							}
						}
						losses[side], _ = p.gradientBy(t, maker, kernels.Options{Frozen: []int{0, 1}})
					}
					if want := (losses[1] - losses[0]) / (2 * step); !(math.Abs(slope-want) < 1e-6*(1+math.Abs(want))) {
						t.Errorf("%v, layer %d: the gradient gives the slope %v, but the loss changes at %v", p.Net, l, slope, want)
					}
					copy(p.Parameters.W, weights)
				}
			}
		}
	}
}

// DrawNet returns a random network, with widths on both sides of every kernel's tiles.
func DrawNet(t *rapid.T) kernels.Net {
	return kernels.Net{
		Widths:     rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 20), rapid.IntRange(30, 70), rapid.IntRange(120, 270)), 2, 5).Draw(t, "widths"),
		Activation: rapid.SampledFrom(kernels.Activations).Draw(t, "activation"), Loss: rapid.SampledFrom(kernels.Losses).Draw(t, "loss"),
	}
}

func randomShape(t *rapid.T, single Maker[float32], double Maker[float64]) {
	net, rows := DrawNet(t), rapid.IntRange(1, 150).Draw(t, "rows")
	o := kernels.Options{
		Capacity: rapid.SampledFrom([]int{0, 0, 600, 2500}).Draw(t, "capacity"), Threads: rapid.IntRange(1, 3).Draw(t, "threads"),
		Frozen: rapid.SliceOfN(rapid.IntRange(0, net.Layers()-1), 0, 1).Draw(t, "frozen"),
	}
	want := NewProblem[float64](net, rows)
	wantLoss, wantGradient := want.gradientBy(t, CPU, kernels.Options{})
	for _, l := range o.Frozen {
		lo, hi := want.Layout.Range(l)
		clear(wantGradient[lo:hi])
	}
	check := func(loss float64, compare func(tolerance float64), tolerance float64) {
		if compare(tolerance); !(math.Abs(loss-wantLoss) <= tolerance*(1+wantLoss)) {
			t.Fatalf("the loss is %v, not %v", loss, wantLoss)
		}
	}
	// At a clamp's corner, rounding to float32 could flip a slope.
	if net.Activation == kernels.ReLU || net.Activation == kernels.ClippedReLU {
		loss, gradient := want.gradientBy(t, double, o)
		check(loss, func(tolerance float64) { expectClose(t, want, gradient, want, wantGradient, tolerance) }, 1e-10)
		return
	}
	p := NewProblem[float32](net, rows)
	loss, gradient := p.gradientBy(t, single, o)
	check(loss, func(tolerance float64) { expectClose(t, p, gradient, want, wantGradient, tolerance) }, 1e-4)
}

// expectClose also expects padding to be zero.
func expectClose[T simd.Float](t rapid.TB, p *Problem[T], got []T, q *Problem[float64], want []float64, tolerance float64) {
	got, tolerance = slices.Clone(got), tolerance*(1+max(slices.Max(want), -slices.Min(want)))
	for k, at := range p.used {
		if !(math.Abs(float64(got[at])-want[q.used[k]]) <= tolerance) {
			t.Fatalf("element %d is %v, not %v", k, got[at], want[q.used[k]])
		}
		got[at] = 0
	}
	if i := slices.IndexFunc(got, func(x T) bool { return x != 0 }); i >= 0 {
		t.Fatalf("padding at %d is %v", i, got[i])
	}
}

// from is the batch of the rows from this one on.
type from int

func (f from) Rows(dst []int, position int) { InOrder{}.Rows(dst, int(f)+position) }

// StepOf returns a step whose coefficients differ from every other's.
func StepOf(rule simd.Rule, i int) *simd.Step {
	return &simd.Step{Rule: rule, Scale: 0.1, Decay: 0.01, Rate: 0.05 / float64(1+i), Shrink: 0.999, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-4}
}

// Steps trains by each rule, on the device's own gradient and on one that went through the host, and compares with the formulas.
func Steps(t *testing.T, maker Maker[float64]) {
	for _, widths := range [][]int{{6, 9, 3}, {90, 140, 3}} {
		for _, rule := range []simd.Rule{simd.SGD, simd.Momentum, simd.Adam} {
			t.Run(fmt.Sprint(widths, rule), func(t *testing.T) {
				net := kernels.Net{Widths: widths, Activation: kernels.Tanh, Loss: kernels.CrossEntropy}
				got, want := NewProblem[float64](net, 60), NewProblem[float64](net, 60)
				arrays := []*[]float64{&got.Parameters.W, &got.Parameters.M, &got.Parameters.V}
				for _, unused := range arrays[1+rule:] {
					*unused = nil
				}
				d, reference := got.Open(t, maker, kernels.Options{}), want.Open(t, CPU, kernels.Options{})
				defer d.Close()
				gradient := simd.Alloc[float64](got.Layout.Size)
				for i := range 24 {
					for _, device := range []kernels.Device[float64]{reference, d} {
						device.Load(&got.Samples, from(2*i), 10-i%7/6*3)
						device.Backpropagate(nil)
					}
					reference.Gradient(gradient, 0, len(gradient))
					simd.NewUnit[float64](simd.Portable).Update(StepOf(rule, i), want.Parameters.W, want.Parameters, [][]float64{gradient}, 0)
					var part []float64
					if i >= 20 {
						part = make([]float64, len(gradient))
						d.Gradient(part, 0, len(part))
					}
					d.Update(StepOf(rule, i), 0, len(gradient), [][]float64{part})
				}
				d.Fetch()
				for i, wanted := range [][]float64{want.Parameters.W, want.Parameters.M, want.Parameters.V}[:1+rule] {
					expectClose(t, got, *arrays[i], want, wanted, 1e-10)
				}
				loss, sound := d.Loss()
				if wantLoss, _ := reference.Loss(); math.Abs(loss-wantLoss) > 1e-9 || sound != 24 {
					t.Errorf("%d steps have the loss %v, not %v", sound, loss, wantLoss)
				}
			})
		}
	}
}

// overflow expects a NaN to reach the loss through every activation, and to stop the updates.
func overflow(t *testing.T, maker Maker[float32]) {
	for _, activation := range kernels.Activations {
		for _, widths := range [][]int{{2, 3, 1}, {100, 130, 70, 3}} {
			var weights [2][]float32
			for k, steps := range []int{2, 4} {
				p := NewProblem[float32](kernels.Net{Widths: widths, Activation: activation, Loss: kernels.MSE}, 80)
				p.Samples.X.Set(47, 1, math.NaN())
				d := p.Open(t, maker, kernels.Options{})
				for i := range steps {
					d.Load(&p.Samples, from(20*i), 20)
					d.Backpropagate(nil)
					d.Update(StepOf(simd.Adam, i), 0, p.Layout.Size, [][]float32{nil})
				}
				if _, sound := d.Loss(); sound != 2 {
					t.Errorf("%v: %d of %d steps are sound, not 2", p.Net, sound, steps)
				}
				d.Fetch()
				d.Close()
				weights[k] = p.Parameters.W
			}
			if !slices.Equal(weights[0], weights[1]) {
				t.Errorf("%v %v: the weights changed after a NaN", activation, widths)
			}
		}
	}
}
