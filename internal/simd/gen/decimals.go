package main

import "github.com/mmcloughlin/avo/operand"

// The sizes of simd.decimalShape, and the place of its divisors.
const (
	shapesPerLengthLog = 4
	shapeBytesLog      = 5
	divisorsOffset     = 16
)

// A fieldReader emits the kernel of simd.DecimalScanner. A short field is one vector of 16 bytes, and a long one of 32.
// Only the search for a field's end must finish before the next one starts, and no branch depends on its digits.
type fieldReader struct {
	*target
	width int // of the vectors at hand, in bytes

	separator, newline, mark, zeroDigit, nine vector
	tens, hundreds, tenThousands              vector
	text, offset                              scalar
	done                                      operand.LabelRef
}

// A field is what a vector shows of the text at the offset.
type field struct {
	content, isNewline op
	ends               scalar // a bit for each byte that ends a field
	length             scalar
}

// decimals emits the kernel, for targets of float64.
func (t *target) decimals() {
	if t.size != 8 {
		return
	}
	t.kernel("decimals", "decimalsArgs", func() {
		r := &fieldReader{
			target:       t,
			separator:    t.broadcastByte("separator"),
			newline:      t.broadcastByte("newline"),
			mark:         t.broadcastByte("mark"),
			zeroDigit:    t.bits(0x3030303030303030),
			nine:         t.bits(0x0909090909090909),
			tens:         t.bits(0x010a_010a_010a_010a),
			hundreds:     t.bits(0x0001_0064_0001_0064),
			tenThousands: t.bits(0x0001_2710_0001_2710),
			text:         t.arg("text"),
			offset:       t.arg("at"),
			done:         t.label("done"),
		}
		r.readAll()
	})
}

func (r *fieldReader) readAll() {
	hundredMillion := r.constant(1e8).AsX()
	dst, count := r.arg("dst"), r.zeroScalar()
	long := r.label("long")
	head := r.loopHead("field")
	finish := func(f field, x vector) {
		r.VMOVSD(x, indexed(dst, count, 8))
		r.INCQ(count)
		r.LEAQ(indexed(r.offset, f.length, 1).Offset(1), r.offset)
		r.BTQ(f.length, r.byteMask(f.isNewline))
		r.JCS(r.done)
		r.CMPQ(count, r.field("room"))
		r.JLT(head)
		r.JMP(r.done)
	}
	f := r.find(16, long)
	finish(f, r.short(f, hundredMillion))
	r.here(long)
	f = r.find(32, r.done)
	finish(f, r.long(f))
	r.here(r.done)
	r.MOVQ(count, r.field("count"))
	r.MOVQ(r.offset, r.field("at"))
}

// find loads so many bytes at the offset, and jumps if no field ends in them.
func (r *fieldReader) find(width int, otherwise operand.LabelRef) (f field) {
	r.width = width
	end := r.GP64()
	r.LEAQ(at(r.offset, width), end)
	r.CMPQ(end, r.field("length"))
	r.JGT(r.done)
	f.content = r.loadBytes(indexed(r.text, r.offset, 1))
	f.isNewline = r.do(r.VPCMPEQB, f.content, r.newline)
	f.ends = r.byteMask(r.do(r.VORPS, f.isNewline, r.do(r.VPCMPEQB, f.content, r.separator)))
	r.TESTQ(f.ends, f.ends)
	r.JZ(otherwise)
	f.length = r.lowestBit(f.ends)
	return f
}

// check stops unless the field is a decimal. It returns a short one's digits, with zeros for other bytes;
// a bit for any mark; and 1 for a minus sign.
func (r *fieldReader) check(f field) (values op, marks, minus scalar) {
	// These masks have a bit for each byte of the field.
	inField := r.GP64()
	r.LEAQ(at(f.ends, -1), inField)
	r.XORQ(f.ends, inField)
	r.SHRQ(operand.U8(1), inField)
	values = r.do(r.VPSUBB, f.content, r.zeroDigit)
	isDigit := r.do(r.VPCMPEQB, values, r.do(r.VPMINUB, values, r.nine))
	digits := r.byteMask(isDigit)
	r.ANDQ(inField, digits)
	r.JZ(r.done)
	marks = r.byteMask(r.do(r.VPCMPEQB, f.content, r.mark))
	r.ANDQ(inField, marks)
	laterMarks := r.GP64()
	r.LEAQ(at(marks, -1), laterMarks)
	r.ANDQ(marks, laterMarks)
	r.JNZ(r.done)
	minus = r.zeroScalar()
	r.CMPB(indexed(r.text, r.offset, 1), operand.U8('-'))
	r.SETEQ(minus.As8())
	r.ORQ(marks, digits)
	r.ORQ(minus, digits)
	r.CMPQ(digits, inField)
	r.JNE(r.done)
	if r.width == 16 {
		values = r.do(r.VANDPS, values, isDigit)
	}
	return values, marks, minus
}

