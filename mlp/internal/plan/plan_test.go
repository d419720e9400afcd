package plan

import (
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
)

// dense is a net that repays sharing a batch of 1024 among four ranks of one node, each with two threads.
func dense() Request {
	return Request{
		Net:       kernels.Net{Widths: []int{784, 256, 128, 10}},
		Element:   simd.Float32,
		Optimizer: optim.Defaults("adam"),
		Batch:     1024,
		Data:      Data{Rows: 60_000},
		Cluster:   Cluster{Ranks: 4, Nodes: 1, MostPeers: 8},
	}
}

// A change makes one request of another.
type change func(*Request)

func planOf(changes ...change) *Plan {
	r := dense()
	for _, apply := range changes {
		apply(&r)
	}
	return New(r)
}

func onRanks(n int) change        { return func(r *Request) { r.Cluster.Ranks = n } }
func batchOf(n int) change        { return func(r *Request) { r.Batch = n } }
func asking(name string) change   { return func(r *Request) { r.Aggregate = name } }
func rulingOut(s Strategy) change { return func(r *Request) { r.RuledOut = []Strategy{s} } }
func onGPUs(r *Request)           { r.Cluster.GPUs = true }
func onTwoNodes(r *Request)       { r.Cluster.Nodes = 2 }
func oneCoreEach(r *Request)      { r.Cluster.OneCoreEach = true }
func clipping(r *Request)         { r.Optimizer.Clip = 1 }
func adapting(r *Request)         { r.LoRARank = 4 }
func asynchronous(r *Request)     { r.Asynchronous = true }
func tiny(r *Request)             { r.Net.Widths = []int{1, 8, 1} }
func automaticBatch(r *Request)   { r.AutoBatch = true }
func legacy(r *Request)           { r.LegacyRules = true }
func patient(r *Request)          { r.Patience = 3 }

// touching makes the inputs sparse, with a first batch that touches so many rows.
func touching(rows int) change {
	return func(r *Request) {
		r.Net = kernels.Net{Widths: []int{50_000, 256, 1}, EmbeddingBag: &kernels.EmbeddingBag{Bags: 1}}
		r.Data.Lists = &Lists{Rows: 60_000, Entries: 1_800_000, Longest: 30}
		r.Data.Lists.Touched = func(int, int) int { return rows }
	}
}

func TestStrategies(t *testing.T) {
	small, sparse := batchOf(16), touching(100)
	for _, c := range []struct {
		name      string
		changes   []change
		strategy  Strategy
		aggregate string
	}{
		{"the usual", nil, Slots, "root"},
		{"sharded", []change{asking("sharded")}, Slots, "sharded"},
		{"the baseline", []change{asking("mpi")}, MPIAllreduce, "mpi"},
		{"one rank", []change{onRanks(1), asking("mpi")}, SingleDevice, "mpi"},
		{"one rank that clips", []change{onRanks(1), clipping}, Slots, "root"},
		{"a step too small to share", []change{tiny, small}, SingleDevice, "root"},
		{"the same, shared on request", []change{tiny, small, asking("root")}, Slots, "root"},
		{"a mode", []change{asynchronous, sparse}, Asynchronous, "root"},

		{"a small batch", []change{oneCoreEach, onRanks(2), batchOf(64)}, TensorParallel, "activations"},
		{"a large batch", []change{oneCoreEach, onRanks(2)}, Slots, "root"},
		{"a small batch, with threads", []change{onRanks(2), batchOf(64)}, Slots, "root"},
		{"a small batch, on two nodes", []change{oneCoreEach, onRanks(2), batchOf(64), onTwoNodes}, SingleDevice, "root"},
		{"a small batch, clipped", []change{oneCoreEach, onRanks(2), batchOf(64), clipping}, Slots, "root"},
		{"no room", []change{oneCoreEach, onRanks(2), batchOf(64), rulingOut(TensorParallel)}, Slots, "root"},

		{"a table", []change{sparse}, SparseSlots, "sharded"},
		{"a table, by MPI", []change{sparse, asking("mpi")}, MPIAllreduce, "mpi"},
		{"a table with adapters", []change{sparse, adapting}, Slots, "root"},
		{"few rows touched", []change{oneCoreEach, touching(2047)}, SparseSlots, "sharded"},
		{"many rows touched", []change{oneCoreEach, touching(2048)}, TensorParallel, "activations"},

		{"one GPU", []change{onGPUs, onRanks(2), clipping}, SingleDevice, "root"},
		{"a node's GPUs", []change{onGPUs, sparse}, GPUSlots, "root"},
		{"too many GPUs", []change{onGPUs, onRanks(10)}, SlotAllreduce, "sharded"},
		{"GPUs on two nodes", []change{onGPUs, onTwoNodes}, SlotAllreduce, "sharded"},
		{"the same, on request", []change{onGPUs, onTwoNodes, asking("root")}, SlotAllreduce, "root"},
		{"the same, with a tiny net", []change{onGPUs, onTwoNodes, tiny}, SlotAllreduce, "root"},
		{"GPUs without peers", []change{onGPUs, sparse, rulingOut(GPUSlots)}, SparseSlots, "sharded"},
		{"GPUs by MPI", []change{onGPUs, asking("mpi")}, MPIAllreduce, "mpi"},
		{"NCCL, even alone", []change{onGPUs, onRanks(1), asking("nccl")}, NCCL, "nccl"},
	} {
		p := planOf(c.changes...)
		if p.Strategy != c.strategy || p.Aggregate != c.aggregate || p.Sharded != (c.aggregate == "sharded") {
			t.Errorf("%s: got %s with %s, want %s with %s", c.name, p.Strategy, p.Aggregate, c.strategy, c.aggregate)
		}
	}
}

