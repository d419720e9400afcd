package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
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
	update simd.Step    // the step's, before any clipping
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
		if t.Dropout > 0 {
			t.device.SetStepKey(kernels.StepKey(t.Seed, t.state.Step))
		}
		t.device.Load(p.samples, p.rows, p.own)
		t.clock.Enter(metrics.Computing)
		t.device.Compute(l.await) // overlaps with the last step's update
	}
	t.clock.Enter(metrics.Communicating)
	isCorrected := l.update.Number > 0 // for the bias of this very step
	if isCorrected || rate != l.update.Rate || p.all != l.step.Samples {
		l.update = t.Optimizer.Step(t.state.Step, rate, p.all)
	}
	l.step.Update = l.update
	t.state.Step++
	t.state.Samples += p.all
	l.step.Number = t.state.Step
	l.step.Samples = p.all
	l.step.Own = p.own
	t.strategy.Round(&l.step)
	if t.backlog != nil && t.backlog.Append(&l.step.Update) {
		t.backlog.Settle()
	}
	if t.averageDue() {
		l.await(t.device.Layout.Size)
		t.clock.Enter(metrics.Computing)
		t.backlog.Settle()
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
	l.backlog.Forget(l.state.Step - step + 1)
	return l.diverged(step, what)
}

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

// A source gives a rank its rows of each synchronous step, from where the trainer's state says.
type source interface {
	// prepare comes before each stretch. It is collective.
	prepare() error
	// hasStep reports whether another step can come before the next sync point.
	hasStep() bool
	// next returns the rank's part of the next batch, which lasts until the next call.
	next() portion
}

// A portion is a rank's own rows in a batch.
type portion struct {
	samples  *kernels.Samples
	rows     kernels.Batch
	own, all int
}

// A loadedSource is a training set in memory. The samples seen say where a run is in it.
type loadedSource[T simd.Float] struct {
	*trainer[T]
	order sampler.Order
	at    int // in the epoch
}

func (s *loadedSource[T]) prepare() error {
	rows := s.schedule.Rows
	s.at = s.state.Samples % rows
	s.order = s.orderOf(s.state.Samples/rows, s.at)
	return nil
}

func (s *loadedSource[T]) hasStep() bool { return s.at < s.schedule.Rows }

func (s *loadedSource[T]) next() portion {
	s.order.Start = s.at
	all := s.batchAt(&s.order)
	lo, hi := s.shares.Of(all)
	if hi > lo {
		s.order.Start = s.at + lo
		s.order.Foresee(all)
	}
	s.at += all
	return portion{samples: &s.data.Train.Samples, rows: &s.order, own: hi - lo, all: all}
}

// A streamedSource is the windows of a stream. A stretch ends with its window.
type streamedSource[T simd.Float] struct {
	*trainer[T]
	hand sampler.Hand
}

func (s *streamedSource[T]) prepare() error { return s.loadWindow() }

func (s *streamedSource[T]) hasStep() bool { return s.stream.Has(s.state.Place) }

func (s *streamedSource[T]) next() portion {
	at := &s.state.Place
	s.hand = s.stream.Deal.Hand(at.Column, s.schedule.Batch)
	all := s.hand.Samples()
	lo, hi := s.shares.Of(all)
	if !s.stream.AllLanes {
		lo, hi = s.stream.Share(&s.hand)
	}
	s.hand.Start = lo
	s.stream.Advance(at, s.hand.Columns)
	return portion{samples: s.stream.Samples(), rows: &s.hand, own: hi - lo, all: all}
}
