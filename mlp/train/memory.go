package train

import (
	"fmt"
	"runtime/debug"

	"github.com/dustin/go-humanize"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/mlp/internal/batch"
)

// Memory is that of rank 0's node, or of the first worker's GPU, in bytes.
type Memory struct {
	Limit int `json:"limit"`
	// Predicted is the estimate of its use before the first step, Estimated that estimate as last corrected, and Measured its use after the last step.
	Predicted int `json:"predicted"`
	Estimated int `json:"estimated"`
	Measured  int `json:"measured"`
	// MicroBatch is the samples that run at once, on the rank with the fewest, if any rank splits its share.
	MicroBatch int `json:"micro_batch,omitempty"`
}

const (
	usable           = 0.85 // of the limit
	calibrationSteps = 100
)

// A manager sizes a rank's micro-batches. It shares a node's memory, or a GPU's, among the ranks that use it.
type manager struct {
	Memory
	fixed   int // the estimate without the ranks' batches
	reserve int // for resuming and scoring, which come and go
	budget  int // for this rank's batches
	wanted  int // capacity, when it was last fitted

	calibrated int // step
	patience   int // steps until a size that memory ran out at is tried again
	retry      int // step
}

// planMemory refuses a run that would be killed for its size, and sets the rank's budget.
func (t *trainer[T]) planMemory() error {
	debug.FreeOSMemory() // what loading has left
	c, host := t.takeCensus()
	kept, reserve := t.modelBytes()
	needed := host.used - host.code + kept + reserve
	if t.crew != nil && !t.onAllRanks(needed+c.wanted <= host.limit) { // a crew cannot split its batch
		t.chooseAggregation(false)
		t.startSizing()
		return t.planMemory()
	}
	if m := &t.manager; t.gpu == nil {
		m.fixed, m.reserve, needed = host.used+kept, reserve, needed+min(c.ranks*t.batchBytes(1), c.wanted)
	} else {
		m.fixed = c.used
	}
	if needed > host.limit {
		return fmt.Errorf("the %s network needs %s on this node, with its data and even a batch of one, but there is %s; lower --hidden, or run fewer ranks on a node",
			Shape(t.net.Widths), size(needed), size(host.limit))
	}
	if needed = c.ranks * t.batchBytes(1); t.gpu != nil && needed > c.limit-c.used {
		return fmt.Errorf("%v: %w: the %s network needs %s with even a batch of one, and %s is free; lower --hidden, or put fewer ranks on the GPU",
			t.gpu, memory.ErrExhausted, Shape(t.net.Widths), size(needed), size(c.limit-c.used))
	}
	t.shareOut(c)
	return nil
}

func size(bytes int) string { return humanize.IBytes(uint64(bytes)) }

// shareOut gives each rank a budget in proportion to what it wants.
func (t *trainer[T]) shareOut(c census) {
	m := &t.manager
	left := float64(c.limit - m.fixed - m.reserve)
	room := max(left-(1-usable)*float64(c.limit), left/4)
	m.Limit, m.budget = c.limit, int(room*float64(t.batchBytes(t.wantedCapacity()))/float64(c.wanted))
	if t.gpu == nil { // a few samples take next to nothing, and one at a time would crawl
		m.budget = max(m.budget, min(t.batchBytes(32), t.batchBytes(1)+1<<20))
	}
}

// fit gives the device the capacity that the budget allows, unless it is near that already.
func (t *trainer[T]) fit() error {
	m, wanted, now := &t.manager, t.wantedCapacity(), t.device.Capacity
	best := wanted
	if t.crew == nil { // or else planMemory has found room for it all
		best = batch.Fit(wanted, m.budget, t.batchBytes)
	}
	lo, hi := t.share(t.fullBatch())
	tooSmall := best > now && (best == wanted && (hi-lo > now || t.shares == nil) || 4*best >= 5*now) && t.state.Step >= m.retry
	tooLarge := best < now && (2*best <= now || t.batchBytes(now) > m.budget+m.budget/16)
	if m.wanted = wanted; !tooSmall && !tooLarge {
		return nil
	}
	if t.gpuDevice != nil {
		t.gpuBusy += t.gpuDevice.Busy()
	}
	if err := t.device.Resize(best); err != nil {
		return err
	}
	if t.device.Capacity < best {
		m.patience = max(2*m.patience, calibrationSteps)
		m.retry = t.state.Step + m.patience
	}
	if t.device.Capacity < wanted && t.shares == nil || now > 0 && now < wanted && !t.varies && t.shares == nil {
		t.log.Infof("rank %d runs its %d samples %d at a time, in %s", t.team.Rank(), wanted, t.device.Capacity, size(t.batchBytes(t.device.Capacity)))
	}
	return nil
}

// predict is the first estimate, once the ranks have their devices.
func (t *trainer[T]) predict() {
	t.estimate()
	t.manager.Predicted, t.manager.calibrated = t.manager.Estimated, t.state.Step
}

func (t *trainer[T]) estimate() {
	c, _ := t.takeCensus()
	t.manager.Estimated = t.manager.fixed + c.batches
}

// manageMemory corrects the estimate when that is due, and follows any change of the batch.
func (t *trainer[T]) manageMemory(batchChanged bool) error {
	m := &t.manager
	if due := t.state.Step >= m.calibrated+calibrationSteps; due || batchChanged {
		t.shedGarbage()
		c, _ := t.takeCensus()
		if due {
			m.fixed, m.calibrated = c.used-c.batches, t.state.Step
		}
		t.shareOut(c)
		if err := t.fit(); err != nil {
			return err
		}
		t.estimate()
	}
	if t.wantedCapacity() != m.wanted {
		return t.fit()
	}
	return nil
}

// shedGarbage collects at once where memory is short, since Go would first let the heap double.
func (t *trainer[T]) shedGarbage() {
	if m := &t.manager; 2*(m.Estimated+m.reserve) > m.Limit {
		debug.FreeOSMemory()
	}
}

// reportMemory measures the use for a last time.
func (t *trainer[T]) reportMemory() Memory {
	c, _ := t.takeCensus()
	own, all := t.manager.Memory, make([]Memory, t.team.Size())
	if lo, hi := t.share(t.fullBatch()); hi-lo > t.device.Capacity {
		own.MicroBatch = t.device.Capacity
	}
	own.Measured = c.used
	collectives.Allgather(t.team, all, []Memory{own})
	report := all[min(t.team.Size()-1, int(truth(t.onGPUs)))]
	for _, other := range all {
		if report.MicroBatch == 0 || other.MicroBatch > 0 && other.MicroBatch < report.MicroBatch {
			report.MicroBatch = other.MicroBatch
		}
	}
	return report
}
