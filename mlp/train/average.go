package train

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/average"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

const averagePrefix = "average."

// openAverage shares the average out among the ranks whose hosts have the latest weights, or can fetch them.
func (t *trainer[T]) openAverage() {
	if t.Average == 0 {
		return
	}
	first, keepers := 0, t.team.Size()
	if t.plan.WeightsOnGPUs() {
		first, keepers = plan.FirstGPURank(t.team.Size()), 1
	} else if t.plan.Asynchronous || t.traits.OneDevice {
		keepers = 1
	}
	size, line := t.device.Layout.Size, simd.Line[T]()
	lo, hi := 0, 0
	if keeper := t.team.Rank() - first; keeper >= 0 && keeper < keepers {
		lo, hi = ranks.EvenShare(size/line, keeper, keepers)
	}
	t.average = average.New[T](t.Average, t.net.Parameters(), lo*line, hi*line)
	t.averaged = simd.Alloc[T](size)
}

// averageDue reports whether the step that has just been taken is one after which the average is updated.
func (t *trainer[T]) averageDue() bool { return t.average != nil && t.average.Due(t.state.Step) }

// updateAverage needs the last step's update to be complete.
func (t *trainer[T]) updateAverage() { t.average.Update(t.weightsToAverage(), t.state.Step) }

// averageOnServer keeps the average of an asynchronous run, on rank 0.
func (t *trainer[T]) averageOnServer() {
	if t.averageDue() {
		t.exchange.CollectWeights()
		t.updateAverage()
	}
}

func (t *trainer[T]) weightsToAverage() []T {
	if t.plan.WeightsOnGPUs() && len(t.average.Values) > 0 {
		t.device.Fetch()
	}
	return t.device.Parameters.W
}

// scored returns the array whose weights are scored, kept as the best and saved as the model.
// With an average, it is as readAverage left it.
func (t *trainer[T]) scored() []T {
	if t.average != nil {
		return t.averaged
	}
	return t.device.Parameters.W
}

// readAverage gives all ranks the average up to the current step. It is collective.
func (t *trainer[T]) readAverage() {
	t.gatherAverage(func() { t.average.Read(t.averaged, t.weightsToAverage(), t.state.Step) })
}

// collectAverage gives all ranks the average as of its last update, which is what a checkpoint has. It is collective.
func (t *trainer[T]) collectAverage() {
	t.gatherAverage(func() { copy(t.averaged[t.average.Lo:], t.average.Values) })
}

func (t *trainer[T]) gatherAverage(writeOwnRange func()) {
	if t.average == nil {
		return
	}
	clear(t.averaged)
	writeOwnRange()
	collectives.Allreduce(t.team, t.averaged, t.averaged, spmd.Sum)
}

// swapAverageOnGPU has the rank's GPU hold the average in place of the weights, or the weights again.
// The host must have fetched them.
func (t *trainer[T]) swapAverageOnGPU() {
	weights := t.device.Parameters.W
	for i := range weights {
		weights[i], t.averaged[i] = t.averaged[i], weights[i]
	}
	t.device.Refresh()
}
