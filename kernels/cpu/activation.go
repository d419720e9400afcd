package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// An activation is a pair of epilogues of the matrix product, and perhaps a curve in between.
type activation[T simd.Float] struct {
	forward, backward simd.Finish
	high              T
	curved            bool
	curve             simd.Curve
}

func activationOf[T simd.Float](name kernels.Activation) activation[T] {
	clamp := func(high float64) activation[T] {
		return activation[T]{forward: simd.Clamp, backward: simd.Unclamped, high: T(high)}
	}
	curve := func(c simd.Curve) activation[T] { return activation[T]{backward: simd.Times, curved: true, curve: c} }
	return map[kernels.Activation]activation[T]{
		kernels.ReLU:        clamp(math.Inf(1)),
		kernels.ClippedReLU: clamp(1),
		kernels.Sigmoid:     curve(simd.Sigmoid),
		kernels.Tanh:        curve(simd.Tanh),
		kernels.GELU:        curve(simd.GELU),
		kernels.Identity:    {},
	}[name]
}
