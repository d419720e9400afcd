package main

import "github.com/mmcloughlin/avo/operand"

// gathers emits the kernels for each type in which a table can be stored.
func (t *target) gathers() {
	t.gathersOf("Uint8", 1, func(src mem) vector {
		ints, v := t.vec(), t.vec()
		if t.size == 4 {
			t.VPMOVZXBD(src, ints)
			t.VCVTDQ2PS(ints, v)
			return v
		}
		ints = t.halfVector()
		t.VPMOVZXBD(src, ints)
		t.VCVTDQ2PD(ints, v)
		return v
	})
	t.gathersOf("Float32", 4, func(src mem) vector {
		v := t.vec()
		pick(t, t.VMOVUPS, t.VCVTPS2PD)(src, v)
		return v
	})
	t.gathersOf("Float64", 8, func(src mem) vector { return t.load(src) })
}

func (t *target) halfVector() vector {
	if t.avx512() {
		return t.YMM()
	}
	return t.XMM()
}

func (t *target) gathersOf(name string, stored int, load func(src mem) vector) {
	g := &gatherer{target: t, stored: stored, working: max(stored, t.size), read: load}
	t.kernel("gather["+name+"]", "gatherArgs", g.gather)
	t.kernel("widen["+name+"]", "gatherArgs", g.widen)
	if t.size == 8 {
		t.kernel("moments["+name+"]", "momentsArgs", g.moments)
	}
}

// A gatherer emits the kernels for one stored type. They compute in the wider of that type and the target's.
type gatherer struct {
	*target
	stored, working int // sizes of an element
	read            func(src mem) vector
}

// compute emits whichever instruction is for the working type.
func (g *gatherer) compute(single, double func(...op), a, b op) vector {
	if g.working == 4 {
		return g.apply(single, a, b)
	}
	return g.apply(double, a, b)
}

// scaled returns (v - centre) * scale.
func (g *gatherer) scaled(v vector, centre, scale mem) vector {
	return g.compute(g.VMULPS, g.VMULPD, g.compute(g.VSUBPS, g.VSUBPD, v, centre), scale)
}

// write stores a vector of the working type in the target's.
func (g *gatherer) write(v vector, out mem) {
	if g.working == g.size {
		g.VMOVUPS(v, out)
		return
	}
	narrow := g.halfVector()
	if g.avx512() {
		g.VCVTPD2PS(v, narrow)
	} else {
		g.VCVTPD2PSY(v, narrow)
	}
	g.VMOVUPS(narrow, out)
}

// eachRow emits body for each listed row. It gets that row, a later one to prefetch, and the row to write.
func (g *gatherer) eachRow(body func(src, later, dst scalar)) {
	index := g.arg("index")
	dst := g.arg("dst")
	left := g.arg("rows")
	rowAt := func(position mem) scalar {
		row := g.copyOf(position)
		g.IMULQ(g.field("tableRow"), row)
		g.ADDQ(g.field("table"), row)
		return row
	}
	g.repeat(left, func() {
		lead, none := g.arg("lead"), g.zeroScalar()
		g.CMPQ(left, lead)
		g.CMOVQLE(none, lead)
		body(rowAt(at(index, 0)), rowAt(indexed(index, lead, 8)), dst)
		g.ADDQ(imm(8), index)
		g.ADDQ(g.field("dstRow"), dst)
	})
}

// gather is dst[i] = (table[index[i]] - centre) * scale.
// The last vector of a row overlaps the one before it, or is masked if the row is shorter than one.
func (g *gatherer) gather() {
	lanes := g.bytes / g.working
	centre := g.arg("centre")
	scale := g.arg("scale")
	last := g.arg("columns")
	none := g.zeroScalar()
	mask := g.load(at(g.arg("mask"), 0))
	g.SUBQ(imm(lanes), last)
	g.CMOVQLT(none, last)
	g.eachRow(func(src, later, dst scalar) {
		convert := func(j scalar) {
			g.PREFETCHT0(indexed(later, j, g.stored))
			v := g.read(indexed(src, j, g.stored))
			v = g.scaled(v, indexed(centre, j, g.working), indexed(scale, j, g.working))
			g.write(g.and(mask, v), indexed(dst, j, g.size))
		}
		short := g.label("short")
		g.TESTQ(last, last)
		g.JZ(short)
		g.sweep(last, lanes, convert)
		g.here(short)
		convert(last)
	})
}

// widen is dst[i][j] = clamp((table[index[i]][source[j]] - centre[j]) * scale[j], low[j], high[j]), in whole vectors.
// A vector's sources all lie in the vector that starts at its first, so one load and one permutation fetch them.
func (g *gatherer) widen() {
	centre := g.arg("centre")
	scale := g.arg("scale")
	low := g.arg("low")
	high := g.arg("high")
	words := g.arg("words")
	g.eachRow(func(src, later, dst scalar) {
		g.sweep(g.field("columns"), g.bytes/g.working, func(j scalar) {
			of := func(array scalar) mem { return indexed(array, j, g.working) }
			first := g.GP64()
			g.MOVLQSX(of(words), first)
			if g.working == 8 {
				g.SHRQ(operand.U8(1), first)
			}
			g.PREFETCHT0(indexed(later, first, g.stored))
			start := g.vec()
			g.VPBROADCASTD(of(words), start)
			places := g.apply(g.VPSUBD, g.load(of(words)), start)
			v := g.apply(g.VPERMPS, places, g.read(indexed(src, first, g.stored)))
			v = g.scaled(v, of(centre), of(scale))
			v = g.compute(g.VMAXPS, g.VMAXPD, g.load(of(low)), v)
			v = g.compute(g.VMINPS, g.VMINPD, g.load(of(high)), v)
			g.write(v, indexed(dst, j, g.size))
		})
	})
}
