package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// activations emits the curves: each replaces x by its value, and writes its slope to y.
func (t *target) activations() {
	curve := func(name string, formula func(x vector) (value, slope vector)) {
		t.kernel("curve["+name+"]", "rowsArgs", func() {
			t.eachRow(func(x, y scalar) {
				t.sweep(t.field("bytes"), 64, func(line scalar) {
					t.acrossLine(func(offset int) {
						value, slope := formula(t.load(indexed(x, line, 1).Offset(offset)))
						t.VMOVUPS(value, indexed(x, line, 1).Offset(offset))
						t.VMOVUPS(slope, indexed(y, line, 1).Offset(offset))
					})
				})
			})
		})
	}
	curve("Sigmoid", t.sigmoid)
	curve("Tanh", t.tanh)
	curve("GELU", t.gelu)
	curve("SiLU", t.silu)
}

// eachRow emits body for the rows of the matrices x and y of rowsArgs.
func (t *target) eachRow(body func(x, y scalar)) {
	x, y := t.arg("x"), t.arg("y")
	t.repeat(t.arg("rows"), func() {
		body(x, y)
		t.ADDQ(t.field("xRow"), x)
		t.ADDQ(t.field("yRow"), y)
	})
}

func (t *target) acrossRow(body func(offset scalar)) { t.sweep(t.field("bytes"), t.bytes, body) }

func (t *target) sigmoid(x vector) (value, slope vector) {
	one := t.constant(1)
	value = t.div(one, t.add(one, t.exp(t.sub(t.zero(), x))))
	return value, t.mul(value, t.sub(one, value))
}

// tanh is -e/(2+e) with e = expm1(-2|x|), which stays accurate near zero.
func (t *target) tanh(x vector) (value, slope vector) {
	if t.size == 4 {
		return t.rationalTanh(x)
	}
	sign := t.signOf(x)
	power, excess := t.expParts(t.mul(t.constant(-2), t.xor(x, sign)))
	e := t.addProduct(t.sub(power, t.constant(1)), power, excess)
	value = t.xor(sign, t.div(e, t.sub(t.constant(-2), e)))
	return value, t.subProduct(t.constant(1), value, value)
}

// rationalTanh is x P(x²)/Q(x²), whose two short chains take half as long as an exponential's long one.
// The fit is minimax up to 9, with a relative error of 2.2e-8. Beyond that the ratio rises past 1.
func (t *target) rationalTanh(x vector) (value, slope vector) {
	within := func(limit float64, x vector) vector { return t.min(t.constant(limit), t.max(t.constant(-limit), x)) }
	x = within(12, x)
	square := t.mul(x, x)
	p := t.polynomial(square, []float64{1, 0.1338398, 0.0034989966, 2.0661271e-05, 1.3419833e-08})
	q := t.polynomial(square, []float64{1, 0.467173, 0.025890209, 0.00032910393, 7.804734e-07})
	value = within(1, t.div(t.mul(x, p), q))
	return value, t.subProduct(t.constant(1), value, value)
}

// gelu is x Φ(x). The normal tail Φ(-|x|) is exp(-x²/2) times a polynomial in
// u = (tailCentre-|x|) / (tailCentre+|x|).
func (t *target) gelu(x vector) (value, slope vector) {
	sign := t.signOf(x)
	size, centre := t.xor(x, sign), t.constant(tailCentre)
	u := t.div(t.sub(centre, size), t.add(centre, size))
	bell := t.exp(t.mul(t.mul(x, x), t.constant(-0.5)))
	tail := t.mul(bell, t.polynomial(u, tailCoefficients(pick(t, 11, 26))))
	positive := t.compare(lessThan, t.zero(), x)
	cdf := t.add(tail, t.keep(t.subProduct(t.constant(1), t.constant(2), tail), positive))
	value = t.mul(x, cdf)
	return value, t.addProduct(cdf, t.mul(x, bell), t.constant(1/math.Sqrt(2*math.Pi)))
}

func (t *target) exp(x vector) vector {
	power, excess := t.expParts(x)
	return t.addProduct(power, power, excess)
}

// expParts splits exp(x) into power*(1+excess), where power is a power of two.
// Arguments are clamped to where the result is a normal number; NaN stays NaN.
func (t *target) expParts(x vector) (power, excess vector) {
	mantissa := pick(t, 23, 52)
	bias := pick(t, 127.0, 1023.0)
	limit := pick(t, 87.0, 708.0)
	x = t.min(t.constant(limit), t.max(t.constant(-limit), x))

	// Adding this rounds x/ln 2 to a whole number n, and leaves n+bias in the low bits.
	rounder := math.Ldexp(1.5, mantissa) + bias
	rounded := t.addProduct(t.constant(rounder), x, t.constant(math.Log2E))
	n := t.sub(rounded, t.constant(rounder))
	power = t.vec()
	pick(t, t.VPSLLD, t.VPSLLQ)(operand.U8(mantissa), rounded, power)

	const ln2High = 0.693145751953125 // has few bits, so that n times it is exact
	r := t.subProduct(t.subProduct(x, n, t.constant(ln2High)), n, t.constant(math.Ln2-ln2High))
	taylor := []float64{1}
	for k := 2; k <= pick(t, 7, 13); k++ {
		taylor = append(taylor, taylor[k-2]/float64(k))
	}
	return power, t.mul(r, t.polynomial(r, taylor))
}
