package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// lossOf returns the function that sums the loss of some samples, and turns
// their targets, which wait in the last layer's delta, into its derivative.
func lossOf[T simd.Float](name kernels.Loss) func(w *worker[T], lo, hi int) float64 {
	return map[kernels.Loss]func(*worker[T], int, int) float64{
		kernels.MSE:                (*worker[T]).squaredError,
		kernels.CrossEntropy:       (*worker[T]).crossEntropy,
		kernels.BinaryCrossEntropy: (*worker[T]).binaryCrossEntropy,
		kernels.SigmoidMSE:         (*worker[T]).sigmoidSquaredError,
	}[name]
}

func (w *worker[T]) lastLayer() (layer *layer[T], outputs int) {
	return w.layers[len(w.layers)-1], w.net.Widths[len(w.layers)]
}

func (w *worker[T]) targets(sample int) simd.Matrix[T] {
	layer, _ := w.lastLayer()
	return layer.delta.From(sample, 0)
}

func (w *worker[T]) squaredError(lo, hi int) float64 {
	layer, outputs := w.lastLayer()
	return w.unit.Residual(layer.out.at(lo, 0), w.targets(lo), hi-lo, layer.width, 2/float64(outputs)) / float64(outputs)
}

// A logSum adds logarithms with few calls of Log. Its terms are from 2⁻³⁰ to 2³⁰.
type logSum struct{ sum, product float64 }

func newLogSum() logSum { return logSum{product: 1} }

func (s *logSum) add(x float64) {
	if s.product *= x; !(s.product > 0x1p-900 && s.product < 0x1p900) {
		s.sum, s.product = s.total(), 1
	}
}

func (s *logSum) total() float64 { return s.sum + math.Log(s.product) }

// softmax writes the probabilities of some samples over their targets, and returns what [simd.Unit.Softmax] does.
func (w *worker[T]) softmax(first, rows int) []float64 {
	layer, outputs := w.lastLayer()
	logits, never := layer.out.at(first, 0), T(math.Inf(-1))
	for i := range rows {
		padding := logits.Row(i, layer.width)[outputs:]
		for j := range padding {
			padding[j] = never
		}
	}
	return w.unit.Softmax(logits, w.targets(first), rows, layer.width)
}

// Softmax returns the probabilities that the outputs of Forward stand for.
func (d *Device[T]) Softmax() simd.Matrix[T] {
	for first := 0; first < d.rows; first += simd.MaxSoftmaxRows {
		d.workers[0].softmax(first, min(simd.MaxSoftmaxRows, d.rows-first))
	}
	return d.workers[0].targets(0)
}

// crossEntropy is log Σ exp(z) - z[class].
func (w *worker[T]) crossEntropy(lo, hi int) float64 {
	layer, outputs := w.lastLayer()
	logs := newLogSum()
	var classes [simd.MaxSoftmaxRows]int32
	for ; lo < hi; lo += len(classes) {
		rows, logits, delta := min(len(classes), hi-lo), layer.out.at(lo, 0), w.targets(lo)
		for i := range rows {
			classes[i] = int32(delta.Data[i*delta.Stride])
		}
		stats := w.softmax(lo, rows)
		for i, class := range classes[:rows] {
			logs.sum += stats[2*i] - float64(logits.Row(i, outputs)[class])
			logs.add(stats[2*i+1])
			delta.Row(i, outputs)[class]--
		}
	}
	return logs.total()
}

// binaryCrossEntropy is the mean over outputs of max(z, 0) - z y - log max(p, 1-p), where p = sigmoid(z).
func (w *worker[T]) binaryCrossEntropy(lo, hi int) float64 {
	layer, outputs := w.lastLayer()
	const logTerms = 16 // each at least a half
	logs, linear, scale := newLogSum(), 0.0, 1/T(outputs)
	w.sigmoids(lo, hi)
	for i := lo; i < hi; i++ {
		logits, delta, probabilities := layer.out.at(i, 0).Data, layer.delta.Row(i, outputs), layer.slope.Row(i, outputs)
		for first := 0; first < outputs; first += logTerms {
			product := T(1)
			for j, p := range probabilities[first:min(first+logTerms, outputs)] {
				z, y := logits[first+j], delta[first+j]
				linear += (float64(z)+math.Abs(float64(z)))/2 - float64(z*y)
				product, delta[first+j] = product*T(0.5+math.Abs(float64(p)-0.5)), scale*(p-y)
			}
			logs.add(float64(product))
		}
	}
	return (linear - logs.total()) / float64(outputs)
}

// sigmoidSquaredError is the mean over outputs of (sigmoid(z) - y)².
func (w *worker[T]) sigmoidSquaredError(lo, hi int) (sum float64) {
	layer, outputs := w.lastLayer()
	w.sigmoids(lo, hi)
	for i, scale := lo, 2/T(outputs); i < hi; i++ {
		delta := layer.delta.Row(i, outputs)
		for j, p := range layer.slope.Row(i, outputs) {
			miss := p - delta[j]
			sum, delta[j] = sum+float64(miss*miss), scale*miss*p*(1-p)
		}
	}
	return sum / float64(outputs)
}

// sigmoids writes those of the outputs into the last layer's slope.
func (w *worker[T]) sigmoids(lo, hi int) {
	layer, _ := w.lastLayer()
	w.unit.Activate(simd.Sigmoid, layer.slope.From(lo, 0), layer.out.at(lo, 0), simd.Matrix[T]{Data: w.discard(layer.width)}, hi-lo, layer.width)
}

// discard returns room for a row that nobody reads.
func (w *worker[T]) discard(n int) []T {
	if len(w.unread) < n {
		w.unread = simd.Alloc[T](n)
	}
	return w.unread
}
