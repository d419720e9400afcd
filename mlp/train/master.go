package train

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
)

// A master is weights, and the optimiser that updates them on the host: rank 0's, or a worker's own.
type master[T simd.Float] struct {
	simd.State[T]
	optimizer *optim.Config
	updates   int
	last      simd.Step
	spans     kernels.Spans
	unit      *simd.Unit[T]
	parts     [1][]T
}

func newMaster[T simd.Float](state simd.State[T], optimizer *optim.Config, spans kernels.Spans) *master[T] {
	return &master[T]{State: state, optimizer: optimizer, spans: spans, unit: simd.NewUnit[T](simd.InUse())}
}

func (t *trainer[T]) spans() kernels.Spans {
	options := t.deviceOptions()
	return options.Spans(t.net, t.layout)
}

func (m *master[T]) nextStep(rate float64, samples int) simd.Step {
	m.updates++
	m.last = m.optimizer.Step(m.updates-1, rate, samples)
	return m.last
}

// learn takes an optimiser step with a gradient that is summed over some samples.
func (m *master[T]) learn(gradient []T, rate float64, samples int) {
	step := m.nextStep(rate, samples)
	m.update(&step, m.W, gradient, 0, len(m.W))
}

// foresee writes the weights after some more steps like the last, but no further than its momentum reaches.
func (m *master[T]) foresee(dst []T, steps float64) {
	if steps == 0 || m.last.Rule == simd.SGD || len(dst) == 0 {
		simd.Copy(simd.As[byte](dst), simd.As[byte](m.W))
		return
	}
	// With no gradient and no decay, a step leaves the moments as they are. A frozen layer's are zero.
	beta := m.last.Beta1
	coast := simd.Step{Rule: m.last.Rule, Rate: m.last.Rate * min(steps, beta/(1-beta)), Shrink: 1, Beta1: 1, Beta2: 1, Epsilon: m.last.Epsilon}
	m.parts[0] = m.W
	m.unit.Update(&coast, dst, m.State, m.parts[:], 0)
}

// update writes a range of the new weights into next, where they learn.
func (m *master[T]) update(step *simd.Step, next, gradient []T, lo, hi int) {
	m.parts[0] = gradient[lo:]
	kernels.Update(m.unit, m.spans, step, &m.State, lo, hi, next[lo:], m.parts[:])
}

// mix sets dst to a·dst + b·src.
func (m *master[T]) mix(dst []T, a float64, src []T, b float64) {
	m.parts[0] = src
	m.unit.Update(&simd.Step{Rule: simd.SGD, Rate: 1, Decay: 1 - a, Scale: -b}, dst, simd.State[T]{W: dst}, m.parts[:], 0)
}

// approach moves the weights that learn a share of the way to others.
func (m *master[T]) approach(others []T, share float64) {
	for _, s := range m.spans {
		m.mix(m.W[s.Lo:s.Hi], 1-share, others[s.Lo:s.Hi], share)
	}
}
