package main

import "github.com/mmcloughlin/avo/operand"

// Vector arithmetic in expression form: each helper returns a new register,
// unless its name or comment says that it works in place.

// Predicates of VCMPPS. "Unordered" ones are true for NaN.
const (
	lessThan          = operand.U8(0x11)
	notEqualUnordered = operand.U8(0x04)
)

func (t *target) vec() vector {
	if t.avx512() {
		return t.ZMM()
	}
	return t.YMM()
}

// apply emits an instruction whose sources are given in Intel's order.
func (t *target) apply(instruction func(...op), a, b op) vector {
	v := t.vec()
	instruction(b, a, v)
	return v
}

func (t *target) zero() vector {
	v := t.vec()
	t.VXORPS(v, v, v)
	return v
}

func (t *target) load(src op) vector {
	v := t.vec()
	t.VMOVUPS(src, v)
	return v
}

func (t *target) broadcast(src op) vector {
	v := t.vec()
	pick(t, t.VBROADCASTSS, t.VBROADCASTSD)(src, v)
	return v
}

func (t *target) add(a, b op) vector { return t.apply(pick(t, t.VADDPS, t.VADDPD), a, b) }
func (t *target) sub(a, b op) vector { return t.apply(pick(t, t.VSUBPS, t.VSUBPD), a, b) }
func (t *target) mul(a, b op) vector { return t.apply(pick(t, t.VMULPS, t.VMULPD), a, b) }
func (t *target) div(a, b op) vector { return t.apply(pick(t, t.VDIVPS, t.VDIVPD), a, b) }
func (t *target) and(a, b op) vector { return t.apply(t.VANDPS, a, b) }
func (t *target) xor(a, b op) vector { return t.apply(t.VXORPS, a, b) }

// max and min return b if either operand is NaN.
func (t *target) max(a, b op) vector { return t.apply(pick(t, t.VMAXPS, t.VMAXPD), a, b) }
func (t *target) min(a, b op) vector { return t.apply(pick(t, t.VMINPS, t.VMINPD), a, b) }

// addTo is sum += a.
func (t *target) addTo(sum vector, a op) { pick(t, t.VADDPS, t.VADDPD)(a, sum, sum) }

// addProduct is sum += a*b.
func (t *target) addProduct(sum vector, a, b op) vector {
	if t.paired {
		t.addPairProducts(sum, a, b)
		return sum
	}
	pick(t, t.VFMADD231PS, t.VFMADD231PD)(b, a, sum)
	return sum
}

// subProduct is sum -= a*b.
func (t *target) subProduct(sum vector, a, b op) vector {
	pick(t, t.VFNMADD231PS, t.VFNMADD231PD)(b, a, sum)
	return sum
}

func (t *target) signOf(x op) vector { return t.and(t.bits(1<<(8*t.size-1)), x) }

// polynomial evaluates the coefficients, lowest power first, at x.
func (t *target) polynomial(x vector, coefficients []float64) vector {
	last := len(coefficients) - 1
	sum := t.constant(coefficients[last])
	for i := last - 1; i >= 0; i-- {
		sum = t.addProduct(t.constant(coefficients[i]), sum, x)
	}
	return sum
}

// compare returns a mask register with AVX-512, else a vector of all-ones lanes.
func (t *target) compare(predicate operand.U8, a, b op) op {
	mask := op(t.vec())
	if t.avx512() {
		mask = t.K()
	}
	pick(t, t.VCMPPS, t.VCMPPD)(predicate, b, a, mask)
	return mask
}

// keep zeroes, in place, the lanes of x that are outside the mask.
func (t *target) keep(x vector, mask op) vector {
	if t.avx512() {
		pick(t, t.VMOVAPS_Z, t.VMOVAPD_Z)(x, mask, x)
	} else {
		t.VANDPS(mask, x, x)
	}
	return x
}

// fold combines all lanes of x, and leaves the result in each.
func (t *target) fold(x vector, combine func(a, b op) vector) vector {
	swap := func(emit func(swapped vector)) {
		swapped := t.vec()
		emit(swapped)
		x = combine(x, swapped)
	}
	if t.avx512() {
		swap(func(s vector) { t.VSHUFF32X4(operand.U8(0x4e), x, x, s) })
		swap(func(s vector) { t.VSHUFF32X4(operand.U8(0xb1), x, x, s) })
	} else {
		swap(func(s vector) { t.VPERM2F128(operand.U8(1), x, x, s) })
	}
	swap(func(s vector) { t.VPERMILPS(operand.U8(0x4e), x, s) })
	if t.size == 4 {
		swap(func(s vector) { t.VPERMILPS(operand.U8(0xb1), x, s) })
	}
	return x
}

// storeFirst stores lane 0 of x as a float64.
func (t *target) storeFirst(x vector, dst mem) {
	first := x.AsX()
	if t.size == 4 {
		first = t.XMM()
		t.VCVTSS2SD(x.AsX(), x.AsX(), first)
	}
	t.VMOVSD(first, dst)
}
