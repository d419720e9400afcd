package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Member is a device, on the CPU or not, that takes batches through one of an [Ensemble]'s nets.
type Member[T simd.Float] interface {
	Load(samples *kernels.Samples, batch kernels.Batch, n int) int
	Forward() (loss float64, outputs simd.Matrix[T])
	Position(i int) (position, row int)
}

// An Ensemble predicts the mean of its members' last layers, on one thread.
// Its methods are those by which a [Device] predicts.
type Ensemble[T simd.Float] struct {
	members []Member[T]
	mean    *Device[T] // of one layer, whose outputs are given to it and not computed
	inputs  kernels.Samples
	rows    []int
}

// NewEnsemble takes devices of one net that were made with the same options, for so many samples at most.
func NewEnsemble[T simd.Float](net kernels.Net, members []Member[T], capacity int) (*Ensemble[T], error) {
	last := kernels.Net{Widths: []int{1, net.Widths[net.Layers()]}, Activation: kernels.Identity, Loss: net.Loss}
	mean, err := New(last, kernels.Parameters[T]{}, kernels.Options{Capacity: capacity, Threads: 1, Forward: true})
	return &Ensemble[T]{members: members, mean: mean}, err
}

// Load is [Device.Load]. The members get no targets, and so spend no time on losses of their own.
func (e *Ensemble[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	e.inputs = WithoutTargets(samples)
	for _, member := range e.members {
		n = member.Load(&e.inputs, batch, n)
	}
	e.mean.request.samples = samples
	e.mean.rows = n
	return n
}

// WithoutTargets returns samples as the members of an ensemble get them.
func WithoutTargets(samples *kernels.Samples) kernels.Samples {
	inputs := *samples
	inputs.Y = simd.Table{}
	inputs.YScale = nil
	inputs.Weights = nil
	return inputs
}

// Forward is [Device.Forward].
func (e *Ensemble[T]) Forward() (loss float64, outputs simd.Matrix[T]) {
	w := e.mean.workers[0]
	layer, width := w.lastLayer()
	outputs = layer.out.at(0, 0)
	for i := range w.rows {
		clear(outputs.Row(i, width))
	}
	share := 1 / T(len(e.members))
	for _, member := range e.members {
		_, own := member.Forward()
		for i := range w.rows {
			sums := outputs.Row(i, width)
			for j, x := range own.Row(i, width) {
				sums[j] += share * x
			}
		}
	}
	samples := w.request.samples
	if samples.Y.Columns == 0 {
		return 0, outputs
	}
	e.rows = e.rows[:0]
	for i := range w.rows {
		_, row := e.Position(i)
		e.rows = append(e.rows, row)
	}
	w.noteRows(0, e.rows)
	w.unit.Gather(w.targets(0), &samples.Y, samples.YScale, e.rows)
	return e.mean.loss(w, 0, w.rows), outputs
}

// Softmax is [Device.Softmax].
func (e *Ensemble[T]) Softmax() simd.Matrix[T] { return e.mean.Softmax() }

// Position is [Device.Position].
func (e *Ensemble[T]) Position(i int) (position, row int) { return e.members[0].Position(i) }
