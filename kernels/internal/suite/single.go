package suite

import (
	"math"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Course is some steps in float32, whose batches have Capacity rows or fewer.
type Course struct {
	Net kernels.Net
	kernels.Options
	Steps    int
	Weighted bool // the rows have weights
}

// follow takes the steps. One batch is short, and the last gradient goes through the host.
func (c *Course) follow[T simd.Float](t *testing.T, maker Maker[T]) (p *Problem[T], loss float64) {
	p = NewProblem[T](c.Net, c.Capacity+c.Steps).adapt(c.LoRARank)
	for _, unused := range []*[]T{&p.Parameters.M, &p.Parameters.V}[c.Rule.Moments():] {
		*unused = nil
	}
	if c.Weighted {
		p.weigh()
	}
	o := c.Options
	o.Threads = 1
	if c.Net.EmbeddingBag != nil {
		o.Entries = p.Samples.Sparse.Total * c.Net.EmbeddingBag.Bags
	}
	d, err := maker(p.Net, p.Parameters, o)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	for i := range c.Steps {
		rows := c.Capacity
		if i == 1 {
			rows = rows/3 + 1
		}
		d.SetStepKey(kernels.StepKey(7, i))
		d.Load(&p.Samples, from(i), rows)
		d.Backpropagate(nil)
		var part []T
		if i == c.Steps-1 {
			part = make([]T, p.Layout.Size)
			d.Gradient(part, 0, len(part))
		}
		step := StepOf(c.Rule, i)
		step.Scale = 1 / float64(rows)
		step.Epsilon = 0.1 // or else Adam would magnify the rounding of gradients near zero
		d.Update(step, 0, p.Layout.Size, [][]T{part})
	}
	d.Fetch()
	loss, sound := d.Loss()
	if sound != c.Steps {
		t.Fatalf("%d of %d steps are sound", sound, c.Steps)
	}
	return p, loss
}

// Error returns how far the course on a device is from the same in float64 on the CPU: the largest relative error of
// the loss, of the weights' change, and of each moment.
func (c *Course) Error(t *testing.T, maker Maker[float32]) float64 {
	got, loss := c.follow(t, maker)
	want, wantLoss := c.follow(t, CPU[float64])
	before := NewProblem[float64](c.Net, c.Capacity+c.Steps).adapt(c.LoRARank).Parameters
	worst := math.Abs(loss/wantLoss - 1)
	arrays := [][3]any{
		{got.Parameters.W, want.Parameters.W, before.W},
		{got.Parameters.M, want.Parameters.M, before.M},
		{got.Parameters.V, want.Parameters.V, before.V},
	}
	for _, array := range arrays[:1+c.Rule.Moments()] {
		ours := array[0].([]float32)
		theirs := array[1].([]float64)
		start := array[2].([]float64)
		var errors, changes float64
		for k, at := range want.used {
			errors += square(float64(ours[got.used[k]]) - theirs[at])
			changes += square(theirs[at] - start[at])
		}
		worst = max(worst, math.Sqrt(errors/changes))
	}
	return worst
}

func square(x float64) float64 { return x * x }

// GradientError returns the relative error of a device's gradient in float32.
func GradientError(t *testing.T, maker Maker[float32], net kernels.Net, rows int) float64 {
	p, want := NewProblem[float32](net, rows), NewProblem[float64](net, rows)
	_, gradient := p.gradientBy(t, maker, kernels.Options{})
	_, wantGradient := want.gradientBy(t, CPU, kernels.Options{})
	var errors, squares float64
	for k, at := range want.used {
		errors += square(float64(gradient[p.used[k]]) - wantGradient[at])
		squares += square(wantGradient[at])
	}
	return math.Sqrt(errors / squares)
}
