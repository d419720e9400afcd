package simd

import "math"

// Float16 returns the number that the bits of an IEEE half stand for. Its exponent and fraction are moved to their
// places in a float64, and a product then corrects the exponent's bias, for subnormal numbers too.
func Float16(bits uint64) float64 {
	if bits>>10&31 == 31 {
		return math.Float64frombits(bits>>15<<63 | 0x7ff<<52 | bits&1023<<42)
	}
	return math.Float64frombits(bits>>15<<63|bits&0x7fff<<42) * 0x1p1008
}

// BFloat16 returns the number whose float32 has these bits as its high half.
func BFloat16(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits) << 16)) }
