package plan

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// suitsBacklog reports whether a table's rows can and should wait in a [kernels.Backlog] while they have no gradient.
func (p *Plan) suitsBacklog() bool {
	// A row that catches up takes as long as several that are updated in one pass.
	const leastWeights, leastRatio = 1 << 15, 6
	onHosts := !p.Cluster.GPUs && !p.Asynchronous && p.Aggregate != aggregateMPI
	if !onHosts || !p.SparseGradient() || p.Optimizer.Lazy || slices.Contains(p.Frozen, 0) {
		return false
	}
	rows := p.Net.Widths[0]
	readAsStored := p.Net.Quantisers == nil && p.Net.EmbeddingBag.Shared == 0
	if !readAsStored || rows*simd.Padded[float32](p.Net.Widths[1]) < leastWeights {
		return false
	}
	step := p.tableStep()
	if (step.Rule == simd.SGD && step.Idle()) || !kernels.Deferrable(&step, p.Element) {
		return false
	}
	samples := p.Schedule.FullBatch()
	return leastRatio*p.Data.Lists.Touched(samples, p.Entries(samples)) <= rows
}

// tableStep returns a step as the table takes it, late in the run and at the full rate.
func (p *Plan) tableStep() simd.Step {
	const late = 1 << 30
	o := &p.Optimizer
	span := kernels.Span{Decay: 1}
	if factors := o.DecayFactors(p.Net.Layers()); factors != nil {
		span.Decay = factors[0]
	}
	step := o.Step(late, o.Rate, 1)
	span.Adjust(&step)
	return step
}
