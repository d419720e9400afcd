package strategy

import (
	"fmt"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// nccl sums the workers' gradients with NCCL's allreduce, on any number of nodes.
type nccl[T simd.Float] struct{ gpuSum[T] }

func openNCCL[T simd.Float](e Env[T]) (Strategy[T], error) {
	s := &nccl[T]{newGPUSum(e)}
	if err := s.join(); err != nil {
		return nil, fmt.Errorf("--aggregate nccl: %w", err)
	}
	return s, nil
}

func (s *nccl[T]) join() (err error) {
	if err := s.checkOwnGPUs(); err != nil {
		return err
	}
	if !s.Device.Idle() {
		if err := s.Team.Busy(cuda.LoadNCCL); err != nil {
			return err
		}
	}
	group := make([]cuda.NCCLGroup, 1)
	if s.worker == 0 {
		group[0], err = cuda.NewNCCLGroup()
		if err != nil {
			return err
		}
	}
	collectives.Broadcast(s.Team, group, plan.FirstGPURank(s.Team.Size()))
	if s.Device.Idle() {
		return nil
	}
	if err := s.openExchange(0, 0); err != nil {
		return err
	}
	return s.exchange.JoinNCCL(group[0], s.worker, s.workers)
}

// checkOwnGPUs refuses workers that share a GPU, as NCCL would, but by their ranks.
func (s *nccl[T]) checkOwnGPUs() error {
	var own [16]byte
	if s.Device.GPU != nil {
		own = s.Device.GPU.UUID
	}
	gpus := ranks.Gather(s.Team, own)
	users := map[[16]byte]int{}
	for rank := plan.FirstGPURank(len(gpus)); rank < len(gpus); rank++ {
		if other, taken := users[gpus[rank]]; taken {
			return fmt.Errorf("ranks %d and %d share a GPU, and NCCL needs one for each; "+
				"run fewer ranks, or leave the flag out", other, rank)
		}
		users[gpus[rank]] = rank
	}
	return nil
}

func (s *nccl[T]) Round(step *Step) {
	samples := 0
	if !s.Device.Idle() {
		s.stageGradient(step)
		samples = s.contribution(step)
	}
	s.Clock.Enter(metrics.Waiting)
	total := collectives.AllreduceValue(s.Team, samples, spmd.Sum)
	s.Clock.Enter(metrics.Communicating)
	if total != step.Samples {
		return
	}
	if !s.Device.Idle() {
		s.Device.CUDA.Allreduce(s.exchange, samples > 0)
	}
	s.applySum(step)
}
