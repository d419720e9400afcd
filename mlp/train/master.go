package train

import (
	"slices"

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
	ranges    [][2]int // of the layers that learn
	unit      *simd.Unit[T]
	parts     [1][]T
}

func newMaster[T simd.Float](state simd.State[T], optimizer *optim.Config, layout *kernels.Layout, frozen []int) *master[T] {
	m := &master[T]{State: state, optimizer: optimizer, unit: simd.NewUnit[T](simd.InUse())}
	for l := range layout.Layers {
		if lo, hi := layout.Range(l); !slices.Contains(frozen, l) {
			m.ranges = append(m.ranges, [2]int{lo, hi})
		}
	}
	return m
}

func (m *master[T]) nextStep(rate float64, samples int) simd.Step {
	m.updates++
	m.last = m.optimizer.Step(m.updates-1, rate, samples)
	return m.last
}

// learn takes an optimiser step with a gradient that is summed over some samples.
func (m *master[T]) learn(gradient []T, rate float64, samples int) {
	step := m.nextStep(rate, samples)
	for _, r := range m.ranges {
		m.update(&step, m.W, gradient, r[0], r[1])
	}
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
	m.update(&coast, dst, m.W, 0, len(dst))
}

// update writes a range of the new weights into next.
func (m *master[T]) update(step *simd.Step, next, gradient []T, lo, hi int) {
	state := simd.State[T]{W: m.W[lo:hi], M: m.M[min(lo, len(m.M)):], V: m.V[min(lo, len(m.V)):]}
	m.parts[0] = gradient
	m.unit.Update(step, next[lo:], state, m.parts[:], lo)
}

// mix sets dst to a·dst + b·src.
func (m *master[T]) mix(dst []T, a float64, src []T, b float64) {
	m.parts[0] = src
	m.unit.Update(&simd.Step{Rule: simd.SGD, Rate: 1, Decay: 1 - a, Scale: -b}, dst, simd.State[T]{W: dst}, m.parts[:], 0)
}

// approach moves the weights that learn a share of the way to others.
func (m *master[T]) approach(others []T, share float64) {
	for _, r := range m.ranges {
		m.mix(m.W[r[0]:r[1]], 1-share, others[r[0]:r[1]], share)
	}
}
