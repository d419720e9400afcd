package async

import (
	"context"
	"math"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/strategy"
)

// A worker is a rank other than 0.
type worker[T simd.Float] struct {
	*Exchange[T]
	own      *learner[T]
	order    sampler.Order
	gradient []T
	headers  [2]header // of the push that is being made, and room for an answer
	pending  *header   // the first of those
	over     bool
}

// Work is a worker's loop, in every mode.
func (e *Exchange[T]) Work(ctx context.Context) {
	w := newWorker(e)
	for !w.over {
		w.Clock.StartStep()
		w.Clock.Enter(metrics.Communicating)
		step := w.draw()
		if step >= w.Plan.Schedule.LastStep {
			break
		}
		w.rule.Prepare(w)
		samples, sound := w.compute(step)
		w.pending.Stop = ctx.Err() != nil
		if !sound {
			w.push()
			break
		}
		due := w.rule.Learn(w, w.rateAt(step), samples)
		if due || w.pending.Stop {
			w.push()
		}
	}
	w.Clock.Pause()
	w.pending.Leaving = true
	w.push()
}

func newWorker[T simd.Float](e *Exchange[T]) *worker[T] {
	state := simd.State[T]{W: e.weights}
	if takesSteps := !e.pushesGradients || e.Settings.PushEvery > 1; takesSteps {
		state = strategy.WithMoments(e.weights, e.Plan.Moments())
	}
	options := e.Device.Options
	options.Starts = nil // its moments start afresh, in all layers alike
	w := &worker[T]{
		Exchange: e,
		own:      newLearner(state, &e.Plan.Optimizer, options.Spans(e.Plan.Net, e.Device.Layout)),
		gradient: simd.Alloc[T](len(e.weights)),
	}
	w.pending = &w.headers[0]
	return w
}

// draw takes the next batch that nobody has: first those that a resumed run left unfinished.
func (w *worker[T]) draw() (step int) {
	ticket := int(w.words.Team().Link().Draw(w.words.At(0, ticketWord), 1))
	if ticket < len(w.State.Unfinished) {
		return w.State.Unfinished[ticket]
	}
	return w.State.Step + ticket
}

func (w *worker[T]) latestVersion() int {
	return int(w.words.Team().Link().Peek(w.words.At(0, versionWord)))
}

// compute leaves a batch's gradient, clipped, and notes its loss. It reports whether both are finite.
func (w *worker[T]) compute(step int) (samples int, sound bool) {
	w.Clock.Enter(metrics.Loading)
	epoch, start, samples := w.Plan.Schedule.BatchOf(step)
	w.order = w.Order(epoch, start)
	w.Device.Load(w.Samples, &w.order, samples)

	w.Clock.Enter(metrics.Computing)
	w.Device.Refresh()
	w.Device.Backpropagate(nil)
	loss, _ := w.Device.Loss()
	w.Device.Gradient(w.gradient, 0, len(w.gradient))
	norm := w.own.norm(w.gradient) / float64(samples)
	if !simd.Finite(norm) {
		loss = math.NaN()
	} else if w.Plan.Clips() && norm > w.Plan.Optimizer.Clip {
		factor := T(w.Plan.Optimizer.Clipped(norm))
		for i := range w.gradient {
			w.gradient[i] *= factor
		}
	}

	done := &w.pending.Done[w.pending.Batches]
	done.Step, done.Loss = step, loss
	w.pending.Batches++
	w.Team.KeepAlive()
	return samples, simd.Finite(loss)
}

// push sends the batches since the last push, and takes answers until a slot is free: all of them, if it is leaving.
func (w *worker[T]) push() {
	w.Clock.Enter(metrics.Communicating)
	var payload []T
	if w.pending.Batches > 0 {
		payload = w.rule.Payload(w)
	}
	w.inbox.Send(w.headers[:1], payload)
	w.pending.Batches = 0

	w.Clock.Enter(metrics.Waiting)
	mostUnanswered := w.lanes - 1
	if w.pending.Leaving {
		mostUnanswered = 0
	}
	weights := w.own.W
	if w.sharesWeights {
		weights = nil
	}
	for w.inbox.Unanswered() > mostUnanswered {
		w.inbox.Receive(w.headers[1:], weights)
		answer := &w.headers[1]
		w.pending.Version = answer.Version
		w.over = w.over || answer.Stop
	}
}
