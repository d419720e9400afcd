package plan

import "slices"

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

// chooseAggregate keeps to rank 0 unless another way is predicted to be clearly quicker.
func (p *Plan) chooseAggregate() string {
	rootIsSettled := p.Asynchronous || (p.DedicatedRoot && !p.Cluster.GPUs)
	gpusSumThemselves := p.Cluster.GPUs && (p.suitsSingleDevice() || p.suitsGPUSlots())
	if rootIsSettled || gpusSumThemselves {
		return aggregateRoot
	}
	if p.SparseGradient() && !p.Cluster.GPUs {
		if p.allowsTensorParallel() && p.tableOutweighsBags() {
			return aggregateActivations
		}
		return aggregateSharded // a rank then updates the pieces that it has just merged
	}
	if p.Cluster.Ranks == 1 {
		return aggregateRoot
	}
	cost := p.costOf(p.batch())
	_, onRoot := cost.quickest(false)
	_, sharded := cost.quickest(true)
	if p.LegacyRules { // such a run began on rank 0
		sharded = onRoot
	}
	mayPassActivations := p.allowsTensorParallel() && p.weightsOutweighActivations()
	switch {
	case mayPassActivations && cost.ByActivations(p.Cluster.Ranks) < min(onRoot, sharded):
		return aggregateActivations
	case onRoot > nearTheBest*sharded:
		return aggregateSharded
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
	return p.Sharers(p.batch()) == 1 && !p.Clips()
}

func (p *Plan) suitsGPUSlots() bool {
	c := p.Cluster
	return c.GPUs && c.Nodes == 1 && c.Ranks-1 <= c.MostPeers && !slices.Contains(p.RuledOut, GPUSlots)
}

// Sharers returns how many ranks, from rank 0 on, share a batch of this size. More would slow it.
// The count includes a dedicated rank 0, whose share is empty.
func (p *Plan) Sharers(samples int) int {
	if p.Cluster.Ranks == 1 || !p.mayLeaveRanksOut() || p.Aggregate == aggregateActivations {
		return p.Cluster.Ranks
	}
	workers, _ := p.costOf(samples).quickest(p.Sharded)
	return workers
}

// mayLeaveRanksOut reports whether the plan decides which ranks take samples. A flag for the strategy means them all.
func (p *Plan) mayLeaveRanksOut() bool {
	return p.automatic && !p.DedicatedRoot && p.LoRARank == 0 && p.Net.EmbeddingBag == nil
}

// Pieces returns about how many pieces a dense gradient of this size is cut into, for the slot protocol.
// Small pieces let ranks overlap, and each costs a handover: far more between nodes.
func (p *Plan) Pieces(bytes int, sharded bool) int {
	c := p.Cluster
	if c.Ranks == 1 {
		return 1
	}
	pieces := max(bytes/(96<<10), min(bytes/(16<<10), 4))
	if c.Nodes > 1 {
		pieces = bytes >> 20
	}
	pieces = min(max(pieces, 1), 64)
	if !sharded {
		return pieces
	}
	// Each rank of a node sums some, and each node owns some. One for every rank would only add handovers.
	owners := max(c.NodeRanks(), c.Nodes)
	return ceilDiv(pieces, owners) * owners
}

// allowsTensorParallel reports whether the ranks could exchange activations, as a rank's threads do. With a small
// batch on a large network, handing over the gradient and the weights would take longer than computing them.
func (p *Plan) allowsTensorParallel() bool {
	c := p.Cluster
	likeThreads := c.Ranks > 1 && c.Nodes == 1 && c.OneCoreEach && !p.DedicatedRoot
	plainSteps := p.LoRARank == 0 && !p.Clips() && p.Batching == Batching{}
	return likeThreads && plainSteps && !slices.Contains(p.RuledOut, TensorParallel)
}

func (p *Plan) weightsOutweighActivations() bool {
	const leastRatio = 2.5
	activations := 0
	for _, width := range p.Net.Widths {
		activations += p.batch() * width
	}
	return leastRatio*float64(activations) <= float64(p.Net.Parameters())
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
