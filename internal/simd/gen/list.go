package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

// lists emits the kernels that sum listed rows of a table, with and without a factor for each.
func (t *target) lists() {
	perLine := 64 / t.bytes
	for vectors := perLine; vectors <= sparseVectors; vectors += perLine {
		t.kernel(fmt.Sprintf("listed[%d]", vectors), "listArgs", func() { t.sumListed(vectors, false) })
		t.kernel(fmt.Sprintf("weighted[%d]", vectors), "listArgs", func() { t.sumListed(vectors, true) })
	}
}

func (t *target) sumListed(vectors int, weighted bool) {
	c, starts, index, values := t.cursors(), t.arg("starts"), t.arg("index"), t.arg("values")
	table, unit := t.arg("table"), t.arg("unit")
	t.repeat(t.arg("rows"), func() {
		sums, k, end, done := t.startTile(c, 1, vectors), t.GP64(), t.GP64(), t.label("done")
		t.MOVLQZX(at(starts, 0), k)
		t.MOVLQZX(at(starts, 4), end)
		t.CMPQ(k, end)
		t.JGE(done)
		next, row := t.loopHead("next"), t.GP64()
		t.MOVLQZX(indexed(index, k, 4), row)
		t.IMULQ(unit, row)
		t.ADDQ(table, row)
		add := func(sum vector, place mem) { t.addTo(sum, place) }
		if weighted {
			factor := t.broadcast(indexed(values, k, t.size))
			add = func(sum vector, place mem) { t.addProduct(sum, factor, place) }
		}
		for j, sum := range sums[0] {
			add(sum, at(row, j*t.bytes))
		}
		t.INCQ(k)
		t.CMPQ(k, end)
		t.JLT(next)
		t.here(done)
		t.finishTile(c, sums)
		t.ADDQ(t.field("startsStep"), starts)
	})
}

// maps emits the kernels that make each element of dst from those of a and b.
func (t *target) maps() {
	each := func(formula func(a, b, c mem) vector) {
		a, b, c, dst := t.arg("a"), t.arg("b"), t.arg("c"), t.arg("dst")
		t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
			t.VMOVUPS(formula(indexed(a, offset, 1), indexed(b, offset, 1), indexed(c, offset, 1)), indexed(dst, offset, 1))
		})
	}
	t.kernel("quantise", "mapArgs", func() {
		scale, inverse, clamp := t.realArg("scale"), t.realArg("inverse"), t.clamper()
		each(func(a, b, ahead mem) vector {
			t.PREFETCHT1(ahead)
			x := t.mul(clamp(t.add(t.load(a), b)), scale)
			if nearest := operand.U8(0); t.avx512() {
				pick(t, t.VRNDSCALEPS, t.VRNDSCALEPD)(nearest, x, x)
			} else {
				pick(t, t.VROUNDPS, t.VROUNDPD)(nearest, x, x)
			}
			return t.mul(x, inverse)
		})
	})
	t.kernel("gate", "mapArgs", func() {
		scale, low, high := t.realArg("scale"), t.zero(), t.realArg("limit")
		each(func(a, b, c mem) vector {
			gate := t.load(c)
			return t.keep(t.keep(t.mul(t.mul(scale, a), b), t.compare(lessThan, low, gate)), t.compare(lessThan, gate, high))
		})
	})
}

// clamper returns the function that keeps x within plus and minus the argument limit. NaN stays NaN.
func (t *target) clamper() func(x vector) vector {
	high := t.realArg("limit")
	low := t.sub(t.zero(), high)
	return func(x vector) vector { return t.min(high, t.max(low, x)) }
}
