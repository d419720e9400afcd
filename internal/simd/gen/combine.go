package main

import (
	"fmt"
)

// combiners emits dst = a op b for the floats, signed and unsigned integers of the
// target's size. The result also goes to echo, which may equal dst.
func (t *target) combiners() {
	combiner := func(kind, name string, formula func(a, b op) vector) {
		t.kernel(fmt.Sprintf("combine[%s][%s]", kind, name), "combineArgs", func() {
			a := t.arg("a")
			b := t.arg("b")
			dst := t.arg("dst")
			echo := t.arg("echo")
			t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
				v := formula(t.load(indexed(a, offset, 1)), t.load(indexed(b, offset, 1)))
				t.VMOVUPS(v, indexed(dst, offset, 1))
				t.VMOVUPS(v, indexed(echo, offset, 1))
			})
		})
	}
	// These follow Go's min and max: NaN wins, and -0 is less than +0.
	least := func(a, b op) vector { return t.apply(t.VORPS, t.min(a, b), t.min(b, a)) }
	negated := func(x op) vector { return t.xor(t.bits(1<<(8*t.size-1)), x) }
	combiner("floats", "Sum", t.add)
	combiner("floats", "Prod", t.mul)
	combiner("floats", "Min", least)
	combiner("floats", "Max", func(a, b op) vector { return negated(least(negated(a), negated(b))) })

	integer := func(kind, name string, single, double func(...op)) {
		if t.size == 8 && !t.avx512() && name != "Sum" {
			return // AVX2 has no such instruction
		}
		combiner(kind, name, func(a, b op) vector { return t.apply(pick(t, single, double), a, b) })
	}
	for _, kind := range []string{"signed", "unsigned"} {
		integer(kind, "Sum", t.VPADDD, t.VPADDQ)
		integer(kind, "Prod", t.VPMULLD, t.VPMULLQ)
	}
	integer("signed", "Min", t.VPMINSD, t.VPMINSQ)
	integer("signed", "Max", t.VPMAXSD, t.VPMAXSQ)
	integer("unsigned", "Min", t.VPMINUD, t.VPMINUQ)
	integer("unsigned", "Max", t.VPMAXUD, t.VPMAXUQ)
}
