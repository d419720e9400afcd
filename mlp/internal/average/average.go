// Package average keeps an exponential moving average of the weights, on the host.
//
// Step t, from 1, would keep min(decay, t/(t+9)) of the average, so that the first weights are soon forgotten.
// To save time, the average looks at the weights only after every so many steps, and then moves as far as those steps
// would have together. Which steps those are depends only on the decay and on the size of the net.
package average

import "github.com/convoy/convoy/internal/simd"

// MaxDecay is the largest decay.
const MaxDecay = 0.999999

// An Average is of the range of the weights that one rank looks after.
type Average[T simd.Float] struct {
	// Values are the average as of the last update, of the weights from Lo on.
	Values []T
	Lo     int

	decay    float64
	interval int
	unit     *simd.Unit[T]
	parts    [1][]T
}

// New returns the average of the weights [lo, hi), which are whole cache lines, of a net with so many parameters.
func New[T simd.Float](decay float64, parameters, lo, hi int) *Average[T] {
	return &Average[T]{
		Values:   simd.Alloc[T](hi - lo),
		Lo:       lo,
		decay:    decay,
		interval: Interval(decay, parameters),
		unit:     simd.NewUnit[T](simd.InUse()),
	}
}

// Interval returns the steps from one update to the next: an eighth of those that the average remembers, up to a
// limit. That is 32, or more for a net so large that a pass over it could outlast many of its steps.
func Interval(decay float64, parameters int) int {
	eighth := int(1 / (1 - decay) / 8)
	return max(1, min(eighth, max(32, parameters>>16)))
}

// Due reports whether the average is updated after a step.
func (a *Average[T]) Due(step int) bool { return step%a.interval == 0 }

// Update takes in all the weights, after a step that is due.
func (a *Average[T]) Update(weights []T, step int) {
	a.approach(a.Values, weights, a.share(step-a.interval, step))
}

// Read writes the average after any step to its range of dst. It leaves the average as it is, so a run that goes on
// from here does not differ from one that never paused.
func (a *Average[T]) Read(dst, weights []T, step int) {
	a.approach(dst[a.Lo:], weights, a.share(step/a.interval*a.interval, step))
}

// share returns how far the average moves for the steps after from, up to to. It starts as the first weights it sees.
func (a *Average[T]) share(from, to int) float64 {
	if from == 0 {
		return 1
	}
	kept := 1.0
	for t := from + 1; t <= to; t++ {
		kept *= min(a.decay, float64(t)/float64(t+9))
	}
	return 1 - kept
}

// approach writes values - share (values - weights), which leaves a weight that never changes exactly as it is.
func (a *Average[T]) approach(dst, weights []T, share float64) {
	if len(a.Values) > 0 {
		a.parts[0] = weights[a.Lo:]
		step := simd.Step{Rule: simd.SGD, Rate: share, Decay: 1, Scale: -1}
		state := simd.State[T]{W: a.Values}
		a.unit.Update(&step, dst, state.All(), a.parts[:], 0)
	}
}
