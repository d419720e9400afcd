package async

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// parameterServer is --mode async. A worker pushes gradients, and waits for the weights that result.
// With PushEvery, it takes local steps in between, and pushes the sum of their gradients.
type parameterServer[T simd.Float] struct {
	Settings
	sum gradientSum[T] // on a worker that takes local steps
}

var parameterServerTraits = traits{
	name:            "async",
	lanes:           1,
	period:          func(s *Settings) int { return s.PushEvery },
	pushesGradients: true,
}

// StaleScalings are the ways in which the rate of --mode async falls with a push's staleness.
var StaleScalings = []string{"inverse", "exponential"}

func newParameterServer[T simd.Float](e *Exchange[T]) rule[T] {
	return &parameterServer[T]{Settings: e.Settings, sum: gradientSum[T]{merger: simd.NewMerger[T]()}}
}

func (r *parameterServer[T]) Prepare(*worker[T]) {}

func (r *parameterServer[T]) Learn(w *worker[T], rate float64, samples int) bool {
	if r.PushEvery == 1 {
		return true
	}
	if w.pending.Batches == 1 {
		r.sum.set(&w.gradient)
	} else {
		r.sum.add(&w.gradient)
	}
	w.own.learn(&w.gradient, rate, samples)
	// Pushing early refreshes the worker before its sum would be dropped.
	return w.pending.Batches == r.PushEvery || 2*(w.latestVersion()-w.pending.Version) > r.MaxStaleness
}

func (r *parameterServer[T]) Payload(w *worker[T]) *part[T] {
	if r.PushEvery == 1 {
		return &w.gradient
	}
	return &r.sum.part
}

// Receive takes one step for the sum of several batches, as long as all of theirs together.
func (r *parameterServer[T]) Receive(l *learner[T], gradient *part[T], p pushed) bool {
	if p.staleness > r.MaxStaleness {
		return false
	}
	scale := 1 / (1 + 0.1*float64(p.staleness))
	if r.StaleScaling == "exponential" {
		scale = math.Pow(r.StaleFactor, float64(p.staleness))
	}
	l.learn(gradient, p.rate*scale*float64(p.batches), p.samples)
	return true
}
