package quality

import (
	"math"

	"github.com/convoy/convoy/mlp/internal/schema"
)

// A regression is of targets that are numbers. Its errors are in the targets' own units, over all targets together,
// and its R² is the mean of theirs.
type regression struct {
	columns []schema.Column
	sums    []moments // by target
	binning binning   // of a standardised target
	masses  []mass
}

// moments are weighted sums of the error, and of a target less its column's centre.
type moments struct {
	mass
	squares                     float64
	absoluteError, squaredError float64
}

// A mass is the weight of some rows, and the weighted sum of their centred targets.
type mass struct{ weight, sum float64 }

func (m *mass) add(weight, centred float64) {
	m.weight += weight
	m.sum += weight * centred
}

func newRegression(columns []schema.Column, a *arena) *regression {
	n := len(columns)
	b := newBinning(n, -24, 40)
	return &regression{columns, a.take[moments](n), b, a.take[mass](n * b.bins())}
}

func (r *regression) add(predicted, targets []float64, weight float64) {
	for j, target := range targets {
		column, sums := &r.columns[j], &r.sums[j]
		centred, miss := target-column.Centre, predicted[j]-target
		sums.add(weight, centred)
		sums.squares += weight * centred * centred
		sums.absoluteError += weight * math.Abs(miss)
		sums.squaredError += weight * miss * miss
		if bins := r.binning.bins(); bins > 0 {
			r.masses[j*bins+r.binning.ofNumber(centred*column.Scale)].add(weight, centred)
		}
	}
}

// report compares the RMSE with that of the rows' mean, and the MAE with that of their median.
func (r *regression) report() *Report {
	const rounding = 1e-10 // of a sum of squares, within which a target is constant
	var absolute, squared, unexplained, variance, deviation mean
	for j, sums := range r.sums {
		spread := sums.squares - sums.sum*sums.sum/sums.weight
		if spread < rounding*sums.squares {
			spread = 0
		}
		absolute.addRatio(sums.absoluteError, sums.weight)
		squared.addRatio(sums.squaredError, sums.weight)
		unexplained.addRatio(sums.squaredError, spread)
		variance.addRatio(spread, sums.weight)
		if bins := r.binning.bins(); bins > 0 {
			deviation.addRatio(distanceFromMedian(r.masses[j*bins:][:bins], sums.weight), sums.weight)
		}
	}
	report := &Report{
		Scores:   Scores{RMSE: new(math.Sqrt(*squared.value())), MAE: absolute.value()},
		Constant: Scores{RMSE: new(math.Sqrt(*variance.value())), MAE: deviation.value()},
	}
	if share := unexplained.value(); share != nil {
		report.R2 = new(1 - *share)
		report.Constant.R2 = new(0.0)
	}
	return report
}

// distanceFromMedian returns the weighted sum of the rows' distances from it, with each bin's rows at their mean.
func distanceFromMedian(histogram []mass, total float64) (distance float64) {
	median, below := 0.0, 0.0
	for _, m := range histogram {
		if m.weight > 0 && below < total/2 {
			median = m.sum / m.weight
			below += m.weight
		}
	}
	for _, m := range histogram {
		distance += math.Abs(m.sum - m.weight*median)
	}
	return distance
}
