package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

// lists emits the kernels that sum listed rows of a table, with and without a factor for each.
func (t *target) lists() {
	perLine := 64 / t.bytes
	for vectors := perLine; vectors <= mostVectors; vectors += perLine {
		kernel := func(name string, body func()) { t.kernel(fmt.Sprintf("%s[%d]", name, vectors), "listArgs", body) }
		kernel("listed", func() { t.sumListed(vectors, false, false) })
		kernel("weighted", func() { t.sumListed(vectors, true, false) })
		kernel("listedWhole", func() { t.sumListed(vectors, false, true) })
		kernel("weightedWhole", func() { t.sumListed(vectors, true, true) })
		kernel("listedShort", func() { t.sumShorts(vectors) })
	}
}

// An entryLoop emits visit for each entry k of the current list, with the address of its row.
type entryLoop func(visit func(k, row scalar))

// eachList emits body for each list. A kernel reads so many bytes of a row, and prefetches as many of a later one.
func (t *target) eachList(rowBytes int, body func(eachEntry entryLoop)) {
	starts := t.arg("starts")
	index := t.arg("index")
	table, unit := t.arg("table"), t.arg("unit")
	ahead := t.arg("ahead")
	eachEntry := func(visit func(k, row scalar)) {
		k := t.GP64()
		end := t.GP64()
		done := t.label("done")
		t.MOVLQZX(at(starts, 0), k)
		t.MOVLQZX(at(starts, 4), end)
		t.CMPQ(k, end)
		t.JGE(done)
		next, fetched := t.loopHead("next"), t.label("fetched")
		rowIn := func(index scalar) scalar {
			row := t.GP64()
			t.MOVLQZX(indexed(index, k, 4), row)
			t.IMULQ(unit, row)
			t.ADDQ(table, row)
			return row
		}
		t.TESTQ(ahead, ahead)
		t.JZ(fetched)
		for later, offset := rowIn(ahead), 0; offset < rowBytes; offset += 64 {
			t.PREFETCHT1(at(later, offset))
		}
		t.here(fetched)
		visit(k, rowIn(index))
		t.INCQ(k)
		t.CMPQ(k, end)
		t.JLT(next)
		t.here(done)
	}
	t.repeat(t.arg("rows"), func() {
		body(eachEntry)
		t.ADDQ(t.field("startsStep"), starts)
	})
}

// sumListed reads a table of int16 if it is whole, and then scales the sums.
func (t *target) sumListed(vectors int, weighted, whole bool) {
	c := t.cursors()
	values := t.arg("values")
	stored := t.size // the bytes of a weight
	if whole {
		stored = 2
	}
	one, scale := t.constant(1), t.realArg("scale")
	t.eachList(vectors*t.lanes*stored, func(eachEntry entryLoop) {
		sums := t.startTile(c, 1, vectors)
		eachEntry(func(k, row scalar) {
			factor := one
			if weighted {
				factor = t.broadcast(indexed(values, k, t.size))
			}
			for j, sum := range sums[0] {
				switch {
				case whole: // a product with 1 leaves the adders free to convert
					t.addProduct(sum, factor, t.loadWhole(at(row, 2*j*t.lanes)))
				case weighted:
					t.addProduct(sum, factor, at(row, j*t.bytes))
				default:
					t.addTo(sum, at(row, j*t.bytes))
				}
			}
		})
		for j := 0; j < vectors && whole; j++ {
			pick(t, t.VMULPS, t.VMULPD)(scale, sums[0][j], sums[0][j])
		}
		t.finishTile(c, sums)
	})
}

// sumShorts adds rows of int16 as they are, and converts only their sums.
func (t *target) sumShorts(vectors int) {
	c := t.cursors()
	scale := t.realArg("scale")
	rowBytes := 2 * vectors * t.lanes
	t.eachList(rowBytes, func(eachEntry entryLoop) {
		var shorts []vector
		for offset := 0; offset < rowBytes; offset += 32 {
			short := t.YMM()
			if rowBytes-offset < 32 {
				short = t.XMM()
			}
			t.VXORPS(short, short, short)
			shorts = append(shorts, short)
		}
		eachEntry(func(_, row scalar) {
			for j, short := range shorts {
				t.VPADDW(at(row, 32*j), short, short)
			}
		})
		for j, short := range shorts {
			t.VMOVUPS(short, t.field("Shorts").Offset(32*j))
		}
		sums := t.startTile(c, 1, vectors)
		for j, sum := range sums[0] {
			t.addTo(sum, t.loadWhole(t.field("Shorts").Offset(2*j*t.lanes)))
			pick(t, t.VMULPS, t.VMULPD)(scale, sum, sum)
		}
		t.finishTile(c, sums)
	})
}

