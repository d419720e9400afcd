package simd

import "math"

// These are the portable formulas of the curves, errors and rules. gen has those of the assembly.

var curves = [curveCount]func(x float64) (value, slope float64){Sigmoid: sigmoid, Tanh: tanh, GELU: gelu, SiLU: silu}

var errorFormulas = [errorCount]func(x, y float64) (loss, slope float64){
	Squared: squared, SigmoidSquared: sigmoidSquared, Logistic: logistic, Huber: huber,
}

// direction updates the moments of weight i by its gradient g, and returns what the weight falls by at a rate of 1.
// A table of functions would move every step to the heap.
func direction[T Float](step *Step, s *State[T], i int, g T) T {
	switch step.Rule {
	case SGD:
		return g
	case Momentum:
		return momentum(step, s, i, g)
	case Adam:
		return adam(step, s, i, g)
	case Lion:
		return lion(step, s, i, g)
	}
	panic("simd: there is no formula for " + step.Rule.String())
}

func sigmoid(x float64) (value, slope float64) {
	value = 1 / (1 + math.Exp(-x))
	return value, value * (1 - value)
}

func tanh(x float64) (value, slope float64) {
	value = math.Tanh(x)
	return value, 1 - value*value
}

func gelu(x float64) (value, slope float64) {
	cdf := math.Erfc(-x/math.Sqrt2) / 2
	return x * cdf, cdf + x*math.Exp(-x*x/2)/math.Sqrt(2*math.Pi)
}

func squared(x, y float64) (loss, slope float64) { return (x - y) * (x - y), 2 * (x - y) }

func sigmoidSquared(x, y float64) (loss, slope float64) {
	p, slope := sigmoid(x)
	return (p - y) * (p - y), 2 * (p - y) * slope
}

func logistic(x, y float64) (loss, slope float64) {
	p, _ := sigmoid(x)
	return max(x, 0) - x*y + math.Log1p(math.Exp(-math.Abs(x))), p - y
}

func momentum[T Float](step *Step, s *State[T], i int, g T) T {
	s.M[i] = g + T(step.Beta1)*s.M[i]
	return s.M[i]
}

func adam[T Float](step *Step, s *State[T], i int, g T) T {
	s.M[i] += T(1-step.Beta1) * (g - s.M[i])
	s.V[i] = T(step.Beta2)*s.V[i] + T(1-step.Beta2)*g*g
	return adamDirection(step, s, i)
}

func adamDirection[T Float](step *Step, s *State[T], i int) T {
	return s.M[i] / (T(math.Sqrt(float64(s.V[i]))) + T(step.Epsilon))
}
