package metrics

import (
	"errors"
	"fmt"
	"math"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/spmd"
)

// The errors of [Sum].
var (
	ErrNotFinite = errors.New("the loss is not finite; look for extreme values in the data")
	errNoWeight  = errors.New("all the rows that are scored have a weight of 0")
)

// Sum adds up the ranks' scores of a set and, unless they are nil, their tallies, which it spends.
// Rows of a class that the model lacks count as wrong, with the others' mean weight. It is collective.
func Sum(
	team *spmd.Team, own kernels.Score, tally *quality.Tally, set *sampler.Set, loss kernels.Loss,
) (m checkpoint.Metrics, err error) {
	total := []kernels.Score{own}
	numbers := simd.As[float64](total)
	collectives.Allreduce(team, numbers, numbers, spmd.Sum)
	s := total[0]
	if !model.Finite(numbers) {
		return m, ErrNotFinite
	}
	if s.Weight == 0 {
		return m, errNoWeight
	}
	m = checkpoint.Metrics{TestSamples: int(s.Rows) + set.UnknownClass, TestLoss: new(s.Loss / s.LossWeight)}
	unknownWeight := float64(set.UnknownClass) * (s.Weight / s.Rows)
	if loss.OfNumbers() || loss == kernels.SigmoidMSE {
		m.TestRMSE = new(math.Sqrt(s.SquaredError / s.Weight))
	} else {
		m.TestAccuracy = new(s.Correct / (s.Weight + unknownWeight))
	}
	if tally != nil {
		collectives.Allreduce(team, tally.Numbers(), tally.Numbers(), spmd.Sum)
		m.TestQuality = tally.Report()
		m.TestQuality.CountAsWrong(unknownWeight / (s.Weight + unknownWeight))
	}
	return m, nil
}

// AddWeights gives a GPU's score of the first n rows of a batch the sums of their weights.
func AddWeights(s *kernels.Score, samples *kernels.Samples, batch kernels.Batch, n int) {
	s.LossWeight = float64(n)
	if samples.Weights != nil {
		s.LossWeight = 0
		var scratch [256]int
		for first := 0; first < n; first += len(scratch) {
			rows := scratch[:min(len(scratch), n-first)]
			batch.Rows(rows, first)
			for _, row := range rows {
				s.LossWeight += samples.Weight(row)
			}
		}
	}
	s.Weight = s.LossWeight
}

// Describe gives the metrics of the named set as a person reads them, after a prefix. With none, it returns "".
func Describe(m checkpoint.Metrics, prefix, set string) string {
	if m.TestLoss == nil {
		return ""
	}
	metric := ""
	if m.TestAccuracy != nil {
		metric = fmt.Sprintf("accuracy %.4f", *m.TestAccuracy)
	} else if m.TestRMSE != nil {
		metric = fmt.Sprintf("RMSE %.4g", *m.TestRMSE)
	}
	return fmt.Sprintf("%s%s loss %.4g, %s %s (%d rows)", prefix, set, *m.TestLoss, set, metric, m.TestSamples)
}
