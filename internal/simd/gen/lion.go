package main

// lion moves each weight by the sign of a blend of its moment and its gradient.
func (t *target) lion() {
	m := t.arg("m")
	rate, shrink := t.realArg("rate"), t.realArg("shrink")
	gain1, gain2 := t.realArg("gain1"), t.realArg("gain2")
	t.eachGradient(func(weight, gradient vector, place func(scalar) mem) vector {
		mean := t.load(place(m))
		difference := t.sub(gradient, mean)
		blend := t.addProduct(t.load(mean), gain1, difference)
		t.VMOVUPS(t.addProduct(mean, gain2, difference), place(m))
		sign := t.keep(t.xor(t.signOf(blend), t.constant(1)), t.compare(notEqualUnordered, blend, t.zero()))
		t.addProduct(sign, blend, t.zero()) // which passes NaN on
		return t.subProduct(t.mul(weight, shrink), rate, sign)
	})
}
