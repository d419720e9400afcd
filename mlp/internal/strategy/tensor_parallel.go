package strategy

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// tensorParallel has a node's ranks work as the threads of one device, on one copy of the parameters and the batch.
// Each rank computes some panels of each layer for all samples, and updates those, so no weight passes between them.
type tensorParallel[T simd.Float] struct {
	single[T]
	parameters *nodeParameters[T]
	batches    *spmd.Window[byte]
}

var tensorParallelTraits = Traits{Bytes: nodeParameterBytes, WholeBatch: true}

func newTensorParallel[T simd.Float](e Env[T]) Strategy[T] {
	s := &tensorParallel[T]{Env: e, parameters: newNodeParameters(e, nil)}
	group := e.Device.Options.TensorParallel
	group.Barrier = func() { e.Clock.Barrier(e.Team) }
	bytes := cpu.SharedBytes[T](e.Plan.Net, e.Device.OptionsFor(e.Plan.LargestBatch))
	s.batches = ranks.RootWindow[byte](e.Team, bytes)
	group.Memory = s.batches.At(0, 0).Shared(bytes)
	return s
}

func (s *tensorParallel[T]) Parameters() simd.State[T] { return s.parameters.state }

func (s *tensorParallel[T]) Borrows() (weights, moments bool) {
	return s.parameters.borrowed(), s.parameters.borrowed()
}

func (s *tensorParallel[T]) Collect() {}

func (s *tensorParallel[T]) Free() {
	s.batches.Free()
	s.parameters.window.Free()
}
