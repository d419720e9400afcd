package plan

import (
	"cmp"
	"errors"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Workload is all that a step's cost on CPUs depends on, apart from the batch and the ranks.
// A run's summary has it, so that a report can plan the run for other counts.
type Workload struct {
	Net      kernels.Net `json:"net"`
	Float64  bool        `json:"float64,omitzero"`
	LoRARank int         `json:"lora_rank,omitzero"`
	Frozen   []int       `json:"frozen,omitzero"`
	Clips    bool        `json:"clips,omitzero"`
	Lazy     bool        `json:"lazy,omitzero"`
	Rows     int         `json:"rows"`
	// Entries is the mean length of a sparse input's lists, and Longest the most.
	Entries float64 `json:"entries,omitzero"`
	Longest int     `json:"longest,omitzero"`

	Threads       int      `json:"threads"`
	Aggregate     string   `json:"aggregate,omitzero"` // that was asked for
	DedicatedRoot bool     `json:"dedicated_root,omitzero"`
	BF16Wire      bool     `json:"bf16_wire,omitzero"`
	Pushing       *Pushing `json:"pushing,omitzero"`
}

// Workload returns the plan's. It is nil on GPUs.
func (p *Plan) Workload() *Workload {
	if p.Cluster.GPUs {
		return nil
	}
	w := &Workload{
		Net:           p.Net,
		Float64:       p.Element == simd.Float64,
		LoRARank:      p.LoRARank,
		Frozen:        p.Frozen,
		Clips:         p.Clips(),
		Lazy:          p.Optimizer.Lazy || p.Defers,
		Rows:          p.Data.Rows,
		Threads:       max(p.Cluster.Threads, 1),
		DedicatedRoot: p.DedicatedRoot,
		BF16Wire:      p.BF16Wire,
	}
	if lists := p.Data.Lists; lists != nil {
		w.Entries = float64(lists.Entries) / float64(lists.Rows)
		w.Longest = lists.Longest
	}
	if !p.automatic {
		w.Aggregate = p.Aggregate
	}
	if p.Asynchronous {
		w.Pushing = &p.Pushing
	}
	return w
}

// Validate checks a workload that was read from a file.
func (w *Workload) Validate() error {
	const most = 1 << 24
	counts := w.Rows >= 1 && w.Threads >= 1 && w.LoRARank >= 0 && w.LoRARank <= kernels.MaxRank
	lists := w.Entries >= 0 && w.Entries <= most && w.Longest >= 0 && w.Longest <= most
	pushes := w.Pushing == nil || (w.Pushing.Servers >= 1 && w.Pushing.Period >= 1)
	if !counts || !lists || !pushes {
		return errors.New("its workload has a number out of range")
	}
	return w.Net.Validate()
}

// LeastRanks returns the fewest ranks that can run the workload.
func (w *Workload) LeastRanks() int {
	switch {
	case w.Pushing != nil:
		return w.Pushing.Servers + 1
	case w.DedicatedRoot:
		return 2
	}
	return 1
}

// Plan returns the plan for a batch on some ranks and nodes, with a core for each thread.
func (w *Workload) Plan(batch, ranks, nodes int) *Plan {
	r := Request{
		Net:           w.Net,
		Element:       simd.Float32,
		Frozen:        w.Frozen,
		LoRARank:      w.LoRARank,
		Batch:         batch,
		Steps:         1,
		Aggregate:     w.Aggregate,
		Asynchronous:  w.Pushing != nil,
		Pushing:       *cmp.Or(w.Pushing, &Pushing{}),
		DedicatedRoot: w.DedicatedRoot,
		BF16Wire:      w.BF16Wire,
		Data:          Data{Rows: max(w.Rows, batch)},
		Cluster:       Cluster{Ranks: ranks, Nodes: nodes, Threads: w.Threads, OneCoreEach: w.Threads == 1},
	}
	if w.Float64 {
		r.Element = simd.Float64
	}
	r.Optimizer.Lazy = w.Lazy
	if w.Clips {
		r.Optimizer.Clip = 1
	}
	if bag := w.Net.EmbeddingBag; bag != nil {
		r.Data.Lists = &Lists{Rows: w.Rows, Entries: int(w.Entries * float64(w.Rows)), Longest: w.Longest}
		r.Data.Lists.Touched = func(n, _ int) int {
			return int(likelyTouched(w.Net.Widths[0], float64(n*bag.Bags)*w.Entries))
		}
	}
	return New(r)
}
