package train

import (
	"context"
	"math"
)

// run is the synchronous training loop. Ranks take steps without looking up, and
// meet about ten times a second to add up the loss and to decide what comes next.
func (t *trainer[T]) run(ctx context.Context) (stopped bool, err error) {
	m := t.firstMeeting()
	for !t.finished() && !stopped {
		if t.order = t.data.Train.InOrder(); t.Shuffle {
			t.order = t.data.Train.Shuffled(t.Seed, t.state.Step/t.epochSteps)
		}
		first := t.state.Step % t.epochSteps * t.Batch
		for i := range m.begin() {
			t.step(first + i*t.Batch)
		}
		t.await(t.layout.Size)
		if stopped, err = m.hold(ctx); err != nil {
			return false, err
		}
	}
	return !t.finished(), nil
}

// step trains on the batch that starts at a position of the epoch.
func (t *trainer[T]) step(position int) {
	t.samples = min(t.Batch, t.data.Train.Rows()-position)
	lo, hi := t.share(t.samples)
	t.clock.startStep()
	if hi > lo && t.failedAt == 0 {
		t.order.Start = position + lo
		t.device.Load(&t.data.Train.Samples, &t.order, hi-lo)
		t.clock.enter(computing)
		loss := t.device.Backpropagate(t.await) // overlaps with the last step's update
		if t.loss += loss; !(math.Abs(t.loss) <= math.MaxFloat64) {
			t.failedAt = t.state.Step + 1
		}
	}
	if t.failedAt > 0 {
		hi = lo // a step that lacks samples is not applied
	}
	t.clock.enter(communicating)
	t.update = t.Optimizer.Step(t.state.Step, t.Optimizer.RateAt(t.state.Step, t.lastStep), t.samples)
	t.aggregator.Round(hi - lo)
	t.state.Step++
	t.state.Samples += t.samples
}