func TestRankZeroTakesNoSamplesBesideGPUsOrInAMode(t *testing.T) {
	for i, c := range []struct {
		plan      *Plan
		dedicated bool
	}{
		{planOf(), false},
		{planOf(onGPUs), true},
		{planOf(onGPUs, onRanks(1)), false},
		{planOf(asynchronous), true},
	} {
		if c.plan.DedicatedRoot != c.dedicated {
			t.Errorf("case %d: DedicatedRoot is %v", i, c.plan.DedicatedRoot)
		}
	}
}

func TestLengths(t *testing.T) {
	const epoch = 59 // steps of 1024 in 60,000 rows
	for _, c := range []struct {
		name                     string
		changes                  []change
		batch, largest, lastStep int
	}{
		{"the usual", nil, 1024, 1024, 10 * epoch},
		{"the sine set", []change{func(r *Request) { r.Data.BuiltIn = true }}, 1024, 1024, epoch},
		{"steps", []change{func(r *Request) { r.Steps = 5000 }}, 1024, 1024, 5000},
		{"the sooner limit", []change{func(r *Request) { r.Steps, r.Epochs = 5000, 2 }}, 1024, 1024, 2 * epoch},
		{"patience", []change{patient}, 1024, 1024, 1000 * epoch},
		{"an early release's patience", []change{patient, legacy}, 1024, 1024, 10 * epoch},
		{"more than the rows", []change{batchOf(100_000)}, 100_000, 60_000, 10},
		{"automatic", []change{automaticBatch}, 32, 150, 18_750},
		{"an early release's automatic", []change{automaticBatch, legacy}, 32, 600, 18_750},
		{"resumed", []change{automaticBatch, func(r *Request) { r.ResumedBatch = 500 }}, 500, 500, 1200},
		{"tokens", []change{touching(1), func(r *Request) { r.BatchTokens = 3000 }}, 100, 3000, 6000},
	} {
		p := planOf(c.changes...)
		got := [...]int{p.Schedule.Batch, p.LargestBatch, p.Schedule.LastStep}
		if want := [...]int{c.batch, c.largest, c.lastStep}; got != want {
			t.Errorf("%s: the batch, the largest and the last step are %v, not %v", c.name, got, want)
		}
	}
}

func TestALargerBatchShortensTheRestOfARun(t *testing.T) {
	p := planOf(automaticBatch, batchOf(25), func(r *Request) { r.ScaleRate = true })
	at := Position{Step: 1000, Samples: 32_000}
	s := p.Schedule.At(100, at)
	if want := 1000 + 280 + 9*600; s.LastStep != want || s.Epochs(at) != 10 {
		t.Errorf("it ends at step %d of epoch %d, not at %d of 10", s.LastStep, s.Epochs(at), want)
	}
	if got := s.Rate(at); got != 2*p.Optimizer.Rate {
		t.Errorf("the rate for four times the batch is %v", got)
	}
	if p.Schedule.Batch != 32 {
		t.Errorf("the plan's own batch became %d", p.Schedule.Batch)
	}
}
