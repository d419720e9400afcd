package async

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
)

// A learner is weights, and the optimiser that updates them on the host: rank 0's, or a worker's own.
type learner[T simd.Float] struct {
	simd.State[T]
	optimizer *optim.Config
	updates   int
	last      simd.Step
	spans     kernels.Spans
	unit      *simd.Unit[T]
	parts     [1][]T
}

func newLearner[T simd.Float](state simd.State[T], optimizer *optim.Config, spans kernels.Spans) *learner[T] {
	return &learner[T]{State: state, optimizer: optimizer, spans: spans, unit: simd.NewUnit[T](simd.InUse())}
}

// only returns values as the one part of a gradient.
func (l *learner[T]) only(values []T) [][]T {
	l.parts[0] = values
	return l.parts[:]
}

func (l *learner[T]) norm(gradient []T) float64 {
	return math.Sqrt(l.unit.Reduce(gradient, l.only(gradient), 0))
}

func (l *learner[T]) nextStep(rate float64, samples int) simd.Step {
	l.last = l.optimizer.Step(l.updates, rate, samples)
	l.updates++
	return l.last
}

// learn takes an optimiser step with a gradient that is summed over some samples.
func (l *learner[T]) learn(gradient []T, rate float64, samples int) {
	step := l.nextStep(rate, samples)
	l.update(&step, l.W, gradient, 0, len(l.W))
}

// lookAhead writes the weights after some more steps like the last, but no further than its momentum reaches.
func (l *learner[T]) lookAhead(dst []T, steps float64) {
	if len(dst) == 0 {
		return
	}
	done := 0
	if steps > 0 && l.last.Rule != simd.SGD {
		// With no gradient and no decay, a step leaves the moments as they are.
		beta := l.last.Beta1
		rate := l.last.Rate * min(steps, beta/(1-beta))
		coast := simd.Step{Rule: l.last.Rule, Rate: rate, Shrink: 1, Beta1: 1, Beta2: 1, Epsilon: l.last.Epsilon}
		for _, s := range l.spans { // a frozen layer may have moments from before it froze
			copy(dst[done:s.Lo], l.W[done:s.Lo])
			l.unit.Update(&coast, dst[s.Lo:], l.Slice(s.Lo, s.Hi), l.only(l.W[s.Lo:]), 0)
			done = s.Hi
		}
	}
	simd.Copy(simd.As[byte](dst[done:]), simd.As[byte](l.W[done:]))
}

// update writes a range of the new weights into next, where they learn.
func (l *learner[T]) update(step *simd.Step, next, gradient []T, lo, hi int) {
	kernels.Update(l.unit, l.spans, step, &l.State, lo, hi, next[lo:], l.only(gradient[lo:]))
}

// mix sets dst to a·dst + b·src.
func (l *learner[T]) mix(dst []T, a float64, src []T, b float64) {
	step := simd.Step{Rule: simd.SGD, Rate: 1, Decay: 1 - a, Scale: -b}
	l.unit.Update(&step, dst, simd.State[T]{W: dst}, l.only(src), 0)
}

// approach moves the weights that learn a share of the way to others.
func (l *learner[T]) approach(others []T, share float64) {
	for _, s := range l.spans {
		l.mix(l.W[s.Lo:s.Hi], 1-share, others[s.Lo:s.Hi], share)
	}
}
