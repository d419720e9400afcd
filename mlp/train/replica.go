package train

import (
	"github.com/convoy/convoy/internal/simd"
)

// A replica is most of an aggregator for ranks that each apply every step to weights of their own.
type replica[T simd.Float] struct {
	*trainer[T]
	own []T
}

func newReplica[T simd.Float](t *trainer[T]) replica[T] {
	return replica[T]{t, simd.Alloc[T](t.layout.Size)}
}

func (r *replica[T]) Parameters() simd.State[T] { return r.withMoments(r.own) }
func (r *replica[T]) Begin()                    {}
func (r *replica[T]) Await(int)                 {}
func (r *replica[T]) Free()                     {}

// weightsOnGPUs reports whether the true weights are there, and not on a host.
func (j *job) weightsOnGPUs() bool { return j.onGPUs && !j.asynchronous() }

// idle reports whether the rank only aggregates for GPUs, and so has no weights that keep up.
func (j *job) idle() bool { return j.onGPUs && j.gpu == nil }

func (r *replica[T]) apply(parts [][]T) {
	if !r.idle() {
		r.clock.enter(computing)
		r.device.Update(&r.update, 0, r.layout.Size, parts)
	}
	r.team.KeepAlive()
}

func (r *replica[T]) Collect() {
	if r.device.Fetch(); r.onGPUs && r.team.Size() > 1 {
		for _, array := range [][]T{r.parameters.W, r.parameters.M, r.parameters.V}[:1+r.Optimizer.Rule().Moments()] {
			passToRoot(r.team, 1, array)
		}
	}
}
