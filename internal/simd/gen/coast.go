package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

// coasts emits the kernels of simd.Coast, one for each number of moments.
func (t *target) coasts() {
	for moments := range 3 {
		t.kernel(fmt.Sprintf("coast[%d]", moments), "coastArgs", func() { t.coast(moments) })
	}
}

func (t *target) coast(moments int) {
	w, next := t.arg("w"), t.arg("next")
	m, v := t.arg("m"), t.arg("v")
	series := t.arg("series")
	keep, centre := t.realArg("keep"), t.realArg("centre")
	beta1, beta2 := t.realArg("beta1"), t.realArg("beta2")
	t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
		place := func(base scalar) mem { return indexed(base, offset, 1) }
		weight := t.mul(keep, place(w))
		switch moments {
		case 0:
			t.VMOVUPS(weight, place(next))
			return
		case 1:
			t.subProduct(weight, t.broadcast(at(series, 0)), place(m))
		case 2:
			u := t.overRoot(centre, t.load(place(v)), centre)
			t.subProduct(weight, t.mul(u, t.storedPolynomial(u, series, t.arg("terms"))), place(m))
		}
		t.VMOVUPS(weight, place(next))
		kept := t.label("kept")
		t.CMPB(t.field("movesMoments"), operand.U8(0))
		t.JEQ(kept)
		t.VMOVUPS(t.mul(beta1, place(m)), place(m))
		if moments == 2 {
			t.VMOVUPS(t.mul(beta2, place(v)), place(v))
		}
		t.here(kept)
	})
}

// storedPolynomial is polynomial for coefficients in memory. It uses their count up.
func (t *target) storedPolynomial(x vector, coefficients, count scalar) vector {
	sum := t.zero()
	t.repeat(count, func() {
		coefficient := t.broadcast(indexed(coefficients, count, t.size).Offset(-t.size))
		pick(t, t.VFMADD213PS, t.VFMADD213PD)(coefficient, x, sum)
	})
	return sum
}
