package simd

// silu is x sigmoid(x).
func silu(x float64) (value, slope float64) {
	p, _ := sigmoid(x)
	return x * p, p + x*p*(1-p)
}