// short shuffles the digits to the right of the vector, as the field's shape says.
func (r *fieldReader) short(f field, hundredMillion op) vector {
	values, marks, minus := r.check(f)
	r.ORQ(f.ends, marks)
	shape := r.copyOf(f.length)
	r.SHLQ(operand.U8(shapesPerLengthLog), shape)
	r.ADDQ(r.lowestBit(marks), shape)
	r.SHLQ(operand.U8(shapeBytesLog), shape)
	r.ADDQ(r.field("shapes"), shape)
	halves, x := r.XMM(), r.XMM()
	r.VCVTDQ2PD(r.eights(r.do(r.VPSHUFB, values, at(shape, 0))), halves)
	r.VUNPCKHPD(halves, halves, x)
	r.VFMADD231SD(hundredMillion, halves, x)
	r.VDIVSD(indexed(shape, minus, 8).Offset(divisorsOffset), x, x)
	return x
}

// long loads the bytes before the field's end twice, one apart, and takes the digits before the mark from the earlier.
func (r *fieldReader) long(f field) vector {
	const mostDigits, mostHighest = 20, 921 // the number of the highest 4 keeps the whole one below 2⁶³
	_, marks, minus := r.check(f)
	r.TESTQ(marks, marks)
	r.JZ(r.done)
	end, digits, decimals := r.GP64(), r.GP64(), r.GP64()
	r.LEAQ(indexed(r.offset, f.length, 1), end)
	r.CMPQ(end, imm(r.width))
	r.JLE(r.done)
	r.ADDQ(r.text, end)
	r.LEAQ(at(f.length, -1), digits)
	r.MOVQ(digits, decimals)
	r.SUBQ(r.lowestBit(marks), decimals)
	r.SUBQ(minus, digits)
	r.CMPQ(digits, imm(mostDigits))
	r.JGT(r.done)
	tails, joined := r.arg("tails"), r.YMM()
	r.VPBLENDVB(r.loadBytes(indexed(tails, decimals, 1)), at(end, -r.width), r.loadBytes(at(end, -r.width-1)), joined)
	eights := r.eights(r.do(r.VANDPS, r.do(r.VPSUBB, joined, r.zeroDigit), indexed(tails, digits, 1)))

	lower, whole, rest := r.XMM(), r.GP64(), r.GP64()
	r.VEXTRACTI128(operand.U8(1), eights, lower)
	r.VPEXTRD(operand.U8(1), eights.AsX(), whole.As32())
	r.CMPQ(whole, imm(mostHighest))
	r.JGT(r.done)
	for lane := range 2 {
		r.VPEXTRD(operand.U8(lane), lower, rest.As32())
		r.IMUL3Q(imm(1e8), whole, whole)
		r.ADDQ(rest, whole)
	}
	r.CMPQ(whole, r.field("largest"))
	r.JGT(r.done)
	x := r.XMM()
	r.VCVTSI2SDQ(whole, lower, x)
	r.LEAQ(indexed(minus, decimals, 2), decimals)
	r.VDIVSD(indexed(r.arg("divisors"), decimals, 8), x, x)
	return x
}

// eights joins neighbouring digits into numbers of 2, 4 and then 8. Each 16 bytes start with their two.
func (r *fieldReader) eights(digits op) vector {
	fours := r.do(r.VPMADDWD, r.do(r.VPMADDUBSW, digits, r.tens), r.hundreds)
	return r.do(r.VPMADDWD, r.do(r.VPACKUSDW, fours, fours), r.tenThousands)
}

func (r *fieldReader) newVector() vector {
	if r.width == 16 {
		return r.XMM()
	}
	return r.YMM()
}

func (r *fieldReader) loadBytes(src mem) vector {
	v := r.newVector()
	r.VMOVDQU(src, v)
	return v
}

// do is apply for vectors of the width at hand. It takes the low bytes of a wider register.
func (r *fieldReader) do(instruction func(...op), a, b op) vector {
	if wider, isRegister := b.(vector); isRegister {
		b = wider.AsY()
		if r.width == 16 {
			b = wider.AsX()
		}
	}
	v := r.newVector()
	instruction(b, a, v)
	return v
}

func (t *target) broadcastByte(field string) vector {
	v := t.YMM()
	t.VPBROADCASTB(t.field(field), v)
	return v
}

// byteMask returns the top bit of each byte of a vector.
func (t *target) byteMask(v op) scalar {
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
