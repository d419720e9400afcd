package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// lossOf returns the function that sums the loss of some samples, and turns
// their targets, which wait in the last layer's delta, into its derivative.
func lossOf[T simd.Float](name kernels.Loss) func(w *worker[T], lo, hi int) float64 {
	if name == kernels.CrossEntropy {
		return (*worker[T]).crossEntropy
	}
	each := formulaOf(name, map[kernels.Loss]simd.Error{
		kernels.MSE:                simd.Squared,
		kernels.BinaryCrossEntropy: simd.Logistic,
		kernels.SigmoidMSE:         simd.SigmoidSquared,
		kernels.Huber:              simd.Huber,
	})
	return func(w *worker[T], lo, hi int) (sum float64) {
		layer, outputs := w.lastLayer()
		share := 1 / float64(outputs)
		if w.request.samples.Weights == nil {
			return share * w.unit.Compare(each, layer.out.at(lo, 0), w.targets(lo), hi-lo, outputs, share)
		}
		for i := lo; i < hi; i++ {
			factor := share * float64(w.rowWeights[i])
			sum += factor * w.unit.Compare(each, layer.out.at(i, 0), w.targets(i), 1, outputs, factor)
		}
		return sum
	}
}

func (w *worker[T]) lastLayer() (layer *layer[T], outputs int) {
	return w.layers[len(w.layers)-1], w.net.Widths[len(w.layers)]
}

func (w *worker[T]) targets(sample int) simd.Matrix[T] {
	layer, _ := w.lastLayer()
	return layer.delta.From(sample, 0)
}

// A logSum adds logarithms with few calls of Log. Its terms are from 2⁻³⁰ to 2³⁰.
type logSum struct{ sum, product float64 }

func newLogSum() logSum { return logSum{product: 1} }

func (s *logSum) add(x float64) {
	s.product *= x
	if !(s.product > 0x1p-900 && s.product < 0x1p900) {
		s.sum, s.product = s.total(), 1
	}
}

func (s *logSum) total() float64 { return s.sum + math.Log(s.product) }

// softmax writes the probabilities of some samples over their targets, and returns what [simd.Unit.Softmax] does.
func (w *worker[T]) softmax(first, rows int) []float64 {
	layer, outputs := w.lastLayer()
	return w.unit.SoftmaxOfFirst(outputs, layer.out.at(first, 0), w.targets(first), rows, layer.width)
}

// Softmax returns the probabilities that the outputs of Forward stand for.
func (d *Device[T]) Softmax() simd.Matrix[T] {
	w := d.workers[0]
	layer, outputs := w.lastLayer()
	w.unit.Probabilities(w.targets(0), layer.out.at(0, 0), d.rows, outputs)
	return w.targets(0)
}

// crossEntropy is log Σ exp(z) - z[class].
func (w *worker[T]) crossEntropy(lo, hi int) float64 {
	layer, outputs := w.lastLayer()
	logs := newLogSum()
	weighted := w.request.samples.Weights != nil
	var classes [simd.MaxSoftmaxRows]int32
	for ; lo < hi; lo += len(classes) {
		rows := min(len(classes), hi-lo)
		logits := layer.out.at(lo, 0)
		delta := w.targets(lo)
		for i := range rows {
			classes[i] = int32(delta.Data[i*delta.Stride])
		}
		stats := w.softmax(lo, rows)
		for i, class := range classes[:rows] {
			below := stats[2*i] - float64(logits.Row(i, outputs)[class])
			delta.Row(i, outputs)[class]--
			if weighted {
				weight := float64(w.rowWeights[lo+i])
				logs.sum += weight * (below + math.Log(stats[2*i+1]))
				w.unit.Scale(delta.From(i, 0), 1, layer.width, weight)
			} else {
				logs.sum += below
				logs.add(stats[2*i+1])
			}
		}
	}
	return logs.total()
}
