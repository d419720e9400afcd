package async

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/spmd"
)

// Hooks are what rank 0 has the trainer do as the run goes on. None may wait for a worker.
type Hooks struct {
	Counted  func() // after each batch that is done
	Record   func(metrics.Stretch)
	EndEpoch func() error
	Finished func() bool
	SaveDue  func() bool
	Save     func() error
	// Diverged returns the error that ends a run in which something was not finite at a step, from 1.
	Diverged func(step int, what string) error
}

// A root is rank 0: the first server, which also counts, scores and saves.
// Every update changes all layers that learn, so one version stands for each layer's.
type root[T simd.Float] struct {
	*server[T]
	hooks    Hooks
	version  int
	pushes   Pushes
	lastSeen []time.Time // by worker
	working  int         // workers that have not left
	stopped  bool

	stretch metrics.Stretch // since the last record
	since   time.Time
}

// Serve takes pushes on rank 0 until all workers have left. It waits as the given team, which has only that rank.
func (e *Exchange[T]) Serve(ctx context.Context, alone *spmd.Team, hooks Hooks) (_ *Pushes, stopped bool, err error) {
	if e.root == nil {
		e.root = newRoot(e, hooks)
	}
	s := e.root
	s.working = e.workers()
	e.serving = true
	for s.working > 0 {
		s.Clock.StartStep()
		s.Clock.Enter(metrics.Waiting)
		alone.Wait("the workers' pushes", func() bool { return s.inbox.Poll() || (s.signalled(ctx) && !s.over()) })
		sender, push, _, _ := s.inbox.Take()
		s.Clock.Enter(metrics.Computing)
		stop := s.signalled(ctx)
		if push != nil {
			stop = stop || push.Stop
			if err := s.answer(sender, push); err != nil {
				return nil, false, err
			}
		}
		if err := s.attend(stop); err != nil {
			return nil, false, err
		}
	}
	s.Clock.Pause()
	e.Collect()
	e.command(order{kind: leave})
	e.serving = false
	atomic.StoreInt64(&s.words.Local()[ticketWord], 0)
	return &s.pushes, s.stopped, nil
}

func newRoot[T simd.Float](e *Exchange[T], hooks Hooks) *root[T] {
	workers := e.workers()
	return &root[T]{
		server:   newServer(e),
		hooks:    hooks,
		pushes:   Pushes{Samples: make([]int, workers), LongestSilence: make([]float64, workers)},
		lastSeen: slices.Repeat([]time.Time{time.Now()}, workers),
		since:    time.Now(),
	}
}

// signalled reports whether a server has been told to stop. A worker says so in its push.
func (s *root[T]) signalled(ctx context.Context) bool {
	return ctx.Err() != nil || atomic.LoadInt64(&s.words.Local()[stopWord]) != 0
}

// over reports that no more pushes count.
func (s *root[T]) over() bool { return s.stopped || s.hooks.Finished() }

// answer has all servers apply a push, and answer with the weights.
func (s *root[T]) answer(sender int, inbox *header) error {
	push := *inbox
	if push.Leaving {
		s.working--
	}
	if s.over() {
		push.Batches = 0
	}
	p, err := s.describe(sender, &push)
	if err != nil {
		return err
	}
	if s.slots != nil {
		s.command(order{kind: takePush, slot: push.Slot, push: p})
	}
	applied := s.take(push.Slot, p)
	if p.batches > 0 {
		s.note(push.Slot/s.lanes, p, applied)
	}
	inbox.Version = s.version
	inbox.Stop = s.over()
	s.inbox.Answer()
	return s.count(&push)
}

// describe fails for a push that has a batch whose loss was not finite.
func (s *root[T]) describe(sender int, push *header) (pushed, error) {
	p := pushed{staleness: s.version - push.Version, batches: push.Batches, rate: s.Course.Rate(s.State.Step)}
	for _, done := range push.Done[:push.Batches] {
		if !simd.Finite(done.Loss) {
			return p, s.hooks.Diverged(done.Step+1, fmt.Sprint("the loss or its gradient on rank ", sender))
		}
		p.samples += s.samplesAt(done.Step)
	}
	return p, nil
}

// note counts a worker's push, and the version that it has made if it was applied.
func (s *root[T]) note(worker int, p pushed, applied bool) {
	if applied {
		s.version++
		s.State.Updates = s.learner.updates
		atomic.StoreInt64(&s.words.Local()[versionWord], int64(s.version))
	} else {
		s.pushes.Dropped++
	}
	now := time.Now()
	s.pushes.add(worker, p, now.Sub(s.lastSeen[worker]))
	s.lastSeen[worker] = now
}

// count takes batches as done. An epoch ends when as many are done as it has, whichever they are.
func (s *root[T]) count(push *header) error {
	for _, done := range push.Done[:push.Batches] {
		samples := s.samplesAt(done.Step)
		s.State.Finish(done.Step, samples)
		s.stretch.Loss.Sum += done.Loss
		s.stretch.Loss.Samples += samples
		s.stretch.Steps++
		s.hooks.Counted()

		step := s.State.Step
		endsEpoch := s.Course.EndsEpoch(step)
		if endsEpoch || step == s.Plan.Schedule.EarlySteps() || step == s.Course.End() {
			s.record()
		}
		if endsEpoch {
			s.Clock.Pause()
			s.CollectWeights()
			if err := s.hooks.EndEpoch(); err != nil || s.hooks.Finished() {
				return err
			}
		}
	}
	return nil
}

func (s *root[T]) record() {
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
func (s *root[T]) attend(stop bool) error {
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
