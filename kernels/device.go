package kernels

import "github.com/convoy/convoy/internal/simd"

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

// A Device computes for one net, on the parameters that it was given.
// Losses and gradients are sums over the batch, not means.
// Ranges [lo, hi) are of the layout, and start and end with a row.
type Device[T simd.Float] interface {
	// Load makes the n samples of a batch the current ones.
	Load(samples *Samples, batch Batch, n int)

	// Forward returns the current samples' loss, if they have targets, and the last layer's outputs.
	Forward() (loss float64, outputs simd.Matrix[T])

	// Backpropagate returns the loss, and leaves each layer's error ready for Gradient and
	// Update, which read no weights but their own. It calls await(n) before it reads any
	// weight below n, so that the last step's update can still be under way.
	Backpropagate(await func(n int)) (loss float64)

	// Gradient writes a range of the gradient.
	Gradient(dst []T, lo, hi int)

	// Update applies the step to a range, for the sum of the parts, in order.
	// A nil part stands for the device's own gradient.
	Update(step *simd.Step, lo, hi int, parts [][]T)

	// Close releases the device.
	Close()
}
