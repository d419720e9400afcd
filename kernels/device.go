package kernels

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// Samples are inputs and targets as they are stored, and the scaling that a device applies as it loads them.
type Samples struct {
	X, Y           simd.Table // Y has no columns if the targets are unknown
	XScale, YScale *simd.Scaling
}

// A Batch lists rows of some samples.
type Batch interface {
	// Rows writes the batch's row numbers, from the given position on. Several threads call it at once.
	Rows(dst []int, position int)
}

// Parameters are flat arrays in a net's [Layout]: its weights, and the moments that the optimiser keeps.
type Parameters[T simd.Float] = simd.State[T]

// Options are what any device is made with.
type Options struct {
	Capacity int // the most samples in a batch
	Threads  int
	Shared   bool  // other ranks read the weights
	Frozen   []int // layers whose gradient is zero, and which no update changes
}

// Lowest returns the first layer that learns. No error needs to go back past it.
func (o *Options) Lowest(net Net) (l int) {
	for l < net.Layers() && slices.Contains(o.Frozen, l) {
		l++
	}
	return l
}

// A Device trains one net, from the parameters that it was given. It may queue work until a result is asked for.
// Losses and gradients are sums over the batch, not means.
// Ranges [lo, hi) are of the layout, and start and end with a row.
type Device[T simd.Float] interface {
	// Load makes the n samples of a batch the current ones.
	Load(samples *Samples, batch Batch, n int)

	// Backpropagate finds the loss, and leaves each layer's error ready for Gradient and
	// Update, which read no weights but their own. It calls await(n) before it reads any of
	// the given weights below n, so that the last step's update can still be under way.
	Backpropagate(await func(n int))

	// Loss returns the sum of the losses since its last call, and how many of those batches came
	// before one that was not finite. From that one on, Update changes nothing.
	Loss() (sum float64, sound int)

	// Gradient writes a range of the gradient.
	Gradient(dst []T, lo, hi int)

	// Update applies the step to a range, for the sum of the parts, in order.
	// A nil part stands for the device's own gradient.
	Update(step *simd.Step, lo, hi int, parts [][]T)

	// Fetch brings the given parameters up to date, if the device works on a copy.
	Fetch()

	// Refresh is the reverse, for weights that the caller has changed.
	Refresh()

	// Close releases the device.
	Close()
}

// A Score holds sums over rows. With several targets, a row counts their mean. The error is in the targets' own units.
type Score struct{ Rows, Loss, Correct, SquaredError float64 }

// Add adds other's rows.
func (s *Score) Add(other Score) {
	*s = Score{s.Rows + other.Rows, s.Loss + other.Loss, s.Correct + other.Correct, s.SquaredError + other.SquaredError}
}
