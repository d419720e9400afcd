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
func CPU[T simd.Float](
	net kernels.Net, parameters kernels.Parameters[T], o kernels.Options,
) (kernels.Device[T], error) {
	return cpu.New(net, parameters, o)
}

// Open makes a device for the problem.
func (p *Problem[T]) Open(t rapid.TB, maker Maker[T], o kernels.Options) kernels.Device[T] {
	o.Capacity, o.Threads = max(o.Capacity, p.Samples.X.Rows), max(o.Threads, 1)
	o.LoRARank = p.rank
	o.Dropout = p.dropout
	if p.Net.EmbeddingBag != nil && o.Entries == 0 {
		o.Entries = p.Samples.Sparse.Total * p.Net.EmbeddingBag.Bags
	}
	d, err := maker(p.Net, p.Parameters, o)
	if err != nil {
		t.Fatal(err)
	}
	d.SetStepKey(firstKey)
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
	t.Run("random shapes", rapid.MakeCheck(func(t *rapid.T) { randomShape(t, single, double, 0, false) }))
	t.Run("steps", func(t *testing.T) { Steps(t, double) })
	t.Run("widening", func(t *testing.T) { widening(t, single, double) })
	t.Run("tables and variants", func(t *testing.T) { sparseDifferences(t, double) })
	t.Run("sparse equals dense", func(t *testing.T) { sparseEqualsDense(t, double) })
	t.Run("quantisation", func(t *testing.T) { quantisation(t, double) })
	t.Run("adapters", func(t *testing.T) { adapters(t, double) })
	t.Run("room", func(t *testing.T) { room(t, double) })
	t.Run("overflow", func(t *testing.T) { overflow(t, single) })
}

func finiteDifferences(t *testing.T, maker Maker[float64]) {
	for _, activation := range kernels.Activations {
		for _, loss := range kernels.Losses {
			for _, widths := range [][]int{{1, 1, 2}, {5, 7, 3}, {100, 70, 17, 9}} {
				differences(t,
					NewProblem[float64](kernels.Net{Widths: widths, Activation: activation, Loss: loss}, 5), maker)
			}
		}
	}
}

// differences compares each layer's gradient with the change of the loss in a random direction.
func differences(t *testing.T, p *Problem[float64], maker Maker[float64]) {
	_, gradient := p.gradientBy(t, maker, kernels.Options{})
	for l := range p.Layout.Layers {
		const step = 1e-7
		lo, hi := p.Layout.Range(l)
		weights := slices.Clone(p.Parameters.W)
		losses := [2]float64{}
		slope := 0.0
		for side, sign := range []float64{-1, 1} {
			random := rand.New(rand.NewPCG(2, uint64(l)))
			for _, at := range p.used {
				direction := random.NormFloat64()
				if at >= lo && at < hi {
					p.Parameters.W[at] = weights[at] + sign*step*direction
					slope += gradient[at] * direction / 2
				}
			}
			d := p.Open(t, maker, kernels.Options{})
			p.Load(d)
			d.Backpropagate(nil)
			losses[side], _ = d.Loss()
			d.Close()
		}
		if want := (losses[1] - losses[0]) / (2 * step); !(math.Abs(slope-want) < 1e-6*(1+math.Abs(want))) {
			t.Errorf("%v %v, layer %d: the gradient gives the slope %v, but the loss changes at %v",
				p.Net, p.Net.EmbeddingBag, l, slope, want)
		}
		copy(p.Parameters.W, weights)
	}
}

// DrawNet returns a random network, with widths on both sides of every kernel's tiles.
func DrawNet(t *rapid.T) kernels.Net {
	net := kernels.Net{
		Widths: rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 20), rapid.IntRange(30, 70), rapid.IntRange(120, 270)),
			2, 5).Draw(t, "widths"),
		Activation: rapid.SampledFrom(kernels.Activations).Draw(t, "activation"),
		Loss:       rapid.SampledFrom(kernels.Losses).Draw(t, "loss"),
	}
	if net.Layers() > 2 && rapid.Bool().Draw(t, "mixed") {
		net.Activation += "," + rapid.SampledFrom(kernels.Activations).Draw(t, "later activation")
	}
	fancy := net
	fancy.Variants = rapid.SampledFrom([]int{0, 0, 3}).Draw(t, "variants")
	if rapid.Bool().Draw(t, "sparse") {
		fancy.EmbeddingBag = &kernels.EmbeddingBag{
			Bags: rapid.IntRange(1, 2).Draw(t, "bags"), Shared: rapid.IntRange(0, 5).Draw(t, "shared"),
			Join: rapid.SampledFrom(kernels.Joins).Draw(t, "join"),
		}
	}
	fancy.SharedVariant = fancy.Variants > 1 && rapid.Bool().Draw(t, "shared variant")
	if fancy.Validate() == nil {
		return fancy
	}
	return net
}

