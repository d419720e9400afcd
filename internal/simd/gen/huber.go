package main

// huber is c (e - c/2), where c is the error e kept within ±1.
func (t *target) huber(x vector, y op) (loss, slope vector) {
	miss := t.sub(x, y)
	slope = t.min(t.constant(1), t.max(t.constant(-1), miss))
	return t.mul(slope, t.subProduct(miss, slope, t.constant(0.5))), slope
}
