package main

import "math"

// tailCentre is the |x| that maps to the middle of the tail polynomial's range.
const tailCentre = 4

// tailCoefficients returns the polynomial in u, lowest power first, that equals
// Φ(-x) exp(x²/2) at n Chebyshev points, where x = tailCentre (1-u)/(1+u).
func tailCoefficients(n int) []float64 {
	coefficients := make([]float64, n)
	previous, current := make([]float64, n+1), make([]float64, n+1)
	current[0], previous[1] = 1, 1 // T₀ = 1, and T₋₁ = u
	for degree := range n {
		weight := 0.0
		for k := range n {
			// The angle is reduced in integers, where that is exact.
			cos := func(multiple int) float64 {
				return math.Cos(math.Pi * float64(multiple*(2*k+1)%(4*n)) / float64(2*n))
			}
			weight += float64(scaledTail(tailCentre*(1-cos(1))/(1+cos(1))) * cos(degree))
		}
		weight *= float64(min(degree+1, 2)) / float64(n)
		next := make([]float64, n+1)
		for power := range n {
			coefficients[power] += float64(weight * current[power])
			next[power] -= previous[power]
			next[power+1] = 2 * current[power]
		}
		previous, current = current, next
	}
	return coefficients
}

// scaledTail is Φ(-x) exp(x²/2), by Laplace's continued fraction away from zero.
func scaledTail(x float64) float64 {
	if x < 1 {
		return math.Erfc(x/math.Sqrt2) / 2 * math.Exp(x*x/2)
	}
	fraction := x
	for k := 2000.0; k > 0; k-- {
		fraction = x + k/fraction
	}
	return 1 / (fraction * math.Sqrt(2*math.Pi))
}
