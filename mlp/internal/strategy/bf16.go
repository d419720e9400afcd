package strategy

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// shareCopy gives the ranks of one node a copy of the weights in bf16, which an update writes and their passes read.
// So half as many bytes pass between their cores. The weights in float32 are updated in the result itself, where all
// ranks find the biases and the other layers.
func (s *slots[T]) shareCopy() {
	size := s.Device.Layout.Size + simd.Line[simd.BF16]()
	s.bf16 = ranks.RootWindow[simd.BF16](s.Team, size)
	o := &s.Device.Options
	o.Shared = true
	o.BF16.Copy = s.bf16.At(0, 0).Shared(size)
	o.BF16.ReadsMasters = !s.Plan.Sharded && s.Team.Rank() == 0
	s.slots.Source = func(lo, hi int) []T {
		if o.BF16.ReadsMasters {
			return nil
		}
		return simd.As[T](o.BF16.Copy[lo:hi])
	}
}
