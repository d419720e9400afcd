package main

import "github.com/mmcloughlin/avo/operand"

// transpose emits the kernel that turns a strip of up to one vector's worth of
// rows into columns, square by square. Missing rows count as zero.
func (t *target) transpose() {
	t.kernel("transpose", "rowsArgs", func() {
		src, dst, rows := t.arg("x"), t.arg("y"), t.arg("rows")
		srcRow, dstRow := t.arg("xRow"), t.arg("yRow")
		t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
			square := make([]vector, t.lanes)
			for i := range square {
				square[i] = t.zero()
			}
			place, loaded := t.GP64(), t.label("loaded")
			t.LEAQ(indexed(src, offset, 1), place)
			for i, row := range square {
				t.VMOVUPS(at(place, 0), row)
				t.CMPQ(rows, imm(i+1))
				t.JEQ(loaded)
				t.ADDQ(srcRow, place)
			}
			t.here(loaded)
			for _, row := range t.transposeQuarters(t.transposeInQuarters(square)) {
				t.VMOVUPS(row, at(dst, 0))
				t.ADDQ(dstRow, dst)
			}
		})
	})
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
