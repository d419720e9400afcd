package train

import (
	"runtime"
	"testing"

	"github.com/convoy/convoy/spmd"
)

func allocations(t *testing.T, ranks, steps int) int {
	var first, last runtime.MemStats
	c := Defaults()
	c.Out = t.TempDir()
	c.Hidden = []int{40, 130}
	c.Batch = 48
	c.Steps = steps
	c.Optimizer.Clip = float64(ranks / 3)
	spmd.RunGoroutines(ranks, func(world *spmd.Team) error {
		c := c
		c.OnProgress = func(p Progress) {
			stats := &first
			if p.Step == steps {
				stats = &last
			} else if p.Step > 0 {
				return
			}
			world.Barrier() // so that no rank is still setting up, or is finishing already
			if world.Rank() == 0 {
				runtime.ReadMemStats(stats)
			}
			world.Barrier()
		}
		_, err := Run(t.Context(), world, c)
		return err
	})
	return int(last.Mallocs - first.Mallocs)
}

func TestAStepAllocatesNothing(t *testing.T) {
	// Short of a hundred steps, memory is not measured, so what there is comes from a few sync points.
	for _, ranks := range []int{1, 2, 3} {
		if more := allocations(t, ranks, 99) - allocations(t, ranks, 9); more >= 90 {
			t.Errorf("%d ranks allocate %d times in 90 steps", ranks, more)
		}
	}
}
