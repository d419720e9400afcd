package async

import (
	"context"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A server updates one shard. Rank 0 is one, and tells the others which push is next and how stale it is. So all
// shards take the same pushes in the same order, and between any two orders they are one version of the weights.
// A worker has filled its slots on all servers before rank 0 hears of its push, so no server waits for a worker.
type server[T simd.Float] struct {
	*Exchange[T]
	learner        *learner[T]
	damping        damping
	usualStaleness float64 // of late
}

// An order is a message from rank 0 to the other servers.
type order struct {
	kind    orderKind
	slot    int
	push    pushed // of no batches, if the slot is only to be answered
	moments bool   // are to be sent with the weights
}

type orderKind int

const (
	takePush orderKind = iota
	sendShard
	leave
)

const orderTag = 1

func newServer[T simd.Float](e *Exchange[T]) *server[T] {
	p := e.Plan
	delay := e.workers()*e.lanes - 1
	if p.LegacyRules {
		delay = 0 // such a run keeps its optimiser
	}
	updates := p.Schedule.LastStep / e.Settings.PushEvery
	s := &server[T]{Exchange: e, damping: dampingFor(e.traits, e.Settings.LookAhead, p.Optimizer, delay, updates)}
	s.learner = e.newLearner(e.Device.Parameters.State, &s.damping.optimizer, e.Device.OptionsFor(1))
	s.learner.updates = e.State.Updates
	return s
}

// take applies the shard's part of a push unless it is too stale, and leaves the weights in its slot.
func (s *server[T]) take(slot int, p pushed) (applied bool) {
	var payload, answer part[T]
	if s.slots != nil {
		payload, answer = s.slots.open(s.shard, slot)
	}
	usual := s.usualStaleness + (float64(p.staleness)-s.usualStaleness)/16
	s.learner.lead = s.damping.lead * usual
	if p.batches > 0 {
		p.rate *= s.damping.rateFactor(s.learner.updates)
		applied = s.rule.Receive(s.learner, &payload, p)
	}
	if applied {
		s.usualStaleness = usual
	}
	if applied && s.pushesGradients && s.learner.looksAheadInUpdate() {
		answer.dense = nil // which is written already
	}
	s.learner.lookAhead(&answer, s.damping.lead*s.usualStaleness)
	return applied
}

// obey is the loop of a server other than rank 0.
func (s *server[T]) obey(ctx context.Context) {
	defer s.Clock.Pause()
	var next [1]order
	stopping := false
	for {
		s.Clock.StartStep()
		s.Clock.Enter(metrics.Waiting)
		s.Team.Wait("rank 0's orders", func() bool {
			if !stopping && ctx.Err() != nil {
				stopping = true
				spmd.Store(s.words.At(0, stopWord), 1)
			}
			_, found := s.Team.TryProbe[order](0, orderTag)
			return found
		})
		s.Team.Receive(0, orderTag, next[:])
		switch o := &next[0]; o.kind {
		case takePush:
			s.Clock.Enter(metrics.Computing)
			s.take(o.slot, o.push)
			s.slots.answer(o.slot)
		case sendShard:
			s.Clock.Enter(metrics.Communicating)
			s.passToRoot(s.shard, o.moments)
		case leave:
			return
		}
	}
}

// command has rank 0 give an order.
func (e *Exchange[T]) command(o order) {
	e.order[0] = o
	for _, s := range e.shards[1:] {
		e.Team.Send(s.rank, orderTag, e.order[:])
	}
}

// passToRoot copies a shard from its server to rank 0. Both call it.
func (e *Exchange[T]) passToRoot(s *shard, moments bool) {
	state := e.Device.Parameters.State
	if !moments {
		state = simd.State[T]{W: state.W}
	}
	for _, array := range [][]T{state.W, state.M, state.V} {
		for _, span := range s.spans() {
			if array != nil {
				ranks.PassToRoot(e.Team, s.rank, array[span.lo:span.hi])
			}
		}
	}
}