func randomShape(t *rapid.T, single Maker[float32], double Maker[float64], dropout kernels.Dropout, weighted bool) {
	net, rows := DrawNet(t), rapid.IntRange(1, 150).Draw(t, "rows")
	o := kernels.Options{
		Capacity: rapid.SampledFrom([]int{0, 0, 600, 2500}).Draw(t, "capacity"),
		Threads:  rapid.IntRange(1, 3).Draw(t, "threads"),
		Frozen:   rapid.SliceOfN(rapid.IntRange(0, net.Layers()-1), 0, 1).Draw(t, "frozen"),
	}
	want := NewProblem[float64](net, rows).Regularise(dropout, weighted)
	wantLoss, wantGradient := want.gradientBy(t, CPU, kernels.Options{})
	for _, l := range o.Frozen {
		lo, hi := want.Layout.Range(l)
		clear(wantGradient[lo:hi])
	}
	check := func(loss float64, compare func(tolerance float64), tolerance float64) {
		compare(tolerance)
		if !(math.Abs(loss-wantLoss) <= tolerance*(1+wantLoss)) {
			t.Fatalf("the loss is %v, not %v", loss, wantLoss)
		}
	}
	// At a clamp's corner, rounding to float32 could flip a slope.
	if slices.ContainsFunc(net.Activation.List(), kernels.Activation.Clamps) {
		loss, gradient := want.gradientBy(t, double, o)
		check(loss, func(tolerance float64) { expectClose(t, want, gradient, want, wantGradient, tolerance) }, 1e-10)
		return
	}
	p := NewProblem[float32](net, rows).Regularise(dropout, weighted)
	loss, gradient := p.gradientBy(t, single, o)
	check(loss, func(tolerance float64) { expectClose(t, p, gradient, want, wantGradient, tolerance) }, 1e-4)
}

// expectClose also expects padding to be zero.
func expectClose[T simd.Float](
	t rapid.TB, p *Problem[T], got []T, q *Problem[float64], want []float64, tolerance float64,
) {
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
	s := &simd.Step{
		Rule: rule, Scale: 0.1, Decay: 0.01, Rate: 0.05 / float64(1+i), Shrink: 0.999, Beta1: 0.9,
		Beta2: 0.99, Epsilon: 1e-4,
	}
	if rule == simd.Adam {
		s.Number = 10 + i
	}
	return s
}

// Steps trains by each rule, on the device's own gradient and on one that went through the host, and compares with the
// formulas.
func Steps(t *testing.T, maker Maker[float64]) {
	dense := func(widths ...int) kernels.Net {
		return kernels.Net{Widths: widths, Activation: kernels.Tanh, Loss: kernels.CrossEntropy}
	}
	tight := nnue(kernels.Plain, 8)
	tight.Quantisers = []kernels.Quantiser{
		{Weight: 1 << 16, Bias: 1 << 17, Bits: 16}, {Weight: 500, Bias: 1 << 20, Bits: 8},
		{Weight: 64, Bias: 64, Bits: 8},
	}
	for _, rule := range simd.Rules() {
		for name, c := range map[string]struct {
			net kernels.Net
			kernels.Options
		}{
			"narrow": {net: dense(6, 9, 3)}, "wide": {net: dense(90, 140, 3)},
			"adapted":   {dense(6, 9, 3), kernels.Options{LoRARank: 2}},
			"clipped":   {tight, kernels.Options{Decays: []float64{0.5, 0, 2}}},
			"idle rows": {nnue(kernels.Plain, 8), kernels.Options{Decays: []float64{0, 1, 1}}},
			"thawed":    {nnue(kernels.Plain, 8), kernels.Options{Starts: []int{9, 0, 4}}},
			"lazy":      {nnue(kernels.Plain, 8), kernels.Options{Lazy: true}},
		} {
			t.Run(fmt.Sprint(name, rule), func(t *testing.T) { steps(t, maker, c.net, c.Options, rule) })
		}
	}
}

