package async

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/strategy"
	"github.com/convoy/convoy/spmd"
)

// Env is all that an asynchronous run works with.
type Env[T simd.Float] struct {
	strategy.Env[T]
	Settings Settings
	Seed     uint64
	// State is the trainer's, which rank 0 advances.
	State *checkpoint.State
	// Samples are the training set, and Order returns an epoch's order of them from a position on.
	Samples *kernels.Samples
	Order   func(epoch, start int) sampler.Order
}

// An Exchange is what the ranks of an asynchronous run share. It is a [strategy.Store].
type Exchange[T simd.Float] struct {
	Env[T]
	traits
	rule    rule[T]
	weights []T
	inbox   *collectives.Inbox[header, T]
	words   *spmd.Window[int64]
	shared  *spmd.Window[T] // the weights, in a mode that shares them
	inPlace bool            // this worker's weights are that window itself
}

// Traits are those of every mode. Each rank has weights and moments, a gradient, a copy for its rule, and slots.
var Traits = strategy.Traits{
	Bytes: func(p *plan.Plan, s strategy.Sizes) int { return s.Array * s.NodeRanks * (5 + p.Moments()) },
}

// The words on rank 0, a cache line apart.
const (
	ticketWord = 8 * iota
	versionWord
	writersWord
	wordCount
)

// A header comes before a push's payload, and before rank 0's answer.
type header struct {
	Version int // of the weights that the worker started from; in an answer, of those that it has
	Batches int
	Done    [MaxLocalSteps]struct {
		Step int
		Loss float64
	}
	Stop    bool // a signal has come; in an answer, the run is over
	Leaving bool
}

// Open is collective.
func Open[T simd.Float](env Env[T]) *Exchange[T] {
	m := findMode[T](env.Settings.Mode)
	team, size := env.Team, env.Device.Layout.Size
	e := &Exchange[T]{Env: env, traits: m.traits, words: spmd.NewWindow[int64](team, wordCount)}
	e.Settings = env.Settings.forWorkers(team.Size() - 1)
	payload := size
	if e.sharesWeights {
		payload = 0
		e.shared = ranks.RootWindow[T](team, size)
		if team.Rank() > 0 {
			e.weights = e.shared.At(0, 0).Shared(size) // nil on another node
		}
	}
	e.inPlace = e.weights != nil
	if !e.inPlace {
		e.weights = simd.Alloc[T](size)
	}
	e.rule = m.newRule(e)
	e.inbox = collectives.NewInbox[header, T](team, e.lanes, payload)
	return e
}

// Parameters implements [strategy.Store]. A worker's moments are its own affair, and no checkpoint has them.
func (e *Exchange[T]) Parameters() simd.State[T] {
	if e.Team.Rank() == 0 && e.pushesGradients {
		return strategy.WithMoments(e.weights, e.Plan.Moments())
	}
	return simd.State[T]{W: e.weights}
}

// Borrows implements [strategy.Store].
func (e *Exchange[T]) Borrows() (weights, moments bool) {
	return e.sharesWeights && e.Team.Rank() > 0, false
}

// Begin implements [strategy.Store].
func (e *Exchange[T]) Begin() {
	if e.sharesWeights {
		copy(e.shared.Local(), e.weights)
	}
}

// Collect has rank 0 take a copy of shared weights. In other modes it has the true ones. It waits for no worker.
func (e *Exchange[T]) Collect() {
	if e.sharesWeights {
		copy(e.weights, e.shared.Local())
	}
}

// BroadcastWeights gives all ranks rank 0's weights, once the run is over.
func (e *Exchange[T]) BroadcastWeights() {
	e.Collect()
	weights := e.weights
	if e.inPlace { // the window is right already
		weights = make([]T, len(weights))
	}
	collectives.Broadcast(e.Team, weights, 0)
}

// Free implements [strategy.Store].
func (e *Exchange[T]) Free() {
	e.inbox.Free()
	if e.sharesWeights {
		e.shared.Free()
	}
	e.words.Free()
}

func (e *Exchange[T]) samplesAt(step int) int {
	_, _, samples := e.Plan.Schedule.BatchOf(step)
	return samples
}

func (e *Exchange[T]) rateAt(step int) float64 {
	return e.Plan.Schedule.Rate(plan.Position{Step: step})
}
