package main

// silu is x sigmoid(x).
func (t *target) silu(x vector) (value, slope vector) {
	p, slopeOfP := t.sigmoid(x)
	value = t.mul(x, p)
	return value, t.addProduct(p, x, slopeOfP)
}
