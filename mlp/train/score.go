package train

import (
	"errors"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/average"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/inference"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// endEpoch scores the weights, and keeps them if they are the best so far.
func (t *trainer[T]) endEpoch() error {
	t.backlog.Settle()
	epoch, err := t.measure()
	if err != nil {
		return err
	}
	t.state.History = append(t.state.History, epoch)
	done := len(t.state.History)
	if t.beatsBest(epoch) {
		t.state.BestEpoch = done
		if t.plan.WeightsOnGPUs() && t.average == nil {
			t.store.Collect()
		}
		copy(t.best, t.scored())
		t.team.Barrier() // the next step changes the weights
	}
	epochs := t.schedule.Epochs(t.position())
	likely := epochs
	if t.Patience > 0 { // the run may end far sooner
		likely = done
	}
	if done%(likely/50+1) == 0 || t.finished() {
		set := "test"
		if t.data.Validation != nil {
			set = "validation"
		}
		t.log.Infof("epoch %d/%d: loss %.4g%s", done, epochs, epoch.Loss, metrics.Describe(epoch.Metrics, ", ", set))
	}
	return nil
}

func (t *trainer[T]) beatsBest(epoch checkpoint.Epoch) bool {
	if t.Patience == 0 {
		return false
	}
	best := t.state.BestEpoch
	return best == 0 || *epoch.TestLoss < *t.state.History[best-1].TestLoss
}

// measure returns the row of metrics for the epoch so far.
func (t *trainer[T]) measure() (checkpoint.Epoch, error) {
	s := &t.state
	var tally *quality.Tally
	if s.Step == t.schedule.LastStep && t.exchange == nil && t.member == nil && !t.plan.WeightsOnGPUs() {
		tally = quality.New(t.data.Schema) // which saves a pass, unless an earlier epoch was better
	}
	scores, err := t.scoreLatest(t.watched(), tally)
	t.lastQuality = scores.TestQuality
	scores.TestQuality = nil
	return checkpoint.Epoch{
		Step:    s.Step,
		Samples: s.Samples,
		Seconds: s.Seconds,
		Rate:    t.schedule.Rate(plan.Position{Step: s.Step - 1, Samples: t.position().Samples}),
		Loss:    s.EpochLoss.Sum / float64(s.EpochLoss.Samples),
		Metrics: scores,
	}, err
}

// scoreLatest scores the weights that are being trained, or their average, where they are.
// The tally must be nil if that is on GPUs.
func (t *trainer[T]) scoreLatest(set *sampler.Set, tally *quality.Tally) (Metrics, error) {
	if set == nil {
		return Metrics{}, nil
	}
	t.readAverage()
	if !t.plan.WeightsOnGPUs() {
		if t.traits.OneDevice && t.average == nil {
			t.store.Collect()
		}
		t.netWeights(t.scored()) // which the predictor reads
		return t.scoreOnCPUs(t.predictor, set, tally)
	}
	if t.ClassWeight == balanced { // a GPU's own sums would have the classes' weights in the accuracy too
		if t.average == nil {
			t.store.Collect()
		}
		return t.scoreOnce(t.netWeights(t.scored()), set, nil)
	}
	var own kernels.Score
	if !t.device.Idle() {
		first := plan.FirstGPURank(t.team.Size())
		lo, hi := ranks.EvenShare(set.Rows(), t.team.Rank()-first, t.team.Size()-first)
		order := set.InOrder()
		order.Start = lo
		if t.average != nil {
			t.device.CUDA.FetchWeights()
			t.swapAverageOnGPU()
			defer t.swapAverageOnGPU()
		}
		own = t.device.CUDA.Score(&set.Samples, &order, hi-lo)
		metrics.AddWeights(&own, &set.Samples, &order, hi-lo)
	}
	return t.sumScores(own, nil, set)
}

// scoreOnce scores a set with any weights of the whole net: on the run's GPUs, if that pays and they have room.
func (t *trainer[T]) scoreOnce(weights []T, set *sampler.Set, tally *quality.Tally) (Metrics, error) {
	if t.devices.OnGPUs && inference.RepaysGPUs(t.team, t.threads(t.team), t.net, set) {
		runner, err := inference.OnGPUs(t.team, t.net, t.data.Schema, weights, set)
		if err == nil {
			defer runner.Close()
			return t.sumScores(runner.Score(set, tally), tally, set)
		}
		t.log.Debugf("the held-out rows are scored on CPUs: %v", err)
	}
	predictor, err := model.NewPredictor(t.net, t.data.Schema, weights)
	if err != nil {
		return Metrics{}, err
	}
	return t.scoreOnCPUs(predictor, set, tally)
}

func (t *trainer[T]) scoreOnCPUs(p model.Predictor, set *sampler.Set, tally *quality.Tally) (Metrics, error) {
	return t.sumScores(inference.OnCPUs(t.team, t.threads(t.team), p).Score(set, tally), tally, set)
}

func (t *trainer[T]) sumScores(own kernels.Score, tally *quality.Tally, set *sampler.Set) (Metrics, error) {
	scores, err := metrics.Sum(t.team, own, tally, set, t.net.Loss)
	if errors.Is(err, metrics.ErrNotFinite) {
		return Metrics{}, t.diverged(t.state.Step, "the loss on held-out rows")
	}
	return scores, err
}

// qualityOf returns that of some trained weights on the watched set. It is collective.
func (t *trainer[T]) qualityOf(weights []T, areLatest bool) (*Quality, error) {
	if areLatest && t.lastQuality != nil {
		return t.lastQuality, nil
	}
	scores, err := t.scoreOnce(t.netWeights(weights), t.watched(), quality.New(t.data.Schema))
	return scores.TestQuality, err
}

// checkLayers warns of the stuck layers of the net with some trained weights, and lists them in rank 0's summary.
// It is collective.
func (t *trainer[T]) checkLayers(s *Summary, weights []T) error {
	err := ranks.OnRoot(t.team, func() (err error) {
		s.StuckLayers, err = metrics.FindStuckLayers(t.net, t.netWeights(weights), t.data.Train)
		return err
	})
	for _, layer := range s.StuckLayers {
		t.log.Warn(layer)
	}
	return err
}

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
		t.device.CUDA.FetchWeights()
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