// loadWhole converts a vector's worth of int16.
func (t *target) loadWhole(src mem) vector {
	ints, v := pick(t, t.vec, t.halfVector)(), t.vec()
	t.VPMOVSXWD(src, ints)
	pick(t, t.VCVTDQ2PS, t.VCVTDQ2PD)(ints, v)
	return v
}

// storeWhole rounds x to int16.
func (t *target) storeWhole(x vector, dst mem) {
	ints := pick(t, t.vec, t.halfVector)()
	switch {
	case t.size == 4:
		t.VCVTPS2DQ(x, ints)
	case t.avx512():
		t.VCVTPD2DQ(x, ints)
	default:
		t.VCVTPD2DQY(x, ints)
	}
	switch upper := t.XMM(); t.lanes {
	case 16:
		t.VPMOVDW(ints, dst)
	case 8:
		t.VEXTRACTI128(operand.U8(1), ints, upper)
		t.VPACKSSDW(upper, ints.AsX(), upper)
		t.VMOVUPS(upper, dst)
	default:
		t.VPACKSSDW(ints, ints, upper)
		t.VMOVQ(upper, dst)
	}
}

// maps emits the kernels that make each element of dst from those of a and b.
func (t *target) maps() {
	each := func(formula func(a, b, c mem) vector) {
		a := t.arg("a")
		b := t.arg("b")
		c := t.arg("c")
		dst := t.arg("dst")
		t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
			t.VMOVUPS(formula(indexed(a, offset, 1), indexed(b, offset, 1), indexed(c, offset, 1)),
				indexed(dst, offset, 1))
		})
	}
	t.kernel("quantise", "mapArgs", func() {
		scale, clamp := t.realArg("scale"), t.clamper()
		inverse := t.div(t.constant(1), scale)
		each(func(a, b, _ mem) vector {
			x := t.mul(clamp(t.add(t.load(a), b)), scale)
			nearest := operand.U8(0)
			if t.avx512() {
				pick(t, t.VRNDSCALEPS, t.VRNDSCALEPD)(nearest, x, x)
			} else {
				pick(t, t.VROUNDPS, t.VROUNDPD)(nearest, x, x)
			}
			return t.mul(x, inverse)
		})
	})
	t.kernel("quantiseWhole", "mapArgs", func() {
		a := t.arg("a")
		b := t.arg("b")
		ahead := t.arg("c")
		dst := t.arg("dst")
		scale, clamp := t.realArg("scale"), t.clamper()
		t.sweep(t.field("bytes"), t.bytes, func(offset scalar) {
			t.PREFETCHT1(indexed(ahead, offset, 1))
			t.storeWhole(t.mul(clamp(t.add(t.load(indexed(a, offset, 1)), indexed(b, offset, 1))), scale), at(dst, 0))
			t.ADDQ(imm(2*t.lanes), dst)
		})
	})
	t.kernel("prefetch", "mapArgs", func() {
		arrays := []scalar{t.arg("a"), t.arg("b"), t.arg("c")}
		t.sweep(t.field("bytes"), 64, func(offset scalar) {
			for _, array := range arrays {
				t.PREFETCHT0(indexed(array, offset, 1))
			}
		})
	})
	t.kernel("gate", "mapArgs", func() {
		scale := t.realArg("scale")
		low := t.zero()
		high := t.realArg("limit")
		each(func(a, b, c mem) vector {
			gate := t.load(c)
			return t.keep(t.keep(t.mul(t.mul(scale, a), b), t.compare(lessThan, low, gate)),
				t.compare(lessThan, gate, high))
		})
	})
}

// clamper returns the function that keeps x within plus and minus the argument limit. NaN stays NaN.
func (t *target) clamper() func(x vector) vector {
	high := t.realArg("limit")
	low := t.sub(t.zero(), high)
	return func(x vector) vector { return t.min(high, t.max(low, x)) }
}
