package train

import (
	"fmt"
	"time"

	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// record notes and shows the latest steps.
func (t *trainer[T]) record(s metrics.Stretch) {
	t.stepSeconds = s.Seconds / float64(s.Steps)
	t.clock.Pace(t.stepSeconds)
	metrics.Record(&t.state, &t.schedule, s)
	samples := float64(s.Loss.Samples)
	t.showProgress(s.Loss.Sum/samples, samples/s.Seconds)
}

func (t *trainer[T]) showProgress(loss, speed float64) {
	if t.OnProgress == nil {
		return
	}
	secondsLeft := min(float64(t.schedule.LastStep-t.state.Step)*t.stepSeconds, 1e9)
	t.OnProgress(Progress{
		Step:             t.state.Step,
		Steps:            t.schedule.LastStep,
		Epoch:            t.schedule.Epoch(t.position()),
		Epochs:           t.schedule.Epochs(t.position()),
		Samples:          t.state.Samples,
		Loss:             loss,
		SamplesPerSecond: speed,
		Left:             time.Duration(secondsLeft * float64(time.Second)),
	})
}

// describe logs what is about to run. It is collective.
func (t *trainer[T]) describe() {
	devices := t.describeDevices()
	rows := fmt.Sprintf("%d training rows", t.rows())
	if t.streamed != nil {
		rows = "about " + rows
	}
	if set := t.data.Validation; set != nil {
		rows += fmt.Sprintf(", %d for validation", set.Rows())
	}
	if set := t.data.Test; set != nil {
		rows += fmt.Sprintf(", %d for testing", set.Rows())
	}
	how := "aggregate " + t.plan.Aggregate + t.traits.Note
	if t.plan.Asynchronous {
		how = fmt.Sprintf("mode %s, served by ranks %v", t.Mode, t.exchange.Servers())
	}
	t.log.Infof("data: %s; loaded in %.2f s", rows, t.loadSeconds)
	t.log.Infof("network: %s, loss %s, %d parameters in %s",
		t.describeNet(), t.net.Loss, t.net.Parameters(), t.precision())
	t.describeBF16()
	t.log.Infof("optimizer: %s, lr %v, %s", t.Optimizer.Name, t.Optimizer.Rate, t.describeBatch())
	t.suggestLazy()
	t.log.Infof("device: %s; ranks %d, nodes %d, threads %d a rank; %s",
		devices, t.team.Size(), len(t.team.Nodes()), t.threads(t.team), how)
	t.log.Debugf("strategy: %s", t.plan.Strategy)
	if idling := t.plan.Idling(); idling != nil {
		t.log.Info(idling)
	}
	t.log.Infof("output: %s", t.Out)
}

func (t *trainer[T]) describeBatch() string {
	s := &t.schedule
	switch {
	case t.AutoBatch:
		return fmt.Sprintf("an automatic batch from %d to %d", s.Batch, t.plan.LargestBatch)
	case t.streamed != nil:
		return fmt.Sprintf("batch %d, about %d steps", s.Batch, s.LastStep)
	case t.BatchTokens > 0:
		return fmt.Sprintf("batches of %d tokens, about %d samples", t.BatchTokens, s.Batch)
	}
	return fmt.Sprintf("batch %d, %d steps", s.Batch, s.LastStep)
}

func (t *trainer[T]) suggestLazy() {
	table := t.device.Layout.Table()
	mayBeLazy := !t.Optimizer.Lazy && !t.plan.Defers && t.plan.Moments() > 0 && t.Mode != "hogwild"
	if mayBeLazy && table.End() > 1<<20 && table.Rows > 16*t.plan.MostTouched(t.schedule.FullBatch()) {
		t.log.Infof("a step touches few of the %d rows, but updates all that it has ever touched; "+
			"--lazy updates just its own, and is far faster", table.Rows)
	}
}

// describeDevices adds the first worker's kernels to the note on the devices. It is collective.
func (t *trainer[T]) describeDevices() string {
	if !t.devices.OnGPUs {
		return t.devices.Note
	}
	own := ""
	if t.device.CUDA != nil {
		own = t.device.CUDA.Kernels()
	}
	_, names := ranks.FirstText(t.team, own)
	t.reportDistrust()
	return fmt.Sprintf("%s, with the %s kernels", t.devices.Note, names)
}

// reportDistrust says, once, that a GPU's fast kernels have failed their trial. It is collective.
func (t *trainer[T]) reportDistrust() {
	if !t.devices.OnGPUs || t.distrusts {
		return
	}
	own := ""
	if gpu := t.devices.GPU; gpu != nil {
		own = gpu.Distrust
	}
	rank, cause := ranks.FirstText(t.team, own)
	if cause != "" {
		t.log.Warnf("rank %d uses the plain kernels, which are slower: %s", rank, cause)
		t.distrusts = true
	}
}
