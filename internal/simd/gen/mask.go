package main

import "github.com/mmcloughlin/avo/operand"

// masks emits the kernels that record, one bit each, which elements are not zero.
func (t *target) masks() {
	t.kernel("rowMasks", "productArgs", t.rowMasks)
	t.kernel("columnMasks", "productArgs", t.columnMasks)
}

// nonzero compares a vector with one of zeros. A pair is compared as an integer, since it may look like a denormal.
func (t *target) nonzero(zero vector, place mem) op {
	if !t.paired {
		return t.compare(notEqualUnordered, zero, place)
	}
	mask := t.K()
	t.VPCMPD(notEqualUnordered, place, zero, mask)
	return mask
}

// rowMasks is for an A whose rows are contiguous. It reads each from its last vector to its first.
func (t *target) rowMasks() {
	a := t.arg("a")
	masks := t.arg("masks")
	zero := t.zero()
	last, valid := t.arg("depth"), t.copyOf(operand.I32(-1))
	t.DECQ(last)
	unused := t.copyOf(imm(63))
	t.SUBQ(last, unused)
	t.SHRXQ(unused, valid, valid)
	t.ANDQ(operand.I8(-t.lanes), last)
	t.repeat(t.arg("rows"), func() {
		mask := t.zeroScalar()
		k := t.copyOf(last)
		next := t.label("next")
		t.here(next)
		nonzero, bits := t.nonzero(zero, indexed(a, k, t.size)), t.GP64()
		if t.avx512() {
			t.KMOVW(nonzero, bits.As32())
		} else {
			pick(t, t.VMOVMSKPS, t.VMOVMSKPD)(nonzero, bits.As32())
		}
		t.SHLQ(operand.U8(t.lanes), mask)
		t.ORQ(bits, mask)
		t.SUBQ(imm(t.lanes), k)
		t.JGE(next)
		t.ANDQ(valid, mask)
		t.MOVQ(mask, at(masks, 0))
		t.ADDQ(t.field("aRow"), a)
		t.ADDQ(imm(8), masks)
	})
}

// columnMasks is for a transposed A: a vector of masks grows by one bit for each step in depth.
func (t *target) columnMasks() {
	a := t.arg("a")
	masks := t.arg("masks")
	aStep := t.arg("aStep")
	zero := t.zero()
	t.sweep(t.field("rows"), t.lanes, func(i scalar) {
		place, left := t.GP64(), t.arg("depth")
		t.LEAQ(indexed(a, i, t.size), place)
		// laneOfBits takes as many steps as a lane has bits, or all that are left.
		laneOfBits := func() vector {
			bits := t.zero()
			bit := t.bits(1)
			steps := t.copyOf(imm(8 * t.size))
			next, done := t.label("next"), t.label("done")
			t.CMPQ(left, steps)
			t.CMOVQLT(left, steps)
			t.SUBQ(steps, left)
			t.TESTQ(steps, steps)
			t.JZ(done)
			t.here(next)
			nonzero := t.nonzero(zero, at(place, 0))
			if t.avx512() {
				pick(t, t.VORPS, t.VORPD)(bit, bits, nonzero, bits)
			} else {
				t.VORPS(t.and(bit, nonzero), bits, bits)
			}
			pick(t, t.VPADDD, t.VPADDQ)(bit, bit, bit)
			t.ADDQ(aStep, place)
			t.DECQ(steps)
			t.JNZ(next)
			t.here(done)
			return bits
		}
		out := indexed(masks, i, 8)
		if t.size == 8 {
			t.VMOVUPS(laneOfBits(), out)
			return
		}
		low, high := laneOfBits(), laneOfBits()
		for half := range 2 {
			upper := t.vec()
			t.VPSLLQ(operand.U8(32), t.widenHalf(high, half), upper)
			t.VMOVUPS(t.apply(t.VORPS, upper, t.widenHalf(low, half)), out.Offset(half*t.bytes))
		}
	})
}

// widenHalf extends one half of x from 32-bit to 64-bit lanes.
func (t *target) widenHalf(x vector, half int) vector {
	part, wide := t.XMM(), t.vec()
	if t.avx512() {
		part = t.YMM()
		t.VEXTRACTI64X4(operand.U8(half), x, part)
	} else {
		t.VEXTRACTI128(operand.U8(half), x, part)
	}
	t.VPMOVZXDQ(part, wide)
	return wide
}
