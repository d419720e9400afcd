package async

import (
	"iter"
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/optim"
)

// A learner is weights, and the optimiser that updates them on the host: a server's, or a worker's own.
type learner[T simd.Float] struct {
	simd.State[T]
	optimizer *optim.Config
	updates   int
	last      simd.Step
	spans     kernels.Spans
	unit      *simd.Unit[T]
	parts     [1][]T
	// lead is the steps that a server's next answer looks ahead, if it applies the push.
	lead float64

	// table updates a table's rows, as a device does. If it is lazy, a row's momentum moves it only when a batch
	// touches it, so lazyOptimizer is the one that no damping has changed.
	table         kernels.Device[T]
	lazyOptimizer *optim.Config
	tableStep     simd.Step
	rows          [1]simd.Rows[T]
}

func newLearner[T simd.Float](state simd.State[T], optimizer *optim.Config, spans kernels.Spans) *learner[T] {
	return &learner[T]{State: state, optimizer: optimizer, spans: spans, unit: simd.NewUnit[T](simd.InUse())}
}

// newLearner returns one that treats the layers as a device with these options does.
func (e *Exchange[T]) newLearner(state simd.State[T], optimizer *optim.Config, options kernels.Options) *learner[T] {
	l := newLearner(state, optimizer, options.Spans(e.Plan.Net, e.Device.Layout))
	if e.mostRows() == 0 {
		return l
	}
	options.Threads = 1
	table, err := cpu.New(e.Plan.Net, kernels.Parameters[T]{State: state}, options)
	if err != nil {
		e.Team.Fail(err)
	}
	l.table = table
	if options.Lazy {
		l.lazyOptimizer = &e.Plan.Optimizer
	}
	return l
}

// only returns values as the one part of a gradient.
func (l *learner[T]) only(values []T) [][]T {
	l.parts[0] = values
	return l.parts[:]
}

func (l *learner[T]) norm(gradient *part[T]) float64 {
	squares := 0.0
	for _, values := range [][]T{gradient.rows.Values, gradient.dense} {
		if len(values) > 0 {
			squares += l.unit.Reduce(values, l.only(values), 0)
		}
	}
	return math.Sqrt(squares)
}

func (l *learner[T]) nextStep(rate float64, samples int) simd.Step {
	l.last = l.optimizer.Step(l.updates, rate, samples)
	l.updates++
	return l.last
}

// learn takes an optimiser step with a gradient that is summed over some samples.
func (l *learner[T]) learn(gradient *part[T], rate float64, samples int) {
	l.nextStep(rate, samples)
	if l.looksAheadInUpdate() {
		l.updateAhead(gradient)
	} else if len(gradient.dense) > 0 {
		l.update(&l.last, gradient.start, l.W[gradient.start:], gradient.dense)
	}
	if l.table == nil {
		return
	}
	l.tableStep = l.last
	if l.lazyOptimizer != nil {
		l.tableStep = l.lazyOptimizer.Step(l.updates-1, rate, samples)
	}
	l.rows[0] = gradient.rows
	l.table.UpdateTable(&l.tableStep, l.rows[:])
}

// looksAheadInUpdate reports whether learn leaves the look-ahead of the dense layers in place of their gradient.
// That saves Adam a second root and division for each weight.
func (l *learner[T]) looksAheadInUpdate() bool { return l.lead > 0 && l.last.Rule == simd.Adam }

func (l *learner[T]) updateAhead(gradient *part[T]) {
	values, start := gradient.dense, gradient.start
	done, end := start, start+len(values)
	for _, s := range l.spans.From(start) {
		lo, hi := max(start, s.Lo), min(end, s.Hi)
		if lo >= hi {
			break
		}
		copy(values[done-start:], l.W[done:lo])
		own := l.last
		s.Adjust(&own)
		l.unit.UpdateAhead(&own, l.Slice(lo, hi), l.only(values), lo-start, l.withinReach(l.lead))
		done = hi
	}
	copy(values[done-start:], l.W[done:end])
}

// withinReach limits a number of steps to those that the last step's momentum reaches.
func (l *learner[T]) withinReach(steps float64) float64 {
	return min(steps, l.last.Beta1/(1-l.last.Beta1))
}

// lookAhead writes the weights after some more steps like the last, but no further than its momentum reaches.
func (l *learner[T]) lookAhead(dst *part[T], steps float64) {
	// With no gradient and no decay, a step leaves the moments as they are.
	rate := l.last.Rate * l.withinReach(steps)
	coast := simd.Step{Rule: l.last.Rule, Rate: rate, Shrink: 1, Beta1: 1, Beta2: 1, Epsilon: l.last.Epsilon}
	for at, values := range dst.runs() {
		done, end := at, at+len(values)
		waitsForGradient := l.lazyOptimizer != nil && at < dst.start
		if steps > 0 && l.last.Rule != simd.SGD && !waitsForGradient {
			for lo, hi := range l.learning(at, end) { // a frozen layer may have moments from before it froze
				copy(values[done-at:], l.W[done:lo])
				l.unit.Update(&coast, values[lo-at:], l.Slice(lo, hi), l.only(l.W[lo:]), 0)
				done = hi
			}
		}
		simd.Copy(simd.As[byte](values[done-at:]), simd.As[byte](l.W[done:end]))
	}
}

// learning yields the ranges within [lo, hi) that learn.
func (l *learner[T]) learning(lo, hi int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for _, s := range l.spans.From(lo) {
			if s.Lo >= hi || !yield(max(lo, s.Lo), min(hi, s.Hi)) {
				return
			}
		}
	}
}

// update writes into next the new weights from an offset on, where they learn.
func (l *learner[T]) update(step *simd.Step, offset int, next, gradient []T) {
	kernels.Update(l.unit, l.spans, step, &l.State, offset, offset+len(gradient), next, l.only(gradient))
}

// mix sets dst to a·dst + b·src.
func (l *learner[T]) mix(dst []T, a float64, src []T, b float64) {
	step := simd.Step{Rule: simd.SGD, Rate: 1, Decay: 1 - a, Scale: -b}
	state := simd.State[T]{W: dst}
	l.unit.Update(&step, dst, state.All(), l.only(src), 0)
}

// approach moves the weights that learn a share of the way to others.
func (l *learner[T]) approach(others *part[T], share float64) {
	for at, values := range others.runs() {
		for lo, hi := range l.learning(at, at+len(values)) {
			l.mix(l.W[lo:hi], 1-share, values[lo-at:hi-at], share)
		}
	}
}
