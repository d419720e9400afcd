package simd

// huber is c (e - c/2), where c is the error e kept within ±1.
func huber(x, y float64) (loss, slope float64) {
	slope = min(max(x-y, -1), 1)
	return slope * (x - y - slope/2), slope
}
