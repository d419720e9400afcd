package cuda

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Forwarder takes batches through a trained net, and brings the outputs to the host. It has the methods by which
// the CPU's device predicts. The rules of a [Device] on goroutines and panics hold for it too.
type Forwarder[T simd.Float] struct {
	device                 *Device[T]
	outputs, probabilities simd.Matrix[T] // the outputs are pinned
	unit                   *simd.Unit[T]
	rows                   int
}

// NewForwarder copies the weights to the GPU, and the samples if they fit. Its errors are those of [New].
func NewForwarder[T simd.Float](
	gpu *GPU, net kernels.Net, weights []T, o Options, samples *kernels.Samples,
) (_ *Forwarder[T], err error) {
	o.Forward = true
	d, err := New(gpu, net, kernels.Parameters[T]{W: weights}, o, Set{Samples: samples})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			d.abandon()
		}
	}()
	defer Catch(&err)
	columns := int(d.last().Columns)
	return &Forwarder[T]{
		device:        d,
		outputs:       simd.Matrix[T]{Data: d.pin[T](d.room * columns), Stride: columns},
		probabilities: simd.Matrix[T]{Data: simd.Alloc[T](d.room * columns), Stride: columns},
		unit:          simd.NewUnit[T](simd.InUse()),
	}, nil
}

// Load starts on as many of the first n rows of a batch as there is room for, and returns how many.
func (f *Forwarder[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	d := f.device
	f.rows = d.forwardSome(d.feedOf(samples, nil), batch, n)
	if samples.Y.Columns > 0 {
		d.score()
	}
	return f.rows
}

// Forward returns the loaded samples' loss, if they have targets, and the last layer's outputs.
// Row i of those is for the sample that [Forwarder.Position] gives.
func (f *Forwarder[T]) Forward() (loss float64, outputs simd.Matrix[T]) {
	d := f.device
	receive(simd.As[byte](f.outputs.Data[:f.rows*f.outputs.Stride]), d.Logits, d.compute)
	return d.takeTally().Score.Loss, f.outputs
}

// Position returns the place in its batch of the ith loaded sample, and its row.
func (f *Forwarder[T]) Position(i int) (position, row int) { return f.device.selection.Position(i) }

// Softmax returns the probabilities that the outputs of Forward stand for.
func (f *Forwarder[T]) Softmax() simd.Matrix[T] {
	columns, used := f.outputs.Stride, int(f.device.last().Out)
	for first := 0; first < f.rows; first += simd.MaxSoftmaxRows {
		rows := min(simd.MaxSoftmaxRows, f.rows-first)
		f.unit.SoftmaxOfFirst(used, f.outputs.From(first, 0), f.probabilities.From(first, 0), rows, columns)
	}
	return f.probabilities
}

// Close releases the GPU's memory.
func (f *Forwarder[T]) Close() { f.device.Close() }
