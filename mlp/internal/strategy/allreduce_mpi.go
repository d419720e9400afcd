package strategy

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// mpiAllreduce is the baseline, which sums the whole gradient with one MPI_Allreduce.
type mpiAllreduce[T simd.Float] struct {
	allreduce[T]
	gradient []T
}

func newMPIAllreduce[T simd.Float](e Env[T]) Strategy[T] {
	s := &mpiAllreduce[T]{Env: e, gradient: simd.Alloc[T](e.sumLength())}
	s.total = newTotal(simd.Alloc[T](e.sumLength()))
	s.scratch = s.total.sum
	return s
}

func (s *mpiAllreduce[T]) Round(step *Step) {
	n := s.Device.Layout.Size
	if s.beginRound(step) > 0 {
		s.Produce(s.gradient[:n], 0, n)
	} else {
		clear(s.gradient)
	}
	if s.Device.FailedAt > 0 {
		s.gradient[n] = 1
	}
	spmd.PlainAllreduce(s.Team, s.total.sum, s.gradient)
	s.applySum(step)
}
