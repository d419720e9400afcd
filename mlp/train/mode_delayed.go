package train

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// delayed is --mode delayed. A worker has two slots, so it computes the next gradient while rank 0 applies the last.
type delayed[T simd.Float] struct{ Asynchrony }

func (delayed[T]) Prepare(*worker[T])                  {}
func (delayed[T]) Learn(*worker[T], float64, int) bool { return true }
func (delayed[T]) Payload(w *worker[T]) []T            { return w.gradient }

func (r delayed[T]) Receive(m *master[T], gradient []T, p pushed) bool {
	if p.staleness > r.MaxDelay {
		return false
	}
	x, scale := r.DelayFactor*float64(p.staleness)/float64(r.MaxDelay), 1.0
	switch r.DelayScaling {
	case "linear":
		scale = 1 - x
	case "exponential":
		scale = math.Exp(-x)
	case "adaptive":
		scale = 1 / (1 + x)
	}
	m.learn(gradient, p.rate*max(scale, 0.1), p.samples)
	return true
}
