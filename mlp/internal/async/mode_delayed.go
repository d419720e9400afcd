package async

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// delayed is --mode delayed. A worker has two slots, so it computes the next gradient while rank 0 applies the last.
type delayed[T simd.Float] struct{ Settings }

var delayedTraits = traits{name: "delayed", lanes: 2, period: everyBatch, pushesGradients: true, slowsWithDelay: true}

// DelayScalings are the ways in which the rate of --mode delayed falls with a push's staleness.
var DelayScalings = []string{"none", "linear", "exponential", "adaptive"}

func newDelayed[T simd.Float](e *Exchange[T]) rule[T] { return delayed[T]{e.Settings} }

func (delayed[T]) Prepare(*worker[T])                  {}
func (delayed[T]) Learn(*worker[T], float64, int) bool { return true }
func (delayed[T]) Payload(w *worker[T]) *part[T]       { return &w.gradient }

func (r delayed[T]) Receive(l *learner[T], gradient *part[T], p pushed) bool {
	if p.staleness > r.MaxDelay {
		return false
	}
	x := r.DelayFactor * float64(p.staleness) / float64(r.MaxDelay)
	scale := 1.0
	switch r.DelayScaling {
	case "linear":
		scale = 1 - x
	case "exponential":
		scale = math.Exp(-x)
	case "adaptive":
		scale = 1 / (1 + x)
	}
	l.learn(gradient, p.rate*max(scale, 0.1), p.samples)
	return true
}
