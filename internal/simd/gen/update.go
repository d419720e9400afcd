package main

// updates emits the kernels that sum gradient parts and use the sum in the same pass.
func (t *target) updates() {
	t.kernel("reduce", "updateArgs", t.reduce)
	t.kernel("update[SGD]", "updateArgs", func() { t.sgd(false) })
	t.kernel("update[Momentum]", "updateArgs", func() { t.sgd(true) })
	t.kernel("update[Adam]", "updateArgs", t.adam)
	t.kernel("adamAhead", "updateArgs", t.adamAhead)
	t.kernel("update[Lion]", "updateArgs", t.lion)
}

// eachSum emits body for every vector of the parts' sum, which is taken in their order.
func (t *target) eachSum(body func(sum vector, place func(base scalar) mem)) {
	const sliceHeader = 24
	parts, end := t.arg("parts"), t.arg("count")
	t.IMUL3Q(imm(sliceHeader), end, end)
	t.ADDQ(parts, end)
	first, skip := t.copyOf(at(parts, 0)), t.arg("skip")
	t.ADDQ(skip, first)
	several, finished := t.label("several"), t.label("finished")
	t.CMPQ(t.field("count"), imm(1))
	t.JNE(several)
	t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
		body(t.load(indexed(first, offset, 1)), func(base scalar) mem { return indexed(base, offset, 1) })
	})
	t.JMP(finished)
	t.here(several)
	t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
		place := func(base scalar) mem { return indexed(base, offset, 1) }
		sum := t.load(place(first))
		part := t.GP64()
		next := t.label("next")
		t.LEAQ(at(parts, sliceHeader), part)
		t.here(next)
		base := t.copyOf(at(part, 0))
		t.ADDQ(skip, base)
		t.addTo(sum, place(base))
		t.ADDQ(imm(sliceHeader), part)
		t.CMPQ(part, end)
		t.JLT(next)
		body(sum, place)
	})
	t.here(finished)
}

// reduce stores the sum in w, and the sum of its squares in squares.
func (t *target) reduce() {
	w, squares := t.arg("w"), t.newTally()
	t.eachSum(func(sum vector, place func(scalar) mem) {
		t.VMOVUPS(sum, place(w))
		squares.add(func(into vector) { t.addProduct(into, sum, sum) })
	})
	t.storeFirst(squares.total(), t.field("squares"))
}

// eachGradient emits body for every weight vector and its scaled, decayed gradient, and stores the weight within its
// limit.
func (t *target) eachGradient(body func(weight, gradient vector, place func(scalar) mem) vector) {
	w := t.arg("w")
	next := t.arg("next")
	scale := t.realArg("scale")
	decay := t.realArg("decay")
	clamp := t.clamper()
	t.eachSum(func(sum vector, place func(scalar) mem) {
		weight := t.load(place(w))
		t.VMOVUPS(clamp(body(weight, t.addProduct(t.mul(sum, scale), weight, decay), place)), place(next))
	})
}

func (t *target) sgd(momentum bool) {
	m := t.arg("m")
	rate := t.realArg("rate")
	beta := t.realArg("beta1")
	t.eachGradient(func(weight, gradient vector, place func(scalar) mem) vector {
		if momentum {
			t.VMOVUPS(t.addProduct(gradient, beta, place(m)), place(m))
		}
		return t.subProduct(weight, rate, gradient)
	})
}

func (t *target) adam() {
	rate := t.realArg("rate")
	shrink := t.realArg("shrink")
	direction := t.adamDirection()
	t.eachGradient(func(weight, gradient vector, place func(scalar) mem) vector {
		down := direction(gradient, place)
		return t.subProduct(t.mul(weight, shrink), rate, down)
	})
}

// adamAhead updates w in place, and writes to next the weights further on.
func (t *target) adamAhead() {
	w, next := t.arg("w"), t.arg("next")
	scale, decay := t.realArg("scale"), t.realArg("decay")
	rate, shrink := t.realArg("rate"), t.realArg("shrink")
	lead := t.realArg("lead")
	clamp := t.clamper()
	direction := t.adamDirection()
	t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
		place := func(base scalar) mem { return indexed(base, offset, 1) }
		down := direction(t.addProduct(t.mul(scale, place(next)), decay, place(w)), place)
		weight := clamp(t.subProduct(t.mul(shrink, place(w)), rate, down))
		t.VMOVUPS(weight, place(w))
		t.VMOVUPS(t.subProduct(weight, lead, down), place(next))
	})
}

// adamDirection returns what emits the update of the moments, and what a weight then falls by at a rate of 1.
func (t *target) adamDirection() func(gradient vector, place func(scalar) mem) vector {
	m, v := t.arg("m"), t.arg("v")
	epsilon := t.realArg("epsilon")
	gain1 := t.realArg("gain1")
	beta2 := t.realArg("beta2")
	gain2 := t.realArg("gain2")
	return func(gradient vector, place func(scalar) mem) vector {
		mean := t.load(place(m))
		t.addProduct(mean, gain1, t.sub(gradient, mean))
		square := t.addProduct(t.mul(beta2, place(v)), t.mul(gain2, gradient), gradient)
		t.VMOVUPS(mean, place(m))
		t.VMOVUPS(square, place(v))
		if t.avx512() {
			return t.overRoot(mean, square, epsilon)
		}
		// The divider sets the pace, and half of a narrow layer's vectors are padding.
		divided := t.label("divided")
		t.VPTEST(mean, mean)
		t.JZ(divided)
		t.VMOVAPS(t.overRoot(mean, square, epsilon), mean)
		t.here(divided)
		return mean
	}
}

// overRoot is a / (sqrt(b) + epsilon). For float32, AVX-512's 14-bit estimates
// and one Newton step each reach full precision sooner than the divider does.
func (t *target) overRoot(a, b, epsilon vector) vector {
	if !t.avx512() || t.size == 8 {
		root := t.vec()
		pick(t, t.VSQRTPS, t.VSQRTPD)(b, root)
		return t.div(a, t.add(root, epsilon))
	}
	estimate := t.vec()
	t.VRSQRT14PS(t.max(t.constant(0x1p-126), b), estimate)
	root := t.mul(b, estimate)
	correction := t.subProduct(t.constant(3), root, estimate)
	divisor := t.addProduct(t.load(epsilon), t.mul(root, t.constant(0.5)), correction)
	inverse := t.vec()
	t.VRCP14PS(divisor, inverse)
	return t.mul(t.mul(a, inverse), t.subProduct(t.constant(2), divisor, inverse))
}
