package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/mlp/internal/batch"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

func (t *trainer[T]) newTuner() *batch.Tuner {
	least, _ := plan.BatchBounds(t.Batching)
	return &batch.Tuner{
		Batch:   t.schedule.Batch,
		Least:   min(least, t.schedule.Batch),
		Most:    t.plan.LargestBatch,
		Settled: t.state.BatchSettled,
		Fits:    func(samples int) bool { return t.budget.Fits(samples, t.state.Step) },
	}
}

func (l *syncLoop[T]) tuning() bool { return l.tuner != nil && !l.tuner.Settled }

// adapt balances the shares by a stretch, and returns the batch for the next.
// All ranks work from the same figures, and so agree.
func (l *syncLoop[T]) adapt(stretch metrics.Stretch) (nextBatch int) {
	if l.tuner == nil && l.shares.Balanced == nil {
		return l.schedule.Batch
	}
	lap := l.clock.Lap()
	if l.shares.Balanced != nil && l.stretchStart.Step > l.firstStep { // the first step also warms up
		l.shares.Balanced.Balance(ranks.Gather(l.team, lap.Data+lap.Compute))
	}
	if l.tuner == nil {
		return l.schedule.Batch
	}
	seconds := []float64{lap.Compute, lap.Sum()}
	collectives.Allreduce(l.team, seconds, seconds, spmd.Sum)
	utilisation := seconds[0] / seconds[1]
	switch {
	case !l.tuner.Settled:
		l.search(stretch, utilisation)
	case seconds[1] > 0: // or else no step of the stretch was timed
		change := l.tuner.Watch(stretch.Seconds, utilisation)
		if change != batch.Unchanged {
			l.log.Infof("%s; going on with a batch of %d from step %d", change, l.tuner.Batch, l.state.Step+1)
		}
	}
	l.state.Batch = l.tuner.Batch
	l.state.BatchSettled = l.tuner.Settled
	return l.tuner.Batch
}

// search gives the tuner a window, unless its batches were cut short.
func (l *syncLoop[T]) search(stretch metrics.Stretch, utilisation float64) {
	current := l.schedule.Batch
	isTypical := stretch.Loss.Samples == stretch.Steps*current || stretch.Steps == l.schedule.EpochSteps
	if !isTypical {
		return
	}
	speed := float64(stretch.Loss.Samples) / stretch.Seconds
	l.tuner.Observe(speed, utilisation)
	next := l.tuner.Batch
	if l.tuner.Settled {
		l.log.Infof("the batch has settled at %d, after step %d", next, l.state.Step)
	} else if next != current {
		l.log.Infof("batch %d ran at %.0f samples/s; trying %d from step %d", current, speed, next, l.state.Step+1)
	}
}
