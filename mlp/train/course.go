package train

import (
	"cmp"
	"math"

	"github.com/convoy/convoy/mlp/data"
)

// A course is how long a run is. With a fixed batch, a step's number says where it is in the data. If the
// batch varies, the samples seen say so, and the numbers of steps are estimates that each meeting renews.
type course struct {
	varies               bool
	rows                 int // in an epoch
	epochSteps, lastStep int
	mostSteps            int
	mostSamples          int
	givenBatch           int // the configured one, which an automatic batch replaces
}

// usualEpochs is the length of a run that has neither --epochs nor --steps.
func (j *job) usualEpochs() int {
	switch {
	case j.Patience > 0 && j.Optimizer.Schedule != "cosine" && !j.legacyRules: // a cosine is spread over the whole run
		return max(1000, 10*j.Patience)
	case j.Data == "":
		return 1
	}
	return 10
}

func (j *job) planCourse() {
	j.course = course{
		varies:      j.AutoBatch || j.BatchTokens > 0,
		rows:        j.data.Train.Rows(),
		mostSteps:   cmp.Or(j.Steps, math.MaxInt),
		mostSamples: math.MaxInt,
		givenBatch:  j.Batch,
	}
	if j.Epochs > 0 || j.Steps == 0 {
		j.mostSamples = cmp.Or(j.Epochs, min(j.usualEpochs(), MaxEpochs)) * j.rows
	}
	if sparse := j.data.Train.Sparse; j.BatchTokens > 0 {
		j.Batch = max(1, int(float64(j.BatchTokens)*float64(j.data.Train.X.Rows)/float64(max(sparse.Total, j.data.Train.X.Rows))))
	} else if j.AutoBatch {
		j.Batch = j.minBatch()
	}
	j.countSteps()
}

func (j *job) countSteps() {
	j.epochSteps, j.lastStep = (j.rows+j.Batch-1)/j.Batch, j.mostSteps
	if j.mostSamples < math.MaxInt {
		left := j.mostSamples - j.state.Samples
		if !j.varies {
			j.lastStep = min(j.lastStep, j.mostSamples/j.rows*j.epochSteps)
		} else {
			j.lastStep = min(j.lastStep, j.state.Step+left/j.rows*j.epochSteps+(left%j.rows+j.Batch-1)/j.Batch)
		}
	}
}

func (j *job) finished() bool {
	return j.state.Step == j.lastStep || j.outOfPatience()
}

func (j *job) outOfPatience() bool {
	return j.Patience > 0 && len(j.state.History)-j.state.BestEpoch >= j.Patience
}

// endsEpoch reports whether a run is between epochs after this many steps and samples.
func (j *job) endsEpoch(steps, samples int) bool {
	if j.varies {
		return samples%j.rows == 0
	}
	return steps%j.epochSteps == 0
}

// epoch returns that of the last step, from 1, and epochs how many the run will have begun.
func (j *job) epoch() int {
	if j.varies {
		return max(j.state.Samples-1, 0)/j.rows + 1
	}
	return max(j.state.Step-1, 0)/j.epochSteps + 1
}

func (j *job) epochs() int {
	if j.varies {
		samples := float64(j.state.Samples) + float64(j.lastStep-j.state.Step)*float64(j.fullBatch())
		return min(int(math.Ceil(min(samples/float64(j.rows), MaxEpochs))), j.mostSamples/j.rows)
	}
	return (j.lastStep-1)/j.epochSteps + 1
}

// rateAt returns the learning rate after some steps. Where those are of uneven size, the schedule follows the samples.
func (j *job) rateAt(step int) float64 {
	if o := &j.Optimizer; j.varies && step >= o.Warmup {
		const whole = 1 << 40
		done := max(float64(step)/float64(j.mostSteps), float64(j.state.Samples)/float64(j.mostSamples))
		return j.rateGain() * o.RateAt(o.Warmup+int(done*whole), o.Warmup+whole)
	}
	return j.rateGain() * j.Optimizer.RateAt(step, j.lastStep)
}

// orderOf returns the order of an epoch, from 0, starting at a position.
func (j *job) orderOf(epoch, position int) data.Order {
	order := j.data.Train.InOrder()
	if j.Shuffle {
		order = j.data.Train.Shuffled(j.Seed, epoch)
	}
	order.Start = position
	return order
}

// orderAt and samplesAt give a step's batch, when batches are fixed.
func (j *job) orderAt(step int) data.Order {
	return j.orderOf(step/j.epochSteps, step%j.epochSteps*j.Batch)
}

func (j *job) samplesAt(step int) int { return min(j.Batch, j.rows-step%j.epochSteps*j.Batch) }

func (j *job) fullBatch() int { return min(j.Batch, j.rows) }

// batchAt returns the number of samples in the batch that starts where the order does.
func (j *job) batchAt(order *data.Order) int {
	if j.BatchTokens > 0 {
		return order.Pack(j.BatchTokens)
	}
	return min(j.Batch, j.rows-order.Start)
}
