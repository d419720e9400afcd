package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

// dots emits the kernels for C += A Bᵀ, whose vectors run along the depth. Each takes groups
// of rows of B: as many as make 128 bits of C, or fewer.
func (t *target) dots() {
	for group := 1; group <= 16/t.size; group++ {
		t.kernel(fmt.Sprintf("dots[%d]", group), "productArgs", func() { t.dotsOf(group) })
	}
}

func (t *target) dotsOf(group int) {
	aRow, bRow := t.arg("aRow"), t.arg("bRow")
	a, c := t.arg("a"), t.arg("c")
	t.eachTile(t.tileRows(group), func(height int) {
		b, column := t.arg("b"), t.zeroScalar()
		next := t.loopHead("group")
		sums := make(tile, height)
		for i := range height * group {
			sums[i/group] = append(sums[i/group], t.zero())
		}
		left, right := t.band(a, aRow, height), t.band(b, bRow, group)
		t.repeat(t.arg("depth"), func() {
			t.addOuterProduct(sums, func(i int) vector { return t.load(left.row(i)) }, func(j int) vector {
				return t.load(right.row(j))
			})
			t.slide(left, imm(t.bytes))
			t.slide(right, imm(t.bytes))
		})
		out := t.copyOf(c)
		for _, row := range sums {
			total := t.totals(row)
			pick(t, t.VADDPS, t.VADDPD)(indexed(out, column, t.size), total, total)
			t.VMOVUPS(total, indexed(out, column, t.size))
			t.ADDQ(t.field("cRow"), out)
		}
		for range group {
			t.ADDQ(bRow, b)
		}
		t.ADDQ(imm(group), column)
		t.CMPQ(column, t.field("cols"))
		t.JLT(next)
		t.MOVQ(out, c)
		t.IMUL3Q(imm(height), aRow, out)
		t.ADDQ(out, a)
	})
}

// totals returns 128 bits that hold the sum of each vector's lanes, and then zeros.
func (t *target) totals(vectors []vector) op {
	merge := func(low, high func(...op)) {
		var merged []vector
		for i := 0; i < len(vectors); i += 2 {
			var other vector
			if i+1 < len(vectors) {
				other = vectors[i+1]
			} else {
				other = t.zero()
			}
			merged = append(merged, t.add(t.apply(low, vectors[i], other), t.apply(high, vectors[i], other)))
		}
		vectors = merged
	}
	if t.size == 4 {
		merge(t.VUNPCKLPS, t.VUNPCKHPS)
	}
	merge(t.VUNPCKLPD, t.VUNPCKHPD)
	sum := vectors[0]
	upper := t.vec()
	add := pick(t, t.VADDPS, t.VADDPD)
	if t.avx512() {
		t.VEXTRACTF64X4(operand.U8(1), sum, upper.AsY())
		add(upper.AsY(), sum.AsY(), sum.AsY())
		t.VEXTRACTF32X4(operand.U8(1), sum.AsY(), upper.AsX())
	} else {
		t.VEXTRACTF128(operand.U8(1), sum, upper.AsX())
	}
	add(upper.AsX(), sum.AsX(), sum.AsX())
	return sum.AsX()
}
