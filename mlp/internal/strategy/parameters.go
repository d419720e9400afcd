package strategy

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// WithMoments returns the weights, with so many new arrays of moments.
func WithMoments[T simd.Float](weights []T, moments int) simd.State[T] {
	state := simd.State[T]{W: weights}
	if moments > 0 {
		state.M = simd.Alloc[T](len(weights))
	}
	if moments > 1 {
		state.V = simd.Alloc[T](len(weights))
	}
	return state
}

// moments returns the arrays that the optimiser keeps.
func (e *Env[T]) moments() [][]T {
	all := [][]T{e.Device.Parameters.M, e.Device.Parameters.V}
	return all[:e.Plan.Moments()]
}

// A replica is most of a strategy whose ranks each apply every step to parameters of their own.
type replica[T simd.Float] struct{ Env[T] }

// replicaBytes allows each rank its weights and moments, a gradient and a sum.
func replicaBytes(p *plan.Plan, s Sizes) int { return s.Array * s.NodeRanks * (3 + p.Moments()) }

func (r *replica[T]) Parameters() simd.State[T] {
	return WithMoments(simd.Alloc[T](r.Device.Layout.Size), r.Plan.Moments())
}

func (r *replica[T]) Borrows() (weights, moments bool) { return false, false }
func (r *replica[T]) Begin()                           {}
func (r *replica[T]) Await(int)                        {}
func (r *replica[T]) BytesSent() int                   { return 0 }
func (r *replica[T]) Free()                            {}

// apply updates all the weights by the sum of the parts.
func (r *replica[T]) apply(step *Step, parts [][]T) {
	if !r.Device.Idle() {
		r.Clock.Enter(metrics.Computing)
		r.Device.Update(&step.Update, 0, r.Device.Layout.Size, parts)
	}
	r.Team.KeepAlive()
}

func (r *replica[T]) Collect() {
	r.Device.Fetch()
	if !r.Plan.Cluster.GPUs {
		return
	}
	first := plan.FirstGPURank(r.Team.Size())
	ranks.PassToRoot(r.Team, first, r.Device.Parameters.W)
	for _, moment := range r.moments() {
		ranks.PassToRoot(r.Team, first, moment)
	}
}

// nodeParameters are one copy of the weights and moments for all the ranks of a node.
type nodeParameters[T simd.Float] struct {
	state  simd.State[T]
	window *spmd.Window[T]
}

func nodeParameterBytes(p *plan.Plan, s Sizes) int { return s.Array * (1 + p.Moments()) }

// newNodeParameters also makes the weights, if it is given none.
func newNodeParameters[T simd.Float](e Env[T], weights []T) *nodeParameters[T] {
	arrays := [3][]T{weights}
	missing := arrays[:1+e.Plan.Moments()]
	if weights != nil {
		missing = missing[1:]
	}
	size := e.Device.Layout.Size
	window := ranks.RootWindow[T](e.Team.Node(), len(missing)*size)
	for i := range missing {
		missing[i] = window.At(0, i*size).Shared(size)
	}
	return &nodeParameters[T]{simd.State[T]{W: arrays[0], M: arrays[1], V: arrays[2]}, window}
}

// borrowed reports whether another rank fills the arrays.
func (n *nodeParameters[T]) borrowed() bool { return n.window.Team().Rank() > 0 }
