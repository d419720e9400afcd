package async

import "github.com/convoy/convoy/internal/simd"

// elastic is --mode elastic. The servers' weights are the centre. A worker takes Tau steps,
// pulled toward the centre that it started from, and then blends into it and restarts.
// Of a table, it handles only the rows that those steps touch.
type elastic[T simd.Float] struct {
	Settings
	centre part[T] // a worker's copy, and at last its payload
}

var elasticTraits = traits{name: "elastic", lanes: 1, period: func(s *Settings) int { return s.Tau }}

func newElastic[T simd.Float](e *Exchange[T]) rule[T] { return &elastic[T]{Settings: e.Settings} }

func (r *elastic[T]) Prepare(w *worker[T]) {
	if w.pending.Batches == 0 {
		r.centre.copy(w.received)
	}
}

func (r *elastic[T]) Learn(w *worker[T], rate float64, samples int) bool {
	w.own.learn(&w.gradient, rate, samples)
	w.own.approach(&r.centre, rate*r.Alpha)
	return w.pending.Batches == r.Tau
}

func (r *elastic[T]) Payload(w *worker[T]) *part[T] {
	r.centre.gather(w.own.W)
	return &r.centre
}

// Receive drops stale weights, which would drag the centre back to where it was.
func (r *elastic[T]) Receive(l *learner[T], weights *part[T], p pushed) bool {
	if p.staleness > r.MaxStaleness {
		return false
	}
	l.approach(weights, 1-r.Beta)
	return true
}
