package plan

import (
	"fmt"
	"math/bits"
)

// Idling says how a run's batch is too small for its ranks.
type Idling struct {
	// Ranks is how many take no samples though they could, out of Of. If it is 0, all have some, but mostly wait.
	Ranks int `json:"ranks"`
	Of    int `json:"of"`
	// Batch is the smallest power of two that would keep all busy, or 0 if the data is too small for that.
	Batch int `json:"batch"`
}

// Idling returns nil if all the ranks that could take samples are predicted to compute for half of the time or more.
// The batch is the largest that the run may reach.
func (p *Plan) Idling() *Idling {
	if p.keepsRanksBusy() {
		return nil
	}
	idling := &Idling{Ranks: p.availableWorkers() - p.workers(), Of: p.Cluster.Ranks}
	workload := p.Workload()
	for batch := 1 << bits.Len(uint(p.batch())); batch <= p.Data.Rows && idling.Batch == 0; batch *= 2 {
		isEnough := batch >= p.availableWorkers()
		if isEnough && workload != nil {
			isEnough = workload.Plan(batch, p.Cluster.Ranks, p.Cluster.Nodes).keepsRanksBusy()
		}
		if isEnough {
			idling.Batch = batch
		}
	}
	return idling
}

// availableWorkers returns the number of ranks that the settings let take samples.
func (p *Plan) availableWorkers() int {
	switch {
	case p.Asynchronous:
		return p.Cluster.Ranks - p.Pushing.Servers
	case p.DedicatedRoot:
		return p.Cluster.Ranks - 1
	}
	return p.Cluster.Ranks
}

// workers returns the number of ranks that work on the usual batch.
func (p *Plan) workers() int {
	if p.Asynchronous || p.Strategy == TensorParallel {
		return p.availableWorkers()
	}
	return min(p.Sharers(p.batch()), p.availableWorkers(), p.batch())
}

func (p *Plan) keepsRanksBusy() bool {
	available := p.availableWorkers()
	if p.workers() < available {
		return false
	}
	if available == 1 || p.Cluster.GPUs {
		return true
	}
	cost := p.costOf(p.batch())
	return cost.alone() >= cost.planned()*float64(available)/2
}

// String says what happens, and what to change.
func (i *Idling) String() string {
	what := fmt.Sprintf("%d of the %d ranks take no samples", i.Ranks, i.Of)
	switch i.Ranks {
	case 0:
		what = fmt.Sprintf("the %d ranks mostly wait for each other", i.Of)
	case 1:
		what = fmt.Sprintf("one of the %d ranks takes no samples", i.Of)
	}
	if i.Batch == 0 {
		return what + ", and no batch of this data would keep them all busy; use fewer ranks"
	}
	return fmt.Sprintf("%s, since the batch is small; --batch %d would use them all", what, i.Batch)
}
