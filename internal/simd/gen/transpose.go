package main

import "github.com/mmcloughlin/avo/operand"

// transpose emits the kernel that turns rows into columns, square by square, and pads them with zeros to whole lines.
func (t *target) transpose() {
	t.kernel("transpose", "rowsArgs", func() {
		src := t.arg("x")
		rows := t.arg("rows")
		srcRow := t.arg("xRow")
		dstRow := t.arg("yRow")
		end := t.GP64()
		t.IMUL3Q(imm(t.size), rows, end)
		t.ADDQ(imm(63), end)
		t.ANDQ(operand.I8(-64), end)
		t.sweep(end, t.bytes, func(column scalar) {
			dst := t.arg("y")
			t.ADDQ(column, dst)
			t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
				place := t.GP64()
				t.LEAQ(indexed(src, offset, 1), place)
				for _, row := range t.transposeQuarters(t.transposeInQuarters(t.loadSquare(place, srcRow, rows))) {
					t.VMOVUPS(row, at(dst, 0))
					t.ADDQ(dstRow, dst)
				}
			})
			strip := t.GP64()
			t.IMUL3Q(imm(t.lanes), srcRow, strip)
			t.ADDQ(strip, src)
			t.SUBQ(imm(t.lanes), rows)
		})
	})
}

// loadSquare loads a vector from each of up to this many rows. Missing rows count as zero.
func (t *target) loadSquare(place, stride, rows scalar) (square []vector) {
	short, loaded := t.label("short"), t.label("loaded")
	t.CMPQ(rows, imm(t.lanes))
	t.JLT(short)
	for range t.lanes {
		square = append(square, t.load(at(place, 0)))
		t.ADDQ(stride, place)
	}
	t.JMP(loaded)
	t.here(short)
	for _, row := range square {
		t.VXORPS(row, row, row)
	}
	for i, row := range square[:t.lanes-1] {
		t.CMPQ(rows, imm(i))
		t.JLE(loaded)
		t.VMOVUPS(at(place, 0), row)
		t.ADDQ(stride, place)
	}
	t.here(loaded)
	return square
}

// transposeInQuarters transposes each 128-bit square: 4x4 float32 or 2x2 float64.
func (t *target) transposeInQuarters(rows []vector) (out []vector) {
	pairs := func(a, b vector) []vector {
		return []vector{t.apply(t.VUNPCKLPD, a, b), t.apply(t.VUNPCKHPD, a, b)}
	}
	for r := rows; len(r) > 0; r = r[16/t.size:] {
		if t.size == 8 {
			out = append(out, pairs(r[0], r[1])...)
			continue
		}
		out = append(out, pairs(t.apply(t.VUNPCKLPS, r[0], r[1]), t.apply(t.VUNPCKLPS, r[2], r[3]))...)
		out = append(out, pairs(t.apply(t.VUNPCKHPS, r[0], r[1]), t.apply(t.VUNPCKHPS, r[2], r[3]))...)
	}
	return out
}

// transposeQuarters moves each 128-bit square to its mirror position.
func (t *target) transposeQuarters(rows []vector) []vector {
	evenOdd := func(a, b vector) (even, odd vector) {
		even, odd = t.vec(), t.vec()
		if t.avx512() {
			t.VSHUFF32X4(operand.U8(0x88), b, a, even)
			t.VSHUFF32X4(operand.U8(0xdd), b, a, odd)
		} else {
			t.VPERM2F128(operand.U8(0x20), b, a, even)
			t.VPERM2F128(operand.U8(0x31), b, a, odd)
		}
		return even, odd
	}
	n := 16 / t.size
	out := make([]vector, len(rows))
	for j := range n {
		even, odd := evenOdd(rows[j], rows[n+j])
		if !t.avx512() {
			out[j], out[n+j] = even, odd
			continue
		}
		lowerEven, lowerOdd := evenOdd(rows[2*n+j], rows[3*n+j])
		out[j], out[2*n+j] = evenOdd(even, lowerEven)
		out[n+j], out[3*n+j] = evenOdd(odd, lowerOdd)
	}
	return out
}
