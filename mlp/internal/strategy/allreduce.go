package strategy

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/metrics"
)

// allreduce is most of a strategy that gives every rank the sum of the gradients, on the hosts.
// The sum ends with one more cache line, whose first element is not 0 if the step lacked samples.
type allreduce[T simd.Float] struct {
	replica[T]
	total   *total[T]
	scratch []T // where the sum goes as its norm is taken
}

var allreduceTraits = Traits{Bytes: replicaBytes}

// sumLength returns the elements in a sum, with its last line.
func (e *Env[T]) sumLength() int { return e.Device.Layout.Size + simd.Line[T]() }

// beginRound returns the samples that the rank contributes, once its device has finished them.
func (a *allreduce[T]) beginRound(step *Step) int {
	a.Clock.Enter(metrics.Computing)
	samples := a.contribution(step)
	a.Clock.Enter(metrics.Communicating)
	return samples
}

// applySum applies the step, unless it lacked samples or its norm is not finite.
func (a *allreduce[T]) applySum(step *Step) {
	n := a.Device.Layout.Size
	if a.total.sum[n] != 0 {
		return
	}
	sum := a.total.part(0, n)
	if a.Plan.Clips() && !a.clip(step, a.total.unit.Reduce(a.scratch[:n], sum, 0)) {
		return
	}
	a.apply(step, sum)
}
