package main

import "github.com/mmcloughlin/avo/operand"

// The sizes of simd.decimalShape, and the place of its divisors.
const (
	shapesPerLengthLog = 4
	shapeBytesLog      = 5
	divisorsOffset     = 16
)

// decimals emits the kernel of simd.DecimalScanner, for targets of float64. A field is one vector of 16 bytes.
// Only the search for its end must finish before the next field starts, and no branch depends on its digits.
func (t *target) decimals() {
	if t.size != 8 {
		return
	}
	t.kernel("decimals", "decimalsArgs", func() {
		separator := t.broadcastByte("separator")
		newline := t.broadcastByte("newline")
		mark := t.broadcastByte("mark")
		zeroDigit := t.bits(0x3030303030303030).AsX()
		nine := t.bits(0x0909090909090909).AsX()
		wholeNumber := t.digitSummer()
		text := t.arg("text")
		offset := t.arg("at")
		dst := t.arg("dst")
		count := t.zeroScalar()
		done := t.label("done")

		head := t.loopHead("field")
		t.CMPQ(offset, t.field("last"))
		t.JGT(done)
		content := t.XMM()
		t.VMOVDQU(indexed(text, offset, 1), content)
		isNewline := t.apply128(t.VPCMPEQB, content, newline)
		ends := t.byteMask(t.apply128(t.VORPS, isNewline, t.apply128(t.VPCMPEQB, content, separator)))
		t.TESTQ(ends, ends)
		t.JZ(done)
		length := t.lowestBit(ends)

		// These masks have a bit for each byte of the field.
		inField := t.GP64()
		t.LEAQ(at(ends, -1), inField)
		t.XORQ(ends, inField)
		t.SHRQ(operand.U8(1), inField)
		values := t.apply128(t.VPSUBB, content, zeroDigit)
		isDigit := t.apply128(t.VPCMPEQB, values, t.apply128(t.VPMINUB, values, nine))
		digits := t.byteMask(isDigit)
		t.ANDQ(inField, digits)
		t.JZ(done)
		marks := t.byteMask(t.apply128(t.VPCMPEQB, content, mark))
		t.ANDQ(inField, marks)
		laterMarks := t.GP64()
		t.LEAQ(at(marks, -1), laterMarks)
		t.ANDQ(marks, laterMarks)
		t.JNZ(done)
		minus := t.zeroScalar()
		t.CMPB(indexed(text, offset, 1), operand.U8('-'))
		t.SETEQ(minus.As8())
		t.ORQ(marks, digits)
		t.ORQ(minus, digits)
		t.CMPQ(digits, inField)
		t.JNE(done)

		t.ORQ(ends, marks)
		shape := t.copyOf(length)
		t.SHLQ(operand.U8(shapesPerLengthLog), shape)
		t.ADDQ(t.lowestBit(marks), shape)
		t.SHLQ(operand.U8(shapeBytesLog), shape)
		t.ADDQ(t.field("shapes"), shape)
		x := wholeNumber(t.apply128(t.VPSHUFB, t.apply128(t.VANDPS, values, isDigit), at(shape, 0)))
		t.VDIVSD(indexed(shape, minus, 8).Offset(divisorsOffset), x, x)
		t.VMOVSD(x, indexed(dst, count, 8))

		t.INCQ(count)
		t.LEAQ(indexed(offset, length, 1).Offset(1), offset)
		t.BTQ(length, t.byteMask(isNewline))
		t.JCS(done)
		t.CMPQ(count, t.field("room"))
		t.JLT(head)
		t.here(done)
		t.MOVQ(count, t.field("count"))
		t.MOVQ(offset, t.field("at"))
	})
}

// digitSummer returns the emitter of the number that 16 digits make, as a float64 in lane 0.
// Neighbours are joined into numbers of 2, 4, 8 and then 16 digits.
func (t *target) digitSummer() func(digits op) vector {
	tens := t.bits(0x010a_010a_010a_010a).AsX()
	hundreds := t.bits(0x0001_0064_0001_0064).AsX()
	tenThousands := t.bits(0x0001_2710_0001_2710).AsX()
	hundredMillion := t.constant(1e8).AsX()
	return func(digits op) vector {
		fours := t.apply128(t.VPMADDWD, t.apply128(t.VPMADDUBSW, digits, tens), hundreds)
		eights := t.apply128(t.VPMADDWD, t.apply128(t.VPACKUSDW, fours, fours), tenThousands)
		halves := t.XMM()
		t.VCVTDQ2PD(eights, halves)
		sum := t.apply128(t.VUNPCKHPD, halves, halves)
		t.VFMADD231SD(hundredMillion, halves, sum)
		return sum
	}
}

// apply128 is apply for vectors of 16 bytes.
func (t *target) apply128(instruction func(...op), a, b op) vector {
	v := t.XMM()
	instruction(b, a, v)
	return v
}

func (t *target) broadcastByte(field string) vector {
	v := t.XMM()
	t.VPBROADCASTB(t.field(field), v)
	return v
}

// byteMask returns the top bit of each byte of a vector.
func (t *target) byteMask(v vector) scalar {
	mask := t.GP64()
	t.VPMOVMSKB(v, mask.As32())
	return mask
}

// lowestBit returns the place of the lowest bit of a mask that has one.
func (t *target) lowestBit(mask scalar) scalar {
	place := t.GP64()
	t.TZCNTQ(mask, place)
	return place
}
