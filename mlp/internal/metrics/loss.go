package metrics

import (
	"time"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// RecordInterval is the time from one record of the loss to the next, when a run also looks for a signal. It is
// short enough to write a checkpoint between a launcher's SIGTERM and its SIGKILL.
const RecordInterval = 100 * time.Millisecond

// A Stretch is the steps between two records.
type Stretch struct {
	Loss    checkpoint.Tally
	Steps   int
	Seconds float64
}

// Record adds the stretch that ends with the state's step to the state's time, losses and curve.
func Record(s *checkpoint.State, schedule *plan.Schedule, stretch Stretch) {
	loss := stretch.Loss
	if s.StartsEpoch(s.Step - stretch.Steps) {
		s.EpochLoss = checkpoint.Tally{}
		s.EarlyLoss = checkpoint.Tally{}
	}
	s.EpochLoss.Sum += loss.Sum
	s.EpochLoss.Samples += loss.Samples
	s.Seconds += stretch.Seconds
	if s.Step == schedule.EarlySteps() {
		s.EarlyLoss = s.EpochLoss
	}
	s.Curve = extend(s.Curve, checkpoint.Point{Step: s.Step, Loss: loss.Sum / float64(loss.Samples)})
}

// extend adds a point to a curve, whose last point takes in steps until it spans its share of the run.
func extend(curve []checkpoint.Point, point checkpoint.Point) []checkpoint.Point {
	const points = 500
	n := len(curve)
	if n < 2 {
		return append(curve, point)
	}
	before, last := curve[n-2], curve[n-1]
	if last.Step-before.Step >= point.Step/points {
		return append(curve, point)
	}
	point.Loss += (last.Loss - point.Loss) * float64(last.Step-before.Step) / float64(point.Step-before.Step)
	curve[n-1] = point
	return curve
}

// FinalLoss returns the mean training loss of the last epoch, without the early steps.
func FinalLoss(s *checkpoint.State) float64 {
	all, early := s.EpochLoss, s.EarlyLoss
	if all.Samples == early.Samples {
		early = checkpoint.Tally{}
	}
	return (all.Sum - early.Sum) / float64(max(all.Samples-early.Samples, 1))
}
