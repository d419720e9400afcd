package metrics

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

// Sum adds up the ranks' scores of a set. Rows of a class that the model lacks count as wrong. It is collective.
func Sum(team *spmd.Team, own kernels.Score, set *sampler.Set, loss kernels.Loss) (m checkpoint.Metrics, finite bool) {
	total := []kernels.Score{own}
	numbers := simd.As[float64](total)
	collectives.Allreduce(team, numbers, numbers, spmd.Sum)
	s := total[0]
	m = checkpoint.Metrics{TestSamples: int(s.Rows) + set.UnknownClass, TestLoss: new(s.Loss / s.Rows)}
	if loss.OfNumbers() || loss == kernels.SigmoidMSE {
		m.TestRMSE = new(math.Sqrt(s.SquaredError / s.Rows))
	} else {
		m.TestAccuracy = new(s.Correct / float64(m.TestSamples))
	}
	return m, model.Finite(numbers)
}

// Describe gives the metrics of the named set as a person reads them, after a prefix. With none, it returns "".
func Describe(m checkpoint.Metrics, prefix, set string) string {
	if m.TestLoss == nil {
		return ""
	}
	quality := ""
	if m.TestAccuracy != nil {
		quality = fmt.Sprintf("accuracy %.4f", *m.TestAccuracy)
	} else if m.TestRMSE != nil {
		quality = fmt.Sprintf("RMSE %.4g", *m.TestRMSE)
	}
	return fmt.Sprintf("%s%s loss %.4g, %s %s (%d rows)", prefix, set, *m.TestLoss, set, quality, m.TestSamples)
}
