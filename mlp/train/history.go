package train

import (
	"math"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/checkpoint"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// earlySteps are left out of the final loss of a run of one epoch, which they would swamp.
func (j *job) earlySteps() int {
	if j.varies || j.lastStep > j.epochSteps {
		return 0
	}
	return j.lastStep - max(j.lastStep/10, 1)
}

// curveSteps is the most steps in a point, which leaves a short run enough points for its loss curve.
func (j *job) curveSteps() int { return max(j.lastStep/100, 50) }

// record adds the loss of the steps up to the current one.
func (j *job) record(loss checkpoint.Tally, steps int, seconds float64) {
	s := &j.state
	if j.endsEpoch(s.Step-steps, s.Samples-loss.Samples) {
		s.EpochLoss, s.EarlyLoss = checkpoint.Tally{}, checkpoint.Tally{}
	}
	s.EpochLoss.Sum, s.EpochLoss.Samples, s.Seconds = s.EpochLoss.Sum+loss.Sum, s.EpochLoss.Samples+loss.Samples, s.Seconds+seconds
	if s.Step == j.earlySteps() {
		s.EarlyLoss = s.EpochLoss
	}
	// The last point takes in steps until it spans its share of the run.
	const points = 500
	point, n := checkpoint.Point{Step: s.Step, Loss: loss.Sum / float64(loss.Samples)}, len(s.Curve)
	if n > 1 && s.Curve[n-1].Step-s.Curve[n-2].Step < s.Step/points {
		last := s.Curve[n-1]
		point.Loss += (last.Loss - point.Loss) * float64(last.Step-s.Curve[n-2].Step) / float64(s.Step-s.Curve[n-2].Step)
		s.Curve = s.Curve[:n-1]
	}
	s.Curve = append(s.Curve, point)
}

// finalLoss is the mean training loss of the last epoch, without the early steps.
func (j *job) finalLoss() float64 {
	all, early := j.state.EpochLoss, j.state.EarlyLoss
	if all.Samples == early.Samples {
		early = checkpoint.Tally{}
	}
	return (all.Sum - early.Sum) / float64(max(all.Samples-early.Samples, 1))
}

// measure returns the row of metrics for the epoch so far.
func (t *trainer[T]) measure() (checkpoint.Epoch, error) {
	s := &t.state
	metrics, err := t.scoreLatest(t.watched())
	return checkpoint.Epoch{
		Step: s.Step, Samples: s.Samples, Seconds: s.Seconds, Rate: t.rateAt(s.Step - 1),
		Loss: s.EpochLoss.Sum / float64(s.EpochLoss.Samples), Metrics: metrics,
	}, err
}

func (t *trainer[T]) endEpoch() error {
	epoch, err := t.measure()
	if err != nil {
		return err
	}
	if t.state.History = append(t.state.History, epoch); t.beatsBest(epoch) {
		t.state.BestEpoch = len(t.state.History)
		if t.weightsOnGPUs() {
			t.keeper.Collect()
		}
		copy(t.best, t.parameters.W)
		t.team.Barrier() // the next step changes the weights
	}
	if epochs, n := t.epochs(), len(t.state.History); n%(epochs/50+1) == 0 || t.finished() {
		t.log.Infof("epoch %d/%d: loss %.4g%s", n, epochs, epoch.Loss, describeMetrics(epoch.Metrics, ", "))
	}
	return nil
}

func (j *job) beatsBest(epoch checkpoint.Epoch) bool {
	return j.Patience > 0 && (j.state.BestEpoch == 0 || *epoch.TestLoss < *j.state.History[j.state.BestEpoch-1].TestLoss)
}

// scoreLatest scores the weights that are being trained, where they are.
func (t *trainer[T]) scoreLatest(set *data.Set) (Metrics, error) {
	if set == nil || !t.weightsOnGPUs() {
		if set != nil && t.solo() {
			t.keeper.Collect()
		}
		if set != nil {
			t.netWeights(t.parameters.W) // which the predictor reads
		}
		return t.score(t.predictor, set)
	}
	var own kernels.Score
	if first, order := min(t.team.Size()-1, 1), set.InOrder(); !t.idle() {
		lo, hi := evenShare(set.Rows(), t.team.Rank()-first, t.team.Size()-first)
		order.Start = lo
		own = t.gpuDevice.Score(&set.Samples, &order, hi-lo)
	}
	return t.metricsOf(own)
}

func (t *trainer[T]) score(p model.Predictor, set *data.Set) (Metrics, error) {
	if set == nil {
		return Metrics{}, nil
	}
	return t.metricsOf(scoreOnCPUs(t.team, t.threads(t.team), p, set))
}

func (t *trainer[T]) metricsOf(own kernels.Score) (Metrics, error) {
	metrics, finite := metricsOf(t.team, own, t.net.Loss)
	if !finite {
		return Metrics{}, t.diverged(t.state.Step, "the loss on held-out rows")
	}
	return metrics, nil
}

// scoreOnCPUs scores the rank's share of the set.
func scoreOnCPUs(team *spmd.Team, threads int, p model.Predictor, set *data.Set) (own kernels.Score) {
	lo, hi := evenShare(set.Rows(), team.Rank(), team.Size())
	if err := team.Busy(func() error { own = p.Score(set, lo, hi, threads); return nil }); err != nil {
		team.Fail(err)
	}
	return own
}

// metricsOf adds up the ranks' scores.
func metricsOf(team *spmd.Team, own kernels.Score, loss kernels.Loss) (m Metrics, finite bool) {
	total := []kernels.Score{own}
	collectives.Allreduce(team, simd.As[float64](total), simd.As[float64](total), spmd.Sum)
	s := total[0]
	m = Metrics{TestSamples: int(s.Rows), TestLoss: new(s.Loss / s.Rows)}
	if loss == kernels.MSE || loss == kernels.SigmoidMSE {
		m.TestRMSE = new(math.Sqrt(s.SquaredError / s.Rows))
	} else {
		m.TestAccuracy = new(s.Correct / s.Rows)
	}
	return m, model.Finite(simd.As[float64](total))
}
