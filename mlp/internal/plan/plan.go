// Package plan decides how a run trains: its strategy, its length, and the room that its devices need.
//
// [New] is a pure function, so all ranks and all reruns decide alike, and its tests need no MPI. A plan never changes.
// When a fact turns out otherwise, such as that memory is short, the trainer makes another from an amended request.
package plan

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
)

// A Request is all that a plan depends on.
type Request struct {
	Settings
	Data    Data
	Cluster Cluster

	// ResumedBatch is the automatic batch that a resumed run had reached, or 0.
	ResumedBatch int
	// RuledOut lists strategies that were tried, and cannot run here.
	RuledOut []Strategy
}

// Settings are the part of a run's config that a plan depends on. Package train has checked them.
type Settings struct {
	Net       kernels.Net
	Element   simd.Element
	Optimizer optim.Config
	Frozen    []int
	LoRARank  int

	Batch int
	Batching
	Epochs, Steps int // 0: no limit, unless both are
	Patience      int
	Averages      bool // a moving average of the weights is kept

	Aggregate     string // empty: the plan chooses
	Asynchronous  bool
	Pushing       Pushing // of an asynchronous mode
	DedicatedRoot bool
	BF16Wire      bool

	// LegacyRules keeps the defaults of the first two releases, for a run that one of them started.
	LegacyRules bool
}

// Pushing is what a step's cost depends on in an asynchronous mode.
type Pushing struct {
	Servers int `json:"servers"`
	Period  int `json:"period"` // batches in a push
	// Overlaps says that a worker goes on before its push is answered.
	Overlaps bool `json:"overlaps,omitzero"`
	// SharesWeights says that the workers update the servers' weights themselves.
	SharesWeights bool `json:"shares_weights,omitzero"`
}

// Data is the shape of the training set.
type Data struct {
	Rows     int  // for training
	Streamed bool // and Rows is an estimate
	BuiltIn  bool // the sine set
	Lists    *Lists
}

// Lists describe sparse inputs.
type Lists struct {
	// Rows, Entries and Longest are of the whole file, with any rows that are held out.
	Rows, Entries, Longest int
	// LongestScored is the longest list in the set that is scored after each epoch.
	LongestScored int
	// Touched returns the table's rows that the first n samples touch, given room for their entries.
	Touched func(n, entries int) int
}

// ListsOf returns the sizes of some samples' sparse inputs.
func ListsOf(s *kernels.Samples) *Lists {
	return &Lists{Rows: s.X.Rows, Entries: s.Sparse.Total, Longest: s.Sparse.Longest}
}

// A Cluster is the ranks' layout.
type Cluster struct {
	Ranks, Nodes int
	// Threads is the fewest that any rank runs; 0 stands for 1.
	Threads int
	// OneCoreEach says that every rank runs one thread, on a core of its own.
	OneCoreEach bool
	// GPUs says that every worker has one. Rank 0 is a worker only if it is alone.
	GPUs bool
	// MostPeers is the most GPUs that can share slots in device memory.
	MostPeers int
}

// NodeRanks returns the ranks on a node, if they are spread evenly.
func (c Cluster) NodeRanks() int { return ceilDiv(c.Ranks, c.Nodes) }

// A Plan is a request and what follows from it. Treat it as read-only.
// Its Aggregate is never empty, and its DedicatedRoot also holds where GPUs or the mode need it.
type Plan struct {
	Request
	Strategy Strategy
	// Sharded deals the gradient's pieces to all ranks in turn. Otherwise rank 0 sums them all.
	Sharded bool
	// Schedule is that of the run's first step.
	Schedule Schedule
	// LargestBatch is the most samples that a step may have.
	LargestBatch int
	// Defers says that a table's rows wait in a [kernels.Backlog] while they have no gradient.
	Defers bool

	automatic bool // no aggregation was asked for
}

// New returns the plan for a request.
func New(r Request) *Plan {
	p := &Plan{Request: r, automatic: r.Aggregate == ""}
	if r.Asynchronous || (r.Cluster.GPUs && r.Cluster.Ranks > 1) {
		p.DedicatedRoot = true
	}
	p.Pushing.Servers = max(p.Pushing.Servers, 1)
	p.Pushing.Period = max(p.Pushing.Period, 1)
	p.Schedule = p.firstSchedule()
	p.LargestBatch = p.largestBatch()
	p.Defers = p.suitsBacklog()
	if p.automatic {
		p.Aggregate = p.chooseAggregate()
	}
	p.Sharded = p.Aggregate == aggregateSharded
	p.Strategy = p.chooseStrategy()
	return p
}

// batch returns the size of batch that the strategy is chosen for.
func (p *Plan) batch() int {
	if p.AutoBatch {
		return p.LargestBatch
	}
	return p.Schedule.FullBatch()
}

// SparseGradient reports whether the parameters that are trained include a table.
func (s *Settings) SparseGradient() bool { return s.Net.EmbeddingBag != nil && s.LoRARank == 0 }

// Moments returns the number of arrays that the optimiser keeps beside the weights.
func (s *Settings) Moments() int { return s.Optimizer.Rule().Moments() }

// Clips reports whether gradients are clipped.
func (s *Settings) Clips() bool { return s.Optimizer.Clip > 0 }

// WeightsOnGPUs reports whether the true weights are there, and not on a host.
func (p *Plan) WeightsOnGPUs() bool { return p.Cluster.GPUs && !p.Asynchronous }

// SharesFollowLanes reports whether a node's share of a batch varies with the rows in its lanes of a stream.
func (p *Plan) SharesFollowLanes() bool { return p.Data.Streamed && p.Cluster.Nodes > 1 }

// FirstGPURank returns the first rank that takes a GPU: 1, unless rank 0 is alone.
func FirstGPURank(ranks int) int { return min(ranks-1, 1) }

// Entries returns room for the lists of this many training rows, or of any one row that a GPU scores.
func (p *Plan) Entries(rows int) int {
	lists := p.Data.Lists
	if lists == nil {
		return 0
	}
	room := lists.Room(rows)
	if p.Cluster.GPUs {
		room = max(room, lists.LongestScored)
	}
	return p.Net.EmbeddingBag.Bags * room
}

// Room returns the entries to allow for one bag of this many rows, unless they are unusually long. Any one row fits.
func (l *Lists) Room(rows int) int {
	const margin, most = 1.25, 1 << 29
	usual := int(margin*float64(rows)*float64(l.Entries)/float64(l.Rows)) + l.Longest
	return max(min(rows*l.Longest, usual, most), 1)
}

// MostTouched returns about the most rows of a trained table that this many samples touch.
func (p *Plan) MostTouched(samples int) int {
	if !p.SparseGradient() {
		return 0
	}
	return p.Net.MostTouched(p.Entries(samples))
}
