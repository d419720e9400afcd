package strategy

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// single is for one device that takes all the samples. It has nothing to sum, so the gradient stays on the device,
// and it never waits for the device.
type single[T simd.Float] struct {
	replica[T]
	ownGradient [1][]T
}

var singleTraits = Traits{
	Bytes:       func(p *plan.Plan, s Sizes) int { return s.Array * (s.NodeRanks + p.Moments()) },
	OneDevice:   true,
	DeviceClips: true,
}

func newSingle[T simd.Float](e Env[T]) Strategy[T] { return &single[T]{Env: e} }

func (s *single[T]) Round(step *Step) {
	if step.Own > 0 {
		s.apply(step, s.ownGradient[:])
	}
}

func (s *single[T]) Collect() {
	s.replica.Collect()
	if !s.Plan.Cluster.GPUs {
		collectives.Broadcast(s.Team, s.Device.Parameters.W, 0)
	}
}
