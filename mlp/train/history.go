package train

import "github.com/convoy/convoy/mlp/internal/checkpoint"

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
	epochs, n := t.epochs(), len(t.state.History)
	likely := epochs
	if t.Patience > 0 { // the run may end far sooner
		likely = n
	}
	if n%(likely/50+1) == 0 || t.finished() {
		scores := describeMetrics(epoch.Metrics, ", ", t.watchedName())
		t.log.Infof("epoch %d/%d: loss %.4g%s", n, epochs, epoch.Loss, scores)
	}
	return nil
}

func (j *job) beatsBest(epoch checkpoint.Epoch) bool {
	return j.Patience > 0 && (j.state.BestEpoch == 0 || *epoch.TestLoss < *j.state.History[j.state.BestEpoch-1].TestLoss)
}
