package plan

import (
	"cmp"
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// MaxEpochs is the most epochs in a run.
const MaxEpochs = 1 << 30

// Batching holds the settings that let a batch vary. docs/batches.md explains them.
type Batching struct {
	AutoBatch          bool // in place of Batch
	MinBatch, MaxBatch int  // 0: the usual bounds
	BatchTokens        int  // in place of Batch, if not 0
	Balance            bool
	// ScaleRate has Adam's rate grow with the square root of an automatic batch that is larger than Batch.
	ScaleRate bool
}

// BatchBounds returns the least and the most samples of an automatic batch.
func BatchBounds(b Batching) (least, most int) {
	most = cmp.Or(b.MaxBatch, max(8192, b.MinBatch))
	return cmp.Or(b.MinBatch, min(32, most)), most
}

// ScalesRate reports whether the learning rate makes up for the fewer steps of a large automatic batch.
func (s *Settings) ScalesRate() bool {
	return s.AutoBatch && s.ScaleRate && s.Optimizer.Rule() == simd.Adam && !s.LegacyRules
}

// A Position is how far a run has come.
type Position struct{ Step, Samples int }

// A Schedule is how long a run is, at one size of batch. With a fixed batch, a step's number says where it is in the
// data. If the batch varies, the samples seen say so, and the numbers of steps are estimates that [Schedule.At] renews.
// That is so for a stream too, whose position counts the samples as if the estimate of its rows were exact.
type Schedule struct {
	Varies               bool
	Rows                 int // in an epoch
	Batch                int
	EpochSteps, LastStep int
	// MostSteps and MostSamples are the limits that end the run; math.MaxInt is none.
	MostSteps, MostSamples int

	earlySteps int
	settings   *Settings
}

func (p *Plan) firstSchedule() Schedule {
	s := Schedule{
		Varies:      p.AutoBatch || p.BatchTokens > 0 || p.Data.Streamed,
		Rows:        p.Data.Rows,
		MostSteps:   cmp.Or(p.Steps, math.MaxInt),
		MostSamples: math.MaxInt,
		settings:    &p.Settings,
	}
	if p.Epochs > 0 || p.Steps == 0 {
		s.MostSamples = min(cmp.Or(p.Epochs, min(p.usualEpochs(), MaxEpochs)), math.MaxInt/2/s.Rows) * s.Rows
	}
	s = s.At(p.firstBatch(), Position{})
	if fixed := !p.AutoBatch && p.BatchTokens == 0; fixed && s.LastStep <= s.EpochSteps {
		s.earlySteps = s.LastStep - max(s.LastStep/10, 1)
	}
	return s
}

// usualEpochs is the length of a run that has neither --epochs nor --steps.
func (p *Plan) usualEpochs() int {
	spreadsRate := p.Optimizer.Schedule == "cosine" // over the whole run, which must then be near its true length
	switch {
	case p.Patience > 0 && !spreadsRate && !p.LegacyRules:
		return max(1000, 10*p.Patience)
	case p.Data.BuiltIn:
		return 1
	}
	return 10
}

func (p *Plan) firstBatch() int {
	switch {
	case p.BatchTokens > 0:
		lists := p.Data.Lists
		return max(1, int(float64(p.BatchTokens)*float64(lists.Rows)/float64(max(lists.Entries, lists.Rows))))
	case p.AutoBatch:
		least, _ := BatchBounds(p.Batching)
		return min(cmp.Or(p.ResumedBatch, least), p.Data.Rows)
	}
	return p.Batch
}

// largestBatch bounds an automatic batch so that it leaves the run enough steps to learn in.
func (p *Plan) largestBatch() int {
	rows := p.Data.Rows
	switch {
	case p.BatchTokens > 0:
		return min(p.BatchTokens, rows)
	case !p.AutoBatch:
		return p.Schedule.FullBatch()
	}
	leastSteps := 4000
	if p.LegacyRules {
		leastSteps = 1000
	}
	least, most := BatchBounds(p.Batching)
	most = min(most, min(p.Schedule.MostSamples, 10*rows)/leastSteps)
	if p.Data.Streamed { // whose batches are multiples of the least
		most -= most % least
	}
	return min(max(least, p.ResumedBatch, most), rows)
}

// At returns the schedule of a run that goes on from a position with this batch.
func (s *Schedule) At(batch int, at Position) Schedule {
	next := *s
	next.Batch = batch
	next.EpochSteps = next.stepsFor(s.Rows)
	next.LastStep = s.MostSteps
	switch {
	case s.MostSamples == math.MaxInt:
	case s.Varies:
		left := s.MostSamples - at.Samples
		stepsLeft := left/s.Rows*next.EpochSteps + next.stepsFor(left%s.Rows)
		next.LastStep = min(s.MostSteps, at.Step+stepsLeft)
	default:
		next.LastStep = min(s.MostSteps, s.MostSamples/s.Rows*next.EpochSteps)
	}
	return next
}

func (s *Schedule) stepsFor(samples int) int { return (samples + s.Batch - 1) / s.Batch }

// FullBatch returns the samples in a step that does not end an epoch early.
func (s *Schedule) FullBatch() int { return min(s.Batch, s.Rows) }

// BatchOf returns a step's epoch, from 0, and its batch's start and size in that epoch. The batch must be fixed.
func (s *Schedule) BatchOf(step int) (epoch, start, samples int) {
	start = step % s.EpochSteps * s.Batch
	return step / s.EpochSteps, start, min(s.Batch, s.Rows-start)
}

// EndsEpoch reports whether a position is between epochs.
func (s *Schedule) EndsEpoch(at Position) bool {
	if s.Varies {
		return at.Samples%s.Rows == 0
	}
	return at.Step%s.EpochSteps == 0
}

// Epoch returns the epoch, from 1, of the step that led to a position.
func (s *Schedule) Epoch(at Position) int {
	if s.Varies {
		return max(at.Samples-1, 0)/s.Rows + 1
	}
	return max(at.Step-1, 0)/s.EpochSteps + 1
}

// Epochs returns how many epochs the run will have begun when it ends.
func (s *Schedule) Epochs(at Position) int {
	if !s.Varies {
		return (s.LastStep-1)/s.EpochSteps + 1
	}
	samples := float64(at.Samples) + float64(s.LastStep-at.Step)*float64(s.FullBatch())
	begun := math.Ceil(min(samples/float64(s.Rows), MaxEpochs))
	return min(int(begun), s.MostSamples/s.Rows)
}

// Rate returns the learning rate of the step from a position. Where steps are of uneven size, it follows the samples.
func (s *Schedule) Rate(at Position) float64 {
	o := &s.settings.Optimizer
	if !s.Varies {
		return o.RateAt(at.Step, s.LastStep)
	}
	gain := 1.0
	if s.settings.ScalesRate() {
		gain = math.Sqrt(max(1, float64(s.FullBatch())/float64(s.settings.Batch)))
	}
	if at.Step < o.Warmup {
		return gain * o.RateAt(at.Step, s.LastStep)
	}
	const whole = 1 << 40
	done := max(float64(at.Step)/float64(s.MostSteps), float64(at.Samples)/float64(s.MostSamples))
	return gain * o.RateAt(o.Warmup+int(done*whole), o.Warmup+whole)
}

// EarlySteps returns the steps that the final loss leaves out in a run of one epoch, since they would swamp it.
func (s *Schedule) EarlySteps() int { return s.earlySteps }

// CurveSteps returns the most steps in a point of the loss curve, which leaves a short run enough points.
func (s *Schedule) CurveSteps() int { return max(s.LastStep/100, 50) }
