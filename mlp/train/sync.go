package train

import (
	"context"

	"github.com/convoy/convoy/mlp/data"
)

// run is the synchronous training loop. Ranks take steps without looking up, and
// meet about ten times a second to add up the loss and to decide what comes next.
func (t *trainer[T]) run(ctx context.Context) (stopped bool, err error) {
	m := t.firstMeeting()
	for !t.finished() && !stopped {
		t.order = t.orderAt(t.state.Step)
		first := t.order.Start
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

// orderAt returns the order of a step's epoch, starting at its batch.
func (j *job) orderAt(step int) data.Order {
	order := j.data.Train.InOrder()
	if j.Shuffle {
		order = j.data.Train.Shuffled(j.Seed, step/j.epochSteps)
	}
	order.Start = step % j.epochSteps * j.Batch
	return order
}

func (j *job) samplesAt(step int) int {
	return min(j.Batch, j.data.Train.Rows()-step%j.epochSteps*j.Batch)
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
		t.device.Backpropagate(t.await) // overlaps with the last step's update
		t.unchecked++
	}
	t.clock.enter(communicating)
	t.update = t.Optimizer.Step(t.state.Step, t.Optimizer.RateAt(t.state.Step, t.lastStep), t.samples)
	t.state.Step++
	t.state.Samples += t.samples
	t.aggregator.Round(hi - lo)
}

// checked takes the loss from the device. It returns the samples that the rank has to
// contribute: none once a loss was not finite, and a step that lacks samples is not applied.
func (t *trainer[T]) checked(samples int) int {
	if t.unchecked > 0 {
		loss, sound := t.device.Loss()
		if t.loss += loss; sound < t.unchecked {
			t.failedAt = t.state.Step - t.unchecked + sound + 1
		}
		t.unchecked = 0
	}
	if t.failedAt > 0 {
		return 0
	}
	return samples
}
