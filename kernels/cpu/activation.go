package cpu

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// An activation is a pair of epilogues of the matrix product, and perhaps a curve in between.
type activation[T simd.Float] struct {
	forward, backward simd.Epilogue
	high              T
	curved            bool
	curve             simd.Curve
}

func activationOf[T simd.Float](name kernels.Activation) activation[T] {
	clamp := func(high float64) activation[T] {
		return activation[T]{forward: simd.Clamp, backward: simd.Unclamped, high: T(high)}
	}
	curve := func(c simd.Curve) activation[T] { return activation[T]{backward: simd.Times, curved: true, curve: c} }
	return formulaOf(name, map[kernels.Activation]activation[T]{
		kernels.ReLU:        clamp(math.Inf(1)),
		kernels.ClippedReLU: clamp(1),
		kernels.Sigmoid:     curve(simd.Sigmoid),
		kernels.Tanh:        curve(simd.Tanh),
		kernels.GELU:        curve(simd.GELU),
		kernels.SiLU:        curve(simd.SiLU),
		kernels.Identity:    {},
	})
}

// formulaOf panics if a registry has an entry that this device lacks.
func formulaOf[Name ~string, Formula any](name Name, formulas map[Name]Formula) Formula {
	formula, found := formulas[name]
	if !found {
		panic("cpu: there is no formula for " + string(name))
	}
	return formula
}
