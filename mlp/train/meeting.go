package train

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/batch"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/spmd"
)

// meetingInterval is short enough to write a checkpoint between a launcher's SIGTERM and its SIGKILL.
const meetingInterval = 100 * time.Millisecond

// A meeting ends a stretch of steps. When meetings fall changes no weight.
type meeting[T simd.Float] struct {
	*trainer[T]
	stretch        int // steps that take about the interval
	steps, samples int // at the start of this one
	start, saved   time.Time
	stepSeconds    float64
	agenda         [agendaItems]float64
}

// The agenda is summed over the ranks. Only rank 0 puts in the last two, so that its clock decides.
const (
	lossSum = iota
	failures
	stopRequests
	stretchSeconds
	saveDue
	agendaItems
)

func (t *trainer[T]) firstMeeting() *meeting[T] {
	m := &meeting[T]{trainer: t, stretch: 1, saved: time.Now()}
	m.showProgress(math.NaN(), 0)
	t.team.Barrier()
	t.clock.start(t.Trace)
	return m
}

// begin starts a stretch, and returns its steps, unless the epoch ends sooner.
func (m *meeting[T]) begin() int {
	m.steps, m.samples, m.start = m.state.Step, m.state.Samples, time.Now()
	end := min(m.steps+min(m.stretch, m.curveSteps()), m.mostSteps)
	if m.tuning() {
		end = min(m.steps+batch.Window, m.mostSteps)
	}
	if m.steps < m.earlySteps() {
		end = min(end, m.earlySteps())
	}
	return end - m.steps
}

// hold ends a stretch.
func (m *meeting[T]) hold(ctx context.Context) (stop bool, err error) {
	m.checked(0)
	m.clock.endStretch()
	m.team.Barrier()
	m.agenda = [agendaItems]float64{lossSum: m.loss, failures: float64(m.failedAt), stopRequests: truth(ctx.Err() != nil)}
	if m.loss = 0; m.team.Rank() == 0 {
		m.agenda[stretchSeconds] = time.Since(m.start).Seconds()
		m.agenda[saveDue] = truth(m.saveDue())
	}
	if collectives.Allreduce(m.team, m.agenda[:], m.agenda[:], spmd.Sum); m.agenda[failures] > 0 {
		return false, m.reportFailure()
	}
	samples, steps, before := m.state.Samples-m.samples, m.state.Step-m.steps, m.Batch
	m.adapt(samples, steps, m.agenda[stretchSeconds])
	m.review(checkpoint.Tally{Sum: m.agenda[lossSum], Samples: samples}, steps, m.agenda[stretchSeconds])
	m.stretch = max(1, int(min(meetingInterval.Seconds()/m.stepSeconds, 16*float64(m.stretch))))

	if m.endsEpoch(m.state.Step, m.state.Samples) {
		if err := m.endEpoch(); err != nil {
			return false, err
		}
	}
	stop = m.agenda[stopRequests] > 0
	if stop || m.finished() {
		return stop, nil
	}
	if m.agenda[saveDue] > 0 {
		if err, m.saved = m.save(), time.Now(); err != nil {
			return false, err
		}
	}
	return false, m.manageMemory(m.Batch != before)
}

func (m *meeting[T]) saveDue() bool {
	return m.CheckpointEvery > 0 && time.Since(m.saved) >= m.CheckpointEvery
}

// review records and shows the latest steps.
func (m *meeting[T]) review(loss checkpoint.Tally, steps int, seconds float64) {
	m.stepSeconds = seconds / float64(steps)
	m.clock.pace(m.stepSeconds)
	m.record(loss, steps, seconds)
	m.showProgress(loss.Sum/float64(loss.Samples), float64(loss.Samples)/seconds)
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (m *meeting[T]) showProgress(loss, rate float64) {
	if m.OnProgress != nil {
		left := min(float64(m.lastStep-m.state.Step)*m.stepSeconds, 1e9)
		m.OnProgress(Progress{
			Step: m.state.Step, Steps: m.lastStep, Epoch: m.epoch(), Epochs: m.epochs(),
			Loss: loss, SamplesPerSecond: rate, Left: time.Duration(left * float64(time.Second)),
		})
	}
}

// reportFailure names the first step whose loss was not finite. That step was not applied.
func (m *meeting[T]) reportFailure() error {
	first := []int{math.MaxInt}
	if m.failedAt > 0 {
		first[0] = m.failedAt*m.team.Size() + m.team.Rank()
	}
	collectives.Allreduce(m.team, first, first, spmd.Min)
	where := ""
	if m.team.Size() > 1 {
		where = fmt.Sprint(" on rank ", first[0]%m.team.Size())
	}
	return m.diverged(first[0]/m.team.Size(), "the loss or its gradient"+where)
}
