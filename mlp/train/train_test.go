package train

import (
	"runtime"
	"testing"

	"github.com/convoy/convoy/spmd"
)

func TestAStepAllocatesNothing(t *testing.T) {
	const steps = 20_000
	for ranks, clip := range map[int]float64{1: 0, 2: 0, 3: 1} {
		var first, last runtime.MemStats
		c := Defaults()
		c.Out, c.Hidden, c.Batch, c.Steps, c.Optimizer.Clip = t.TempDir(), []int{40, 130}, 48, steps, clip
		spmd.RunGoroutines(ranks, func(world *spmd.Team) error {
			c := c
			c.OnProgress = func(p Progress) {
				if world.Rank() == 0 && p.Step == 0 {
					runtime.ReadMemStats(&first)
				} else if world.Rank() == 0 && p.Step == steps {
					runtime.ReadMemStats(&last)
				}
			}
			_, err := Run(t.Context(), world, c)
			return err
		})
		// What there is comes from the hundred or so meetings between steps.
		if n := last.Mallocs - first.Mallocs; n > steps/20 {
			t.Errorf("%d ranks allocate %d times in %d steps", ranks, n, steps)
		}
	}
}
