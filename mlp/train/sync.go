package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/batch"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/mlp/internal/strategy"
	"github.com/convoy/convoy/spmd"
)

// A syncLoop is the synchronous training loop. Ranks take a stretch of steps without looking up, and then come to a
// sync point, about ten times a second, to add up the loss and to decide what comes next. Where sync points fall
// changes no weight.
type syncLoop[T simd.Float] struct {
	*trainer[T]
	await  func(n int) // the strategy's
	source source
	step   strategy.Step
	tuner  *batch.Tuner // with --batch auto

	stretchSteps int // that take about the interval
	stretchStart plan.Position
	startedAt    time.Time
	agenda       [agendaItems]float64
}

// A sync point's agenda is summed over the ranks. Only rank 0 puts in the last two, so that its clock decides.
const (
	lossSum = iota
	failures
	stopRequests
	stretchSeconds
	saveRequests
	agendaItems
)

func (t *trainer[T]) runSync(ctx context.Context) (stopped bool, err error) {
	l := &syncLoop[T]{trainer: t, await: t.strategy.Await, stretchSteps: 1}
	if t.AutoBatch {
		l.tuner = t.newTuner()
	}
	l.source = &loadedSource[T]{trainer: t}
	if t.stream != nil {
		l.source = &streamedSource[T]{trainer: t}
	}
	t.start()
	for !t.finished() && !stopped {
		left := l.beginStretch()
		if err := l.source.prepare(); err != nil {
			return false, err
		}
		if !l.source.hasStep() { // a window had no rows
			continue
		}
		for ; left > 0 && l.source.hasStep(); left-- {
			l.takeStep()
		}
		l.await(t.device.Layout.Size)
		stopped, err = l.syncPoint(ctx)
		if err != nil {
			return false, err
		}
	}
	return !t.finished(), nil
}

// takeStep trains on the next batch.
func (l *syncLoop[T]) takeStep() {
	t := l.trainer
	t.clock.StartStep()
	rate := t.schedule.Rate(t.position())
	p := l.source.next()
	if p.own > 0 && t.device.FailedAt == 0 {
		t.device.SetStepKey(kernels.StepKey(t.Seed, t.state.Step))
		t.device.Load(p.samples, p.rows, p.own)
		t.clock.Enter(metrics.Computing)
		t.device.Compute(l.await) // overlaps with the last step's update
	}
	t.clock.Enter(metrics.Communicating)
	l.step.Update = t.Optimizer.Step(t.state.Step, rate, p.all)
	t.state.Step++
	t.state.Samples += p.all
	l.step.Number = t.state.Step
	l.step.Samples = p.all
	l.step.Own = p.own
	t.strategy.Round(&l.step)
	if t.averageDue() {
		l.await(t.device.Layout.Size)
		t.clock.Enter(metrics.Computing)
		t.updateAverage()
	}
}

// beginStretch returns the steps until the next sync point, unless the epoch or a window ends sooner.
func (l *syncLoop[T]) beginStretch() int {
	l.stretchStart = plan.Position{Step: l.state.Step, Samples: l.state.Samples}
	l.startedAt = time.Now()
	steps := min(l.stretchSteps, l.schedule.CurveSteps())
	if l.tuning() {
		steps = batch.Window
	}
	if early := l.schedule.EarlySteps() - l.state.Step; early > 0 {
		steps = min(steps, early)
	}
	return min(steps, l.schedule.MostSteps-l.state.Step)
}

// syncPoint ends a stretch.
func (l *syncLoop[T]) syncPoint(ctx context.Context) (stop bool, err error) {
	l.sumAgenda(ctx)
	if l.agenda[failures] > 0 {
		return false, l.reportFailure()
	}
	stretch := metrics.Stretch{
		Loss:    checkpoint.Tally{Sum: l.agenda[lossSum], Samples: l.state.Samples - l.stretchStart.Samples},
		Steps:   l.state.Step - l.stretchStart.Step,
		Seconds: l.agenda[stretchSeconds],
	}
	lastBatch := l.schedule.Batch
	l.schedule = l.schedule.At(l.adapt(stretch), l.position())
	if l.schedule.Batch != lastBatch {
		l.shares.SetBatch(l.schedule.FullBatch())
	}
	l.record(stretch)
	inInterval := metrics.RecordInterval.Seconds() / l.stepSeconds
	l.stretchSteps = max(1, int(min(inInterval, 16*float64(l.stretchSteps))))

	if l.schedule.EndsEpoch(l.position()) {
		if err := l.endEpoch(); err != nil {
			return false, err
		}
	}
	stop = l.agenda[stopRequests] > 0
	if stop || l.finished() {
		return stop, nil
	}
	if l.agenda[saveRequests] > 0 {
		if err := l.save(); err != nil {
			return false, err
		}
	}
	return false, l.budget.Review(l.state.Step, l.schedule.Batch != lastBatch)
}

func (l *syncLoop[T]) sumAgenda(ctx context.Context) {
	clear(l.agenda[:])
	l.agenda[lossSum] = l.device.TakeLoss(l.state.Step)
	l.agenda[failures] = float64(l.device.FailedAt)
	l.clock.Pause()
	l.team.Barrier()
	if ctx.Err() != nil {
		l.agenda[stopRequests] = 1
	}
	if l.team.Rank() == 0 {
		l.agenda[stretchSeconds] = time.Since(l.startedAt).Seconds()
		if l.saveDue() {
			l.agenda[saveRequests] = 1
		}
	}
	collectives.Allreduce(l.team, l.agenda[:], l.agenda[:], spmd.Sum)
}

// reportFailure names the first step whose loss was not finite. That step was not applied.
func (l *syncLoop[T]) reportFailure() error {
	step := collectives.AllreduceValue(l.team, cmp.Or(l.device.FailedAt, math.MaxInt), spmd.Min)
	rank, _ := ranks.First(l.team, l.device.FailedAt == step)
	what := "the loss or its gradient"
	if l.team.Size() > 1 {
		what += fmt.Sprint(" on rank ", rank)
	}
	return l.diverged(step, what)
}
