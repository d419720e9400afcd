package cpu

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

func costOf(batch int, widths ...int) Cost {
	return CostOf(kernels.Net{Widths: widths}, simd.Float32, batch)
}

// The terms for more cores must leave alone the figures that were fitted on two.
func TestTwoCoresCostWhatWasFitted(t *testing.T) {
	for _, w := range []struct {
		cost                          Cost
		alone, gradients, activations float64 // the last two are what sharing adds, in microseconds
	}{
		{costOf(256, 54, 64, 64, 64, 7), 104.1, 9.7, 48.0},
		{costOf(128, 784, 256, 128, 10), 844.5, 143.6, 119.4},
		{costOf(1024, 1024, 1024, 1024, 1024, 10), 85_253.9, 1901.1, 2594.3},
	} {
		c := w.cost
		got := []float64{c.Alone(), c.ByGradients(2) - c.Alone()/2, c.ByActivations(2) - c.Alone()/2}
		for i, want := range []float64{w.alone, w.gradients, w.activations} {
			if math.Abs(got[i]/1000-want) > 0.1 {
				t.Errorf("the terms are %.0f ns, and term %d should be %v µs", got, i, want)
			}
		}
	}
}

func TestAStepTakesOnlyTheThreadsThatRepayIt(t *testing.T) {
	for name, c := range map[string]struct {
		cost        Cost
		least, most int // of 128
	}{
		"the sine set":  {costOf(64, 1, 8, 8, 8, 1), 1, 1},
		"tabular":       {costOf(256, 54, 64, 64, 64, 7), 8, 32},
		"one sample":    {costOf(1, 1024, 1024, 1024, 10), 2, 16},
		"Fashion-MNIST": {costOf(128, 784, 256, 128, 10), 8, 48},
		"a large batch": {costOf(65_536, 1024, 1024, 1024, 10), 128, 128},
	} {
		if got, _ := c.cost.Threads(128); got < c.least || got > c.most {
			t.Errorf("%s takes %d threads, not %d to %d", name, got, c.least, c.most)
		}
	}
	for work, want := range map[int]int{1: 1, 2 << 17: 2, 16 << 17: 16, 64 << 17: 32, 1 << 27: 128} {
		if got := threadsForWork(work); got != want {
			t.Errorf("%d multiplications take %d threads, not %d", work, got, want)
		}
	}
}

func TestNoCostPromisesMoreThanItsCores(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		widths := rapid.SliceOfN(rapid.IntRange(1, 5000), 2, 5).Draw(t, "widths")
		c := costOf(rapid.IntRange(1, 10_000).Draw(t, "batch"), widths...)
		most := rapid.IntRange(1, 256).Draw(t, "most")
		threads, time := c.Threads(most)
		if threads > most || time > c.Alone() || !(time*float64(threads) >= c.Alone()) {
			t.Fatalf("%d threads take %v, and one takes %v", threads, time, c.Alone())
		}
	})
}
