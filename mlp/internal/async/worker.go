package async

import (
	"context"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/strategy"
)

// A worker is a rank that is not a server.
//
// Of a table, it pushes the rows that it has touched, and asks for those that it will read before its next answer.
// To know those, it draws its batches ahead. Its other rows are out of date.
type worker[T simd.Float] struct {
	*Exchange[T]
	index    int // among the workers
	own      *learner[T]
	step     int
	gradient part[T]
	headers  [2]header // of the push that is being made, and room for an answer
	pending  *header   // the first of those
	over     bool

	pushed   int
	wanted   []part[T] // by lane: the weights that its answer brings, whose dense range is the worker's own
	received *part[T]  // the last of those to arrive
	lister   *rowLister[T]
	drawn    []int // the next steps
}

func newWorker[T simd.Float](e *Exchange[T]) *worker[T] {
	state := simd.State[T]{W: e.weights}
	if !e.pushesEachGradient() {
		state = strategy.WithMoments(e.weights, e.Plan.Moments())
	}
	options := e.Device.OptionsFor(1)
	options.Starts = nil // its moments start afresh, in all layers alike
	w := &worker[T]{
		Exchange: e,
		index:    e.Team.Rank(),
		own:      e.newLearner(state, &e.Plan.Optimizer, options),
		gradient: newPart[T](e.Device.Layout),
	}
	for _, s := range e.shards {
		if s.rank < e.Team.Rank() {
			w.index--
		}
	}
	w.pending = &w.headers[0]
	if e.mostRows() > 0 && !e.inPlace {
		w.lister = newRowLister(e)
	}
	weights := w.gradient
	weights.dense = e.weights[weights.start:]
	w.wanted = slices.Repeat([]part[T]{weights}, e.lanes)
	w.received = &w.wanted[0]
	return w
}

// work is a worker's loop, in every mode.
func (w *worker[T]) work(ctx context.Context) {
	w.drawn = w.drawn[:0]
	w.pending.Leaving = false
	if w.slots != nil { // the first weights stand for an answer
		w.received.list(w.drawAhead())
		w.received.gather(w.own.W)
	}
	for !w.over {
		w.Clock.StartStep()
		w.Clock.Enter(metrics.Communicating)
		w.step = w.next()
		if w.step >= w.Course.End() {
			break
		}
		w.rule.Prepare(w)
		samples, sound := w.compute()
		w.pending.Stop = ctx.Err() != nil
		if !sound {
			w.push(nil)
			break
		}
		due := w.rule.Learn(w, w.Course.Rate(w.step), samples)
		if due || w.pending.Stop {
			w.push(w.rule.Payload(w))
		}
	}
	w.Clock.Pause()
	w.pending.Leaving = true
	var rest *part[T]
	if w.pending.Batches > 0 {
		rest = w.rule.Payload(w)
	}
	w.push(rest)
}

// next returns the step to take now.
func (w *worker[T]) next() (step int) {
	if len(w.drawn) == 0 {
		return w.draw()
	}
	step = w.drawn[0]
	w.drawn = slices.Delete(w.drawn, 0, 1)
	return step
}

// drawAhead returns the rows that the answer to a push must bring. The other lanes' answers come before it.
func (w *worker[T]) drawAhead() []int32 {
	if w.lister == nil || w.pending.Leaving {
		return nil
	}
	period := w.period(&w.Settings)
	for len(w.drawn) < w.lanes*period {
		w.drawn = append(w.drawn, w.draw())
	}
	return w.rowsOf(w.drawn[len(w.drawn)-period:]...)
}

// rowsOf returns the rows that some steps read, of a table that learns. They last until its next call.
func (w *worker[T]) rowsOf(steps ...int) []int32 {
	if w.lister == nil {
		return nil
	}
	for _, step := range steps {
		if step < w.Course.End() {
			w.lister.add(w.Course.Batch(step))
		}
	}
	return w.lister.take()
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

// compute leaves the step's gradient, clipped, and notes its loss. It reports whether both are finite.
func (w *worker[T]) compute() (samples int, sound bool) {
	w.Clock.Enter(metrics.Loading)
	w.Device.SetStepKey(kernels.StepKey(w.Seed, w.step))
	samples = w.Device.Load(w.Course.Batch(w.step))

	w.Clock.Enter(metrics.Computing)
	w.Device.Refresh()
	w.Device.Backpropagate(nil)
	loss, _ := w.Device.Loss()
	gradient := &w.gradient
	if w.pushesEachGradient() { // which then needs no copying
		if room := w.slots.room(w.nextSlot()); room != nil {
			gradient.dense = room
		}
	}
	if len(gradient.dense) > 0 {
		w.Device.Gradient(gradient.dense, gradient.start, w.Device.Layout.Size)
	}
	if w.own.table != nil {
		gradient.rows = w.Device.TableGradient()
	}
	norm := w.own.norm(gradient) / float64(samples)
	if !simd.Finite(norm) {
		loss = math.NaN()
	} else if w.Plan.Clips() && norm > w.Plan.Optimizer.Clip {
		gradient.scale(T(w.Plan.Optimizer.Clipped(norm)))
	}

	done := &w.pending.Done[w.pending.Batches]
	done.Step, done.Loss = w.step, loss
	w.pending.Batches++
	w.Team.KeepAlive()
	return samples, simd.Finite(loss)
}

// nextSlot returns that of the next push. It is the worker's from the end of the last push.
func (w *worker[T]) nextSlot() int { return w.index*w.lanes + w.pushed%w.lanes }

// pushesEachGradient reports whether workers take no steps of their own.
func (e *Exchange[T]) pushesEachGradient() bool {
	return e.pushesGradients && e.Settings.PushEvery == 1
}

// push sends the batches since the last push, and takes answers until a lane is free: all of them, if it is leaving.
func (w *worker[T]) push(payload *part[T]) {
	w.Clock.Enter(metrics.Communicating)
	lane := w.pushed % w.lanes
	w.pending.Slot = w.nextSlot()
	if w.slots != nil {
		w.wanted[lane].list(w.drawAhead())
		w.slots.put(w.pending.Slot, payload, &w.wanted[lane])
	}
	w.inbox.Send(w.headers[:1], nil)
	w.pushed++
	w.pending.Batches = 0

	w.Clock.Enter(metrics.Waiting)
	mostUnanswered := w.lanes - 1
	if w.pending.Leaving {
		mostUnanswered = 0
	}
	for w.inbox.Unanswered() > mostUnanswered {
		w.receive()
	}
}

// receive takes the answer to the oldest push that lacks one.
func (w *worker[T]) receive() {
	oldest := w.pushed - w.inbox.Unanswered()
	w.inbox.Receive(w.headers[1:], nil)
	answer := &w.headers[1]
	w.pending.Version = answer.Version
	w.over = w.over || answer.Stop
	if w.slots != nil {
		w.received = &w.wanted[oldest%w.lanes]
		w.slots.get(answer.Slot, oldest/w.lanes+1, w.received)
		w.received.scatterRows(w.own.W)
	}
}