func steps(t *testing.T, maker Maker[float64], net kernels.Net, o kernels.Options, rule simd.Rule) {
	got, want := NewProblem[float64](net, 60).adapt(o.LoRARank), NewProblem[float64](net, 60).adapt(o.LoRARank)
	got.dropout, want.dropout = o.Dropout, o.Dropout
	arrays := []*[]float64{&got.Parameters.W, &got.Parameters.M, &got.Parameters.V}
	for _, unused := range arrays[1+rule.Moments():] {
		*unused = nil
	}
	o.Rule = rule
	d, reference := got.Open(t, maker, o), want.Open(t, CPU, o)
	defer d.Close()
	gradient, table := simd.Alloc[float64](got.Layout.Size), got.Layout.Table()
	for i := range 24 {
		for _, device := range []kernels.Device[float64]{reference, d} {
			device.SetStepKey(kernels.StepKey(7, i))
			device.Load(&got.Samples, from(2*i), 10-i%7/6*3)
			device.Backpropagate(nil)
		}
		reference.Gradient(gradient, 0, len(gradient))
		byFormula(want, &o, StepOf(rule, i), gradient)
		var part []float64
		if i >= 20 {
			part = make([]float64, len(gradient))
			d.Gradient(part, 0, len(part))
		}
		if i < 22 || net.EmbeddingBag == nil {
			d.Update(StepOf(rule, i), 0, len(gradient), [][]float64{part})
			continue
		}
		rows := d.TableGradient()
		rows.Index, rows.Values = slices.Clone(rows.Index), slices.Clone(rows.Values)
		d.UpdateTable(StepOf(rule, i), []simd.Rows[float64]{rows.Within(0, 9), rows.Within(9, table.Rows)})
		d.Update(StepOf(rule, i), table.End(), len(gradient), [][]float64{part[table.End():]})
	}
	d.Fetch()
	for i, wanted := range [][]float64{want.Parameters.W, want.Parameters.M, want.Parameters.V}[:1+rule.Moments()] {
		expectClose(t, got, *arrays[i], want, wanted, 1e-10)
	}
	loss, sound := d.Loss()
	if wantLoss, _ := reference.Loss(); math.Abs(loss-wantLoss) > 1e-9 || sound != 24 {
		t.Errorf("%d steps have the loss %v, not %v", sound, loss, wantLoss)
	}
}

// byFormula updates every row of every panel with the portable kernel.
func byFormula(p *Problem[float64], o *kernels.Options, step *simd.Step, gradient []float64) {
	unit := simd.NewUnit[float64](simd.Portable)
	for l, shape := range p.Layout.Shapes {
		tuning := o.Tuning(p.Net, &shape)
		for _, panel := range p.Layout.Layers[l] {
			for row := range panel.Rows {
				lo, own := panel.Offset+row*panel.Stride, *step
				own.Decay = tuning.Decay * step.Decay
				own.Shrink = 1 - tuning.Decay*(1-step.Shrink)
				own.Limit = tuning.Limit
				if own.Number > 0 {
					own.Correct(own.Number - tuning.Start)
				}
				if row == 0 {
					own.Limit = tuning.BiasLimit
				} else if row > shape.In {
					own.Limit = tuning.SharedLimit
				}
				if !o.Lazy || !shape.Table ||
					slices.ContainsFunc(gradient[lo:][:panel.Stride], func(x float64) bool { return x != 0 }) {
					unit.Update(&own, p.Parameters.W[lo:], p.Parameters.Slice(lo, lo+panel.Stride),
						[][]float64{gradient}, lo)
				}
			}
		}
	}
}

func overflow(t *testing.T, maker Maker[float32]) {
	for _, activation := range kernels.Activations {
		for _, widths := range [][]int{{2, 3, 1}, {100, 130, 70, 3}} {
			Overflow(t, maker, kernels.Net{Widths: widths, Activation: activation, Loss: kernels.MSE})
		}
	}
}

// Overflow expects a NaN to reach the loss, and to stop the updates.
func Overflow(t *testing.T, maker Maker[float32], net kernels.Net) {
	var weights [2][]float32
	for k, steps := range []int{2, 4} {
		p := NewProblem[float32](net, 80)
		p.Samples.X.Set(47, 1, math.NaN())
		d := p.Open(t, maker, kernels.Options{})
		for i := range steps {
			d.Load(&p.Samples, from(20*i), 20)
			d.Backpropagate(nil)
			d.Update(StepOf(simd.Adam, i), 0, p.Layout.Size, [][]float32{nil})
		}
		if _, sound := d.Loss(); sound != 2 {
			t.Errorf("%v: %d of %d steps are sound, not 2", net, sound, steps)
		}
		d.Fetch()
		d.Close()
		weights[k] = p.Parameters.W
	}
	if !slices.Equal(weights[0], weights[1]) {
		t.Errorf("%v: the weights changed after a NaN", net)
	}
}
