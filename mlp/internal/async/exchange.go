package async

import (
	"context"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/plan"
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
	// Course has the steps to take. It may be replaced between calls of Serve and Work.
	Course Course
}

// An Exchange is what the ranks of an asynchronous run share. It is a [strategy.Store].
type Exchange[T simd.Float] struct {
	Env[T]
	traits
	rule    rule[T]
	weights []T
	shards  []shard // rank 0's first
	shard   *shard  // this rank's, if it is a server
	inbox   *collectives.Inbox[header, T]
	words   *spmd.Window[int64]
	slots   *slots[T]         // in a mode that pushes payloads
	shared  *sharedWeights[T] // in the others
	inPlace bool              // this worker's weights are the shared ones themselves

	// The rank's role lasts from one course to the next.
	root *root[T]
	part func(context.Context) // of any other rank

	serving bool // rank 0 is in Serve, and the other servers take its orders
	order   [1]order
}

// TraitsOf returns those of a mode. Each rank has weights and moments, a gradient, and a copy for its rule.
// A node also has its servers' part of all the workers' slots.
func TraitsOf[T simd.Float](settings Settings) strategy.Traits {
	m, servers := findMode[T](settings.Mode), settings.servers()
	return strategy.Traits{Bytes: func(p *plan.Plan, s strategy.Sizes) int {
		served := s.Array
		if !m.sharesWeights {
			table := s.Layout.Table()
			unused := table.Rows - min(table.Rows, servers*mostRows(p, m.period(&settings)))
			slot := s.Array - unused*table.Stride*p.Element.Size()
			served = slot * m.lanes * (p.Cluster.Ranks - servers)
		}
		nodeServers := (servers + p.Cluster.Nodes - 1) / p.Cluster.Nodes
		return s.Array*s.NodeRanks*(3+p.Moments()) + served/servers*nodeServers
	}}
}

// mostRows returns the most rows of a table that so many batches can change.
func mostRows(p *plan.Plan, batches int) int {
	if !p.SparseGradient() || slices.Contains(p.Frozen, 0) {
		return 0
	}
	inputs := p.Net.Widths[0]
	perSample := min(p.Net.EmbeddingBag.Bags*p.Data.Lists.Longest, inputs)
	return p.Net.MostTouched(min(batches*p.LargestBatch, inputs) * perSample)
}

// The words on rank 0, a cache line apart.
const (
	ticketWord = 8 * iota
	versionWord
	writersWord
	stopWord
	wordCount
)

// A header tells rank 0 of a push, and comes back with its answer.
type header struct {
	Version int // of the weights that the worker started from; in an answer, of those that it has
	Slot    int // that has the payload, on every server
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
	e.shards = cutShards[T](env.Device.Layout, placeServers(team.Nodes(), env.Settings.servers()))
	if i := slices.Index(e.Servers(), team.Rank()); i >= 0 {
		e.shard = &e.shards[i]
	}
	e.Settings = env.Settings.forWorkers(e.workers())
	if e.sharesWeights {
		e.shared = newSharedWeights[T](team, e.shards, e.shard)
		if e.shard == nil && len(e.shards) == 1 {
			e.weights = e.shared.window.At(0, 0).Shared(size) // nil on another node
		}
	} else {
		e.slots = newSlots[T](team, e.shards, e.shard, e.workers()*e.lanes, e.mostRows())
	}
	e.inPlace = e.weights != nil
	if !e.inPlace {
		e.weights = simd.Alloc[T](size)
	}
	e.rule = m.newRule(e)
	e.inbox = collectives.NewInbox[header, T](team, e.lanes, 0)
	return e
}

// Servers returns the ranks that hold the weights' shards, from rank 0 on.
func (e *Exchange[T]) Servers() (servers []int) {
	for _, s := range e.shards {
		servers = append(servers, s.rank)
	}
	return servers
}

func (e *Exchange[T]) workers() int { return e.Team.Size() - len(e.shards) }

// mostRows returns the most rows of the table in a push, which is 0 unless there is one that learns.
func (e *Exchange[T]) mostRows() int { return mostRows(e.Plan, e.period(&e.Settings)) }

// Work is the part of any rank but 0.
func (e *Exchange[T]) Work(ctx context.Context) {
	switch {
	case e.part != nil:
	case e.shard != nil:
		e.part = newServer(e).obey
	default:
		e.part = newWorker(e).work
	}
	e.part(ctx)
}

// Parameters implements [strategy.Store]. A worker's moments are its own affair, and no checkpoint has them.
func (e *Exchange[T]) Parameters() simd.State[T] {
	if e.shard != nil && e.pushesGradients {
		return strategy.WithMoments(e.weights, e.Plan.Moments())
	}
	return simd.State[T]{W: e.weights}
}

// Borrows implements [strategy.Store].
func (e *Exchange[T]) Borrows() (weights, moments bool) { return e.inPlace, false }

// Begin implements [strategy.Store].
func (e *Exchange[T]) Begin() {
	if e.sharesWeights && e.shard != nil {
		e.shared.fill(e.shard, e.weights)
	}
}

// Collect has rank 0 gather the shards, while it serves. Afterwards it has them. It waits for no worker.
func (e *Exchange[T]) Collect() { e.collect(order{kind: sendShard, moments: true}) }

// CollectWeights is [Exchange.Collect] without the moments.
func (e *Exchange[T]) CollectWeights() { e.collect(order{kind: sendShard}) }

func (e *Exchange[T]) collect(o order) {
	switch {
	case !e.serving:
	case e.sharesWeights:
		e.shared.get(0, e.weights)
		e.shared.wait()
	default:
		e.command(o)
		for i := range e.shards {
			e.passToRoot(&e.shards[i], o.moments)
		}
	}
}

// BytesSent implements [strategy.Store]. It counts a worker's pushes and their answers.
func (e *Exchange[T]) BytesSent() int {
	switch {
	case e.shard != nil || e.mostRows() == 0:
		return 0
	case e.sharesWeights:
		return e.shared.bytes
	}
	return e.slots.bytes
}

// BroadcastWeights gives all ranks rank 0's weights, once a course is over.
func (e *Exchange[T]) BroadcastWeights() {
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
		e.shared.window.Free()
	} else {
		e.slots.free()
	}
	e.words.Free()
}

func (e *Exchange[T]) samplesAt(step int) int {
	_, _, samples := e.Course.Batch(step)
	return samples
}
