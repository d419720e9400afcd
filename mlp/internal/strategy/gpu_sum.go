package strategy

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cuda"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// gpuSum is most of a strategy that sums the workers' gradients on their GPUs. The hosts pass only
// slots' numbers and counts of samples. [cuda.Exchange] has the stages of a round.
type gpuSum[T simd.Float] struct {
	replica[T]
	worker, workers int            // this rank's number among them, which is -1 on an idle rank 0
	exchange        *cuda.Exchange // nil on an idle rank
	partsSum        []T            // the gradient of a batch that ran in parts
}

var gpuSumTraits = Traits{Bytes: replicaBytes, DeviceClips: true, Note: ", summed on the GPUs"}

func newGPUSum[T simd.Float](e Env[T]) gpuSum[T] {
	first := plan.FirstGPURank(e.Team.Size())
	return gpuSum[T]{
		Env:     e,
		worker:  e.Team.Rank() - first,
		workers: e.Team.Size() - first,
	}
}

// openExchange gives a worker its memory for the sum, with slots for so many peers.
func (s *gpuSum[T]) openExchange(worker, peers int) (err error) {
	s.exchange, err = cuda.NewExchange[T](s.Device.GPU, s.Plan.Net, s.Device.GPUOptionsFor(1), worker, peers)
	return err
}

// stageGradient leaves a worker's gradient on its GPU, and reports whether it has one.
func (s *gpuSum[T]) stageGradient(step *Step) bool {
	s.Clock.Enter(metrics.Computing)
	d := s.Device
	if step.Own == 0 || d.FailedAt > 0 {
		d.CUDA.Wait() // for the last update, which reads the sum
		return false
	}
	if d.InParts() {
		if s.partsSum == nil {
			s.partsSum = simd.Alloc[T](d.Layout.Size)
		}
		d.Gradient(s.partsSum, 0, len(s.partsSum))
		d.CUDA.SetGradient(s.partsSum)
	}
	return true
}

func (s *gpuSum[T]) applySum(step *Step) {
	s.Clock.Enter(metrics.Computing)
	if !s.Device.Idle() && !s.Device.CUDA.UpdateBySum(s.exchange, &step.Update) {
		s.Device.FailedAt = step.Number
	}
}

func (s *gpuSum[T]) Free() {
	if s.exchange != nil {
		s.exchange.Disconnect()
	}
	s.Team.Barrier()
	if s.exchange != nil {
		s.exchange.Close()
	}
}
