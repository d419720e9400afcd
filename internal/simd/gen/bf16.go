package main

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
)

// bf16Target returns the kernels for AVX-512 BF16. Their products are those of float32, but each element of a factor
// is a pair of bf16 numbers that are neighbours in depth.
func bf16Target() *target {
	t := newTarget("avx512", 64, 4)
	t.name = "avx512bf16"
	t.paired = true
	t.products()
	t.masks()
	t.transpose()
	t.kernel("round", "rowsArgs", t.round)
	t.kernel("pair", "rowsArgs", func() { t.pair(false) })
	t.kernel("roundAndPair", "rowsArgs", func() { t.pair(true) })
	return t
}

// addPairProducts is sum += a.low*b.low + a.high*b.high.
func (t *target) addPairProducts(sum vector, a, b op) {
	if operand.IsMem(b) {
		b = t.load(b)
	}
	t.Instruction(&ir.Instruction{
		Opcode: "VDPBF16PS", Operands: []op{b, a, sum}, Inputs: []op{b, a, sum}, Outputs: []op{sum},
	})
}

// rounded returns a vector whose lower half is a vector of float32 in bf16.
func (t *target) rounded(place mem) vector {
	x, v := t.load(place), t.vec()
	t.Instruction(&ir.Instruction{Opcode: "VCVTNEPS2BF16", Operands: []op{x, v}, Inputs: []op{x}, Outputs: []op{v}})
	return v
}

// round writes the rows of x to y in bf16. The argument bytes is that of a row of y.
func (t *target) round() {
	src, dst, end := t.arg("x"), t.arg("y"), t.arg("bytes")
	t.repeat(t.arg("rows"), func() {
		t.sweep(end, t.bytes/2, func(offset scalar) {
			t.VMOVUPS(t.rounded(indexed(src, offset, 2)).AsY(), indexed(dst, offset, 1))
		})
		t.ADDQ(t.field("xRow"), src)
		t.ADDQ(t.field("yRow"), dst)
	})
}

// pair interleaves each two rows of x, which are bf16 unless it rounds them, into a row of y. An odd last row is paired
// with zeros. The argument bytes is that of a row in bf16, and masks points at the order for VPERMT2W.
func (t *target) pair(rounds bool) {
	upper, dst, end := t.arg("x"), t.arg("y"), t.arg("bytes")
	order := t.load(at(t.arg("masks"), 0))
	halfVector := func(row, offset scalar) vector {
		if rounds {
			return t.rounded(indexed(row, offset, 2))
		}
		v := t.vec()
		t.VMOVUPS(indexed(row, offset, 1), v.AsY())
		return v
	}
	t.eachTile(2, func(height int) {
		lower := t.copyOf(upper)
		t.ADDQ(t.field("xRow"), lower)
		t.sweep(end, t.bytes/2, func(offset scalar) {
			pairs := halfVector(upper, offset)
			if height == 2 {
				t.VPERMT2W(halfVector(lower, offset), order, pairs)
			} else {
				t.VPERMT2W(t.zero(), order, pairs)
			}
			t.VMOVUPS(pairs, indexed(dst, offset, 2))
		})
		t.ADDQ(t.field("xRow"), lower)
		t.MOVQ(lower, upper)
		t.ADDQ(t.field("yRow"), dst)
	})
}

// bf16Opcodes are of the instructions that Go's assembler lacks. Both are EVEX.512.F3.0F38.W0.
var bf16Opcodes = map[string]int{"VDPBF16PS": 0x52, "VCVTNEPS2BF16": 0x72}

// bf16Instruction matches one of those, with two or three registers.
var bf16Instruction = regexp.MustCompile(`(V\w*BF16\w*) +(Z(\d+), (?:Z(\d+), )?Z(\d+))`)

// encodeBF16 replaces those instructions by their bytes.
func encodeBF16(text []byte) []byte {
	return bf16Instruction.ReplaceAllFunc(text, func(line []byte) []byte {
		words := bf16Instruction.FindStringSubmatch(string(line))
		rm, _ := strconv.Atoi(words[3])
		vvvv, _ := strconv.Atoi(words[4]) // an absent one is encoded as register 0
		dst, _ := strconv.Atoi(words[5])
		not := func(register, bit int) int { return ^register >> bit & 1 }

		const evex, map0F38, prefixF3, length512, registers = 0x62, 2, 2, 2 << 5, 3 << 6
		p0 := not(dst, 3)<<7 | not(rm, 4)<<6 | not(rm, 3)<<5 | not(dst, 4)<<4 | map0F38
		p1 := (^vvvv&15)<<3 | 1<<2 | prefixF3
		p2 := length512 | not(vvvv, 4)<<3
		modRM := registers | (dst&7)<<3 | rm&7
		return fmt.Appendf(nil, "LONG $0x%02x%02x%02x%02x; WORD $0x%02x%02x // %s %s",
			p2, p1, p0, evex, modRM, bf16Opcodes[words[1]], words[1], words[2])
	})
}
