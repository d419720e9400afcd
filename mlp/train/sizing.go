package train

import (
	"cmp"
	"math"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/batch"
)

// Batching holds the settings that let a batch vary. docs/batches.md explains them.
type Batching struct {
	AutoBatch          bool // in place of Batch
	MinBatch, MaxBatch int  // 0: the usual bounds
	BatchTokens        int  // in place of Batch, if not 0
	Balance            bool
	// ScaleRate has Adam's rate grow with the square root of an automatic batch that is larger than Batch.
	ScaleRate bool
}

func (b *Batching) minBatch() int { return cmp.Or(b.MinBatch, min(32, b.maxBatch())) }
func (b *Batching) maxBatch() int { return cmp.Or(b.MaxBatch, max(8192, b.MinBatch)) }

func (c *Config) validateBatching() error {
	b := &c.Batching
	return firstMistake(
		within("--batch", c.Batch, 1, MaxBatch), within("--batch-tokens", b.BatchTokens, 0, MaxBatch),
		within("--max-batch", b.maxBatch(), 1, MaxBatch), within("--min-batch", b.minBatch(), 1, b.maxBatch()),
		unless(b.AutoBatch || b.MinBatch == 0 && b.MaxBatch == 0, "--min-batch and --max-batch are for --batch auto"),
		unless(!b.AutoBatch || b.BatchTokens == 0, "--batch auto and --batch-tokens each choose the batch; give one"),
		unless(!c.asynchronous() || *b == Batching{}, "--mode %s deals out whole batches of one size, so --batch auto, --batch-tokens and --balance are not for it", c.Mode),
	)
}

// largestBatch returns the most samples that a step may have. An automatic batch leaves the run enough steps to learn in.
func (j *job) largestBatch() int {
	leastSteps := 4000
	if j.legacyRules {
		leastSteps = 1000
	}
	switch {
	case j.BatchTokens > 0:
		return min(j.BatchTokens, j.rows)
	case j.AutoBatch:
		return min(max(j.minBatch(), j.state.Batch, min(j.maxBatch(), min(j.mostSamples, 10*j.rows)/leastSteps)), j.rows)
	}
	return j.fullBatch()
}

// rateGain returns what multiplies the learning rate, to make up for the fewer steps of a large automatic batch.
func (j *job) rateGain() float64 {
	if !j.scalesRate() {
		return 1
	}
	return math.Sqrt(max(1, float64(j.fullBatch())/float64(j.givenBatch)))
}

func (j *job) scalesRate() bool {
	return j.AutoBatch && j.ScaleRate && j.Optimizer.Rule() == simd.Adam && !j.legacyRules
}

// rootShareOf returns the share of a batch that makes rank 0, which also aggregates, as quick as the others.
func (j *job) rootShareOf(samples int) float64 {
	ranks, n, cost := float64(j.team.Size()), float64(samples), j.costOf(samples)
	switch {
	case j.DedicatedRoot:
		return 0
	case j.team.Size() == 1:
		return 1
	case j.Aggregate == "sharded" || j.Aggregate == crewName || j.Aggregate == "mpi" || j.sparseGradient():
		return 1 / ranks
	case j.choosesWay && j.LoRARank == 0 && !cost.Repays(j.team.Size(), cost.Gradients):
		return 1
	}
	// The update costs as much as this many samples do.
	update := 6 + 2*float64(j.Optimizer.Rule().Moments()) + 2*ranks
	if j.LoRARank > 0 {
		update = 0
	}
	return max(0, (n-update*(ranks-1))/ranks) / n
}

func (j *job) costOf(samples int) cpu.Cost {
	if j.Precision == "f64" {
		return cpu.CostOf(j.net, simd.Float64, samples)
	}
	return cpu.CostOf(j.net, simd.Float32, samples)
}

// share returns the rank's samples in a batch of n.
func (j *job) share(n int) (lo, hi int) {
	if j.Aggregate == crewName {
		return 0, n
	} else if j.shares != nil {
		return j.shares.Of(j.team.Rank(), n)
	}
	root := int(j.rootShare*float64(n) + 0.5)
	if j.team.Rank() == 0 {
		return 0, root
	}
	lo, hi = evenShare(n-root, j.team.Rank()-1, j.team.Size()-1)
	return root + lo, root + hi
}

// wantedCapacity returns the samples that the rank's device should take at once.
func (j *job) wantedCapacity() int {
	if j.asynchronous() && j.team.Rank() > 0 {
		return j.fullBatch()
	}
	lo, hi := j.share(j.fullBatch()) // no smaller batch gives a rank more
	if j.BatchTokens > 0 || j.shares != nil {
		hi += (hi-lo)/4 + 8 // so that most steps fit, though their shares vary
	}
	return max(hi-lo, 1)
}

// startSizing follows the opening of any checkpoint.
func (j *job) startSizing() {
	if j.AutoBatch {
		j.Batch = min(cmp.Or(j.state.Batch, j.Batch), j.rows)
		j.tuner = &batch.Tuner{Batch: j.Batch, Most: j.largestBatch(), Settled: j.state.BatchSettled}
	}
	j.countSteps()
	j.rootTakesAll, j.rootShare = j.rootShareOf(j.largestBatch()) == 1, j.rootShareOf(j.fullBatch())
	if ranks := j.team.Size(); j.Balance && !j.solo() && ranks > 1 {
		root := j.rootShareOf(j.largestBatch())
		j.shares = append(batch.Shares{root}, slices.Repeat([]float64{(1 - root) / float64(ranks-1)}, ranks-1)...)
	}
}

func (j *job) tuning() bool { return j.tuner != nil && !j.tuner.Settled }

// adapt sets the batch and its shares for the next stretch, from this one. All ranks work from the same figures, and so agree.
func (m *meeting[T]) adapt(samples, steps int, seconds float64) {
	if !m.tuning() && m.shares == nil {
		m.countSteps()
		return
	}
	spent, all := m.clock.lap(), make([]Phases, m.team.Size())
	collectives.Allgather(m.team, all, []Phases{spent})
	var busy []float64
	var total Phases
	for _, p := range all {
		busy = append(busy, p.Data+p.Compute)
		total.Add(p, 1)
	}
	if m.shares != nil && m.steps > m.firstStep { // the first step also warms up
		m.shares.Balance(busy)
	}
	if m.tuning() && (samples == steps*m.Batch || steps == m.epochSteps) {
		m.tuner.Observe(float64(samples)/seconds, total.Compute/total.sum())
		if m.tuner.Settled {
			m.log.Infof("the batch has settled at %d, after step %d", m.tuner.Batch, m.state.Step)
		} else if m.tuner.Batch != m.Batch {
			m.log.Infof("batch %d ran at %.0f samples/s; trying %d from step %d", m.Batch, float64(samples)/seconds, m.tuner.Batch, m.state.Step+1)
		}
		m.Batch, m.state.Batch, m.state.BatchSettled = m.tuner.Batch, m.tuner.Batch, m.tuner.Settled
		m.rootShare = m.rootShareOf(m.fullBatch())
	}
	m.countSteps()
}
