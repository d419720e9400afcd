package async

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/spmd"
)

// Hooks are what rank 0 has the trainer do as the run goes on. None may wait for a worker.
type Hooks struct {
	Record   func(metrics.Stretch)
	EndEpoch func() error
	Finished func() bool
	SaveDue  func() bool
	Save     func() error
	// Diverged returns the error that ends a run in which something was not finite at a step, from 1.
	Diverged func(step int, what string) error
}

// A server is rank 0. Every update changes all layers that learn, so one version stands for each layer's.
type server[T simd.Float] struct {
	*Exchange[T]
	hooks          Hooks
	learner        *learner[T]
	damping        damping
	version        int
	usualStaleness float64 // of late
	pushes         Pushes
	lastSeen       []time.Time // by worker
	working        int         // workers that have not left
	stopped        bool

	stretch metrics.Stretch // since the last record
	since   time.Time
}

// Serve takes pushes on rank 0 until all workers have left. It waits as the given team, which has only that rank.
func (e *Exchange[T]) Serve(ctx context.Context, alone *spmd.Team, hooks Hooks) (_ *Pushes, stopped bool, err error) {
	s := newServer(e, hooks)
	for s.working > 0 {
		var sender int
		var push *header
		var payload []T
		s.Clock.StartStep()
		s.Clock.Enter(metrics.Waiting)
		alone.Wait("the workers' pushes", func() (found bool) {
			sender, push, payload, found = s.inbox.Take()
			return found || (ctx.Err() != nil && !s.over())
		})
		s.Clock.Enter(metrics.Computing)
		stop := ctx.Err() != nil
		if push != nil {
			stop = stop || push.Stop
			if err := s.answer(sender, push, payload); err != nil {
				return nil, false, err
			}
		}
		if err := s.attend(stop); err != nil {
			return nil, false, err
		}
	}
	s.Clock.Pause()
	return &s.pushes, s.stopped, nil
}

func newServer[T simd.Float](e *Exchange[T], hooks Hooks) *server[T] {
	p, workers := e.Plan, e.Team.Size()-1
	s := &server[T]{
		Exchange: e,
		hooks:    hooks,
		pushes:   Pushes{Samples: make([]int, workers), LongestSilence: make([]float64, workers)},
		lastSeen: slices.Repeat([]time.Time{time.Now()}, workers),
		working:  workers,
		since:    time.Now(),
	}
	delay := workers*e.lanes - 1
	if p.LegacyRules {
		delay = 0 // such a run keeps its optimiser
	}
	updates := p.Schedule.LastStep / e.Settings.PushEvery
	s.damping = dampingFor(e.traits, e.Settings.LookAhead, p.Optimizer, delay, updates)
	spans := e.Device.Options.Spans(p.Net, e.Device.Layout)
	s.learner = newLearner(e.Device.Parameters.State, &s.damping.optimizer, spans)
	s.learner.updates = e.State.Updates
	return s
}

// over reports that no more pushes count.
func (s *server[T]) over() bool { return s.stopped || s.hooks.Finished() }

// answer applies a push, and answers in its slot with the weights.
func (s *server[T]) answer(sender int, slot *header, payload []T) error {
	push := *slot
	if push.Leaving {
		s.working--
	}
	if s.over() {
		push.Batches = 0
	}
	if push.Batches > 0 {
		if err := s.apply(sender, &push, payload); err != nil {
			return err
		}
	}
	s.learner.lookAhead(payload, s.damping.lead*s.usualStaleness)
	slot.Version = s.version
	slot.Stop = s.over()
	s.inbox.Answer()
	return s.count(&push)
}

func (s *server[T]) apply(sender int, push *header, payload []T) error {
	rate := s.rateAt(s.State.Step) * s.damping.rateFactor(s.learner.updates)
	p := pushed{staleness: s.version - push.Version, batches: push.Batches, rate: rate}
	for _, done := range push.Done[:push.Batches] {
		if !simd.Finite(done.Loss) {
			return s.hooks.Diverged(done.Step+1, fmt.Sprint("the loss or its gradient on rank ", sender))
		}
		p.samples += s.samplesAt(done.Step)
	}
	if s.rule.Receive(s.learner, payload, p) {
		s.usualStaleness += (float64(p.staleness) - s.usualStaleness) / 16
		s.version++
		s.State.Updates = s.learner.updates
		atomic.StoreInt64(&s.words.Local()[versionWord], int64(s.version))
	} else {
		s.pushes.Dropped++
	}
	worker, now := sender-1, time.Now()
	s.pushes.add(worker, p, now.Sub(s.lastSeen[worker]))
	s.lastSeen[worker] = now
	return nil
}

// count takes batches as done. An epoch ends when as many are done as it has, whichever they are.
func (s *server[T]) count(push *header) error {
	schedule := &s.Plan.Schedule
	for _, done := range push.Done[:push.Batches] {
		samples := s.samplesAt(done.Step)
		s.State.Finish(done.Step, samples)
		s.stretch.Loss.Sum += done.Loss
		s.stretch.Loss.Samples += samples
		s.stretch.Steps++

		step := s.State.Step
		endsEpoch := schedule.EndsEpoch(plan.Position{Step: step})
		if endsEpoch || step == schedule.EarlySteps() || step == schedule.LastStep {
			s.record()
		}
		if endsEpoch {
			s.Clock.Pause()
			s.Collect()
			if err := s.hooks.EndEpoch(); err != nil || s.hooks.Finished() {
				return err
			}
		}
	}
	return nil
}

func (s *server[T]) record() {
	if s.stretch.Steps == 0 {
		return
	}
	now := time.Now()
	s.stretch.Seconds = now.Sub(s.since).Seconds()
	s.hooks.Record(s.stretch)
	s.stretch = metrics.Stretch{}
	s.since = now
}

// attend does what is due by the clock. A stop is saved at once, since some worker may be slow to leave.
func (s *server[T]) attend(stop bool) error {
	saving := (stop || s.hooks.SaveDue()) && !s.over()
	if saving || time.Since(s.since) >= metrics.RecordInterval || s.stretch.Steps >= s.Plan.Schedule.CurveSteps() {
		s.record()
	}
	if !saving {
		return nil
	}
	s.Clock.Pause()
	s.stopped = stop
	return s.hooks.Save()
}
