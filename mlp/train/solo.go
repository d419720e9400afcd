package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
)

// solo reports whether one device takes all the samples, and can also do any clipping.
func (j *job) solo() bool {
	if j.onGPUs {
		return j.weightsOnGPUs() && j.team.Size() <= 2 && j.Aggregate != ncclName
	}
	return j.rootTakesAll && j.Optimizer.Clip == 0
}

// A solo has nothing to aggregate, so the gradient stays on its device. It never waits for the device.
type solo[T simd.Float] struct {
	replica[T]
	ownGradient [1][]T
}

func (s *solo[T]) Round(samples int) {
	if samples > 0 {
		s.apply(s.ownGradient[:])
	}
}

func (s *solo[T]) Collect() {
	if s.replica.Collect(); !s.onGPUs {
		collectives.Broadcast(s.team, s.own, 0)
	}
}
