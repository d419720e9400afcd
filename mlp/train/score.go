package train

import (
	"math"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/spmd"
)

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
	if first, order := firstGPURank(t.team), set.InOrder(); !t.idle() {
		lo, hi := evenShare(set.Rows(), t.team.Rank()-first, t.team.Size()-first)
		order.Start = lo
		own = t.gpuDevice.Score(&set.Samples, &order, hi-lo)
	}
	return t.metricsOf(own, set)
}

func (t *trainer[T]) score(p model.Predictor, set *data.Set) (Metrics, error) {
	if set == nil {
		return Metrics{}, nil
	}
	return t.metricsOf(t.inferOnCPUs(t.team, p).score(set), set)
}

// scoreOnce scores a set with any weights of the whole net: on the run's GPUs, if that pays and they have room.
func (t *trainer[T]) scoreOnce(weights []T, set *data.Set) (Metrics, error) {
	if t.onGPUs && t.repaysGPUs(t.team, t.net, set) {
		in, err := inferOnGPUs(t.team, t.net, t.data.Schema, weights, set)
		if err == nil {
			defer in.close()
			return t.metricsOf(in.score(set), set)
		}
		t.log.Debugf("the test set is scored on CPUs: %v", err)
	}
	predictor, err := model.NewPredictor(t.net, t.data.Schema, weights)
	if err != nil {
		return Metrics{}, err
	}
	return t.score(predictor, set)
}

func (t *trainer[T]) metricsOf(own kernels.Score, set *data.Set) (Metrics, error) {
	metrics, finite := metricsOf(t.team, own, set, t.net.Loss)
	if !finite {
		return Metrics{}, t.diverged(t.state.Step, "the loss on held-out rows")
	}
	return metrics, nil
}

// metricsOf adds up the ranks' scores of a set. Rows of a class that the model lacks count as wrong.
func metricsOf(team *spmd.Team, own kernels.Score, set *data.Set, loss kernels.Loss) (m Metrics, finite bool) {
	total := []kernels.Score{own}
	collectives.Allreduce(team, simd.As[float64](total), simd.As[float64](total), spmd.Sum)
	s := total[0]
	m = Metrics{TestSamples: int(s.Rows) + set.UnknownClass, TestLoss: new(s.Loss / s.Rows)}
	if loss.OfNumbers() || loss == kernels.SigmoidMSE {
		m.TestRMSE = new(math.Sqrt(s.SquaredError / s.Rows))
	} else {
		m.TestAccuracy = new(s.Correct / float64(m.TestSamples))
	}
	return m, model.Finite(simd.As[float64](total))
}
