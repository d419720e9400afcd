package plan

import (
	"slices"

	"github.com/convoy/convoy/kernels/cpu"
)

// A Strategy names a way in which gradients become an update. Package strategy has a file for each synchronous one.
type Strategy string

// The strategies.
const (
	SingleDevice   Strategy = "single device"
	TensorParallel Strategy = "tensor parallel"
	Slots          Strategy = "slots"
	SparseSlots    Strategy = "sparse slots"
	SlotAllreduce  Strategy = "slot allreduce"
	MPIAllreduce   Strategy = "MPI allreduce"
	GPUSlots       Strategy = "GPU slots"
	NCCL           Strategy = "NCCL"
	Asynchronous   Strategy = "asynchronous"
)

// The values of --aggregate, and the one that only a plan can choose.
const (
	aggregateRoot        = "root"
	aggregateSharded     = "sharded"
	aggregateMPI         = "mpi"
	aggregateNCCL        = "nccl"
	aggregateActivations = "activations"
)

// An Aggregate is a value of --aggregate, with the settings that it can go with.
type Aggregate struct {
	Name      string
	NeedsGPUs bool
	BF16Wire  bool // it can round the gradients that pass between nodes
	OnRoot    bool // rank 0 takes every gradient, as in the asynchronous modes
	Sharded   bool // each rank sums and updates its own pieces
	ByMPI     bool // the sum is left to MPI's allreduce
}

// Aggregates are those that a user can ask for.
var Aggregates = []Aggregate{
	{Name: aggregateRoot, BF16Wire: true, OnRoot: true},
	{Name: aggregateSharded, BF16Wire: true, Sharded: true},
	{Name: aggregateMPI, ByMPI: true},
	{Name: aggregateNCCL, NeedsGPUs: true},
}

// FindAggregate returns the entry of a name, or else a zero one.
// The empty name leaves the choice to the plan, and so allows all settings.
func FindAggregate(name string) Aggregate {
	for _, a := range Aggregates {
		if a.Name == name {
			return a
		}
	}
	return Aggregate{BF16Wire: name == "", OnRoot: name == ""}
}

func (p *Plan) chooseAggregate() string {
	switch {
	case p.suitsTensorParallel():
		return aggregateActivations
	case p.SparseGradient() && !p.Cluster.GPUs && !p.Asynchronous:
		return aggregateSharded // a rank then updates the pieces that it has just merged
	}
	return aggregateRoot
}

func (p *Plan) chooseStrategy() Strategy {
	switch {
	case p.Asynchronous:
		return Asynchronous
	case p.Aggregate == aggregateActivations:
		return TensorParallel
	case p.Aggregate == aggregateNCCL:
		return NCCL
	case p.suitsSingleDevice():
		return SingleDevice
	case p.Aggregate == aggregateMPI:
		return MPIAllreduce
	case p.suitsGPUSlots():
		return GPUSlots
	case p.SparseGradient():
		return SparseSlots
	case p.Cluster.GPUs:
		return SlotAllreduce
	}
	return Slots
}

// suitsSingleDevice reports whether one device takes all the samples, and can also do any clipping.
func (p *Plan) suitsSingleDevice() bool {
	if p.Cluster.GPUs {
		return p.Cluster.Ranks <= 2
	}
	return p.RootTakesAll(p.LargestBatch) && !p.Clips()
}

func (p *Plan) suitsGPUSlots() bool {
	c := p.Cluster
	return c.GPUs && c.Nodes == 1 && c.Ranks-1 <= c.MostPeers && !slices.Contains(p.RuledOut, GPUSlots)
}

// RootTakesAll reports whether rank 0 runs a batch of this size alone, since it has no others or they would slow it.
func (p *Plan) RootTakesAll(samples int) bool {
	switch {
	case p.DedicatedRoot:
		return false
	case p.Cluster.Ranks == 1:
		return true
	case !p.automatic || p.Aggregate != aggregateRoot || p.LoRARank > 0:
		return false
	}
	cost := cpu.CostOf(p.Net, p.Element, samples)
	return !cost.Repays(p.Cluster.Ranks, cost.Gradients)
}

// suitsTensorParallel reports whether the ranks should exchange activations, as a rank's threads do. With a small
// batch on a large network, handing over the gradient and the weights would take longer than computing them.
func (p *Plan) suitsTensorParallel() bool {
	c := p.Cluster
	likeThreads := c.Ranks > 1 && c.Nodes == 1 && c.OneCoreEach && !p.DedicatedRoot
	plainSteps := p.LoRARank == 0 && !p.Clips() && p.Batching == Batching{}
	switch {
	case !likeThreads || !plainSteps || slices.Contains(p.RuledOut, TensorParallel):
		return false
	case p.Net.EmbeddingBag != nil:
		return p.tableOutweighsBags()
	}
	return p.weightsOutweighActivations()
}

func (p *Plan) weightsOutweighActivations() bool {
	const leastRatio = 2.5
	samples, ranks := p.Schedule.FullBatch(), p.Cluster.Ranks
	activations := 0
	for _, width := range p.Net.Widths {
		activations += samples * width
	}
	if leastRatio*float64(activations) > float64(p.Net.Parameters()) {
		return false
	}
	cost := cpu.CostOf(p.Net, p.Element, samples)
	return cost.Repays(ranks, cost.Activations*float64(ranks)/2)
}

// tableOutweighsBags compares the first batch's bags with the rows that they touch. Every rank lists
// the whole batch, so the ranks must be few and the rows wide, and no batch may need splitting.
func (p *Plan) tableOutweighsBags() bool {
	const mostRanks, leastWidth, leastRatio = 4, 128, 2
	if p.Cluster.Ranks > mostRanks || p.Net.Widths[1] < leastWidth || slices.Contains(p.Frozen, 0) {
		return false
	}
	samples := p.Schedule.FullBatch()
	bags := samples * p.Net.EmbeddingBag.Bags
	entries := p.Entries(samples)
	if entries < bags*p.Data.Lists.Longest || leastRatio*bags > p.Net.Widths[0] {
		return false
	}
	return leastRatio*bags <= p.Data.Lists.Touched(samples, entries)
}
