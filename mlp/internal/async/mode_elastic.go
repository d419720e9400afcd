package async

import "github.com/convoy/convoy/internal/simd"

// elastic is --mode elastic. Rank 0's weights are the centre. A worker takes Tau steps,
// pulled toward the centre that it started from, and then blends into it and restarts.
type elastic[T simd.Float] struct {
	Settings
	centre []T // a worker's copy
}

var elasticTraits = traits{name: "elastic", lanes: 1}

func newElastic[T simd.Float](e *Exchange[T]) rule[T] { return &elastic[T]{Settings: e.Settings} }

func (r *elastic[T]) Prepare(w *worker[T]) {
	if w.pending.Batches == 0 {
		r.centre = append(r.centre[:0], w.own.W...)
	}
}

func (r *elastic[T]) Learn(w *worker[T], rate float64, samples int) bool {
	w.own.learn(w.gradient, rate, samples)
	w.own.approach(r.centre, rate*r.Alpha)
	return w.pending.Batches == r.Tau
}

func (r *elastic[T]) Payload(w *worker[T]) []T { return w.own.W }

// Receive drops stale weights, which would drag the centre back to where it was.
func (r *elastic[T]) Receive(l *learner[T], weights []T, p pushed) bool {
	if p.staleness > r.MaxStaleness {
		return false
	}
	l.approach(weights, 1-r.Beta)
	return true
}
