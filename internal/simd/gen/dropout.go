package main

import "github.com/mmcloughlin/avo/operand"

func (t *target) dropouts() {
	t.kernel("drop", "dropArgs", t.drop)
	t.kernel("scale", "rowsArgs", func() {
		factor := t.realArg("scale")
		t.eachRow(func(x, _ scalar) {
			t.acrossRow(func(offset scalar) {
				t.VMOVUPS(t.mul(factor, indexed(x, offset, 1)), indexed(x, offset, 1))
			})
		})
	})
}

// drop multiplies x by the scale where the scrambled counter is above the threshold, and by zero elsewhere.
// Counters and masks are in 32-bit lanes for either size of element.
func (t *target) drop() {
	scale := t.realArg("scale")
	vectorStep := t.broadcast32(t.field("vectorStep"))
	threshold := t.broadcast32(t.field("threshold"))
	multiplier1 := t.broadcast32(t.field("multiplier1"))
	multiplier2 := t.broadcast32(t.field("multiplier2"))
	first := t.apply(t.VPADDD, t.broadcast32(t.field("first")), at(t.arg("laneSteps"), 0))
	x, keys := t.arg("x"), t.arg("keys")
	t.repeat(t.arg("rows"), func() {
		counter := t.apply(t.VPADDD, first, t.broadcast32(at(keys, 0)))
		t.acrossRow(func(offset scalar) {
			hash := t.scrambleRound(t.scrambleRound(counter, 16, multiplier1), 15, multiplier2)
			factors := t.whereAbove(hash, threshold, scale)
			t.VMOVUPS(t.mul(factors, indexed(x, offset, 1)), indexed(x, offset, 1))
			t.VPADDD(vectorStep, counter, counter)
		})
		t.ADDQ(t.field("xRow"), x)
		t.ADDQ(imm(4), keys)
	})
}

func (t *target) broadcast32(src mem) vector {
	v := t.vec()
	t.VBROADCASTSS(src, v)
	return v
}

// scrambleRound is (x ^ x>>shift) * multiplier, in 32-bit lanes.
func (t *target) scrambleRound(x vector, shift int, multiplier vector) vector {
	shifted := t.vec()
	t.VPSRLD(operand.U8(shift), x, shifted)
	return t.apply(t.VPMULLD, t.xor(x, shifted), multiplier)
}

// whereAbove has the 32-bit lanes of value where a is above b, as signed integers, and zeros elsewhere.
func (t *target) whereAbove(a, b, value vector) vector {
	if !t.avx512() {
		return t.and(value, t.apply(t.VPCMPGTD, a, b))
	}
	mask, kept := t.K(), t.vec()
	t.VPCMPGTD(b, a, mask)
	t.VMOVAPS_Z(value, mask, kept)
	return kept
}
