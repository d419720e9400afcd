package main

// gathers emits a kernel for each type in which a table can be stored.
func (t *target) gathers() {
	t.gather("Uint8", 1, func(src mem) vector {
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
	t.gather("Float32", 4, func(src mem) vector {
		v := t.vec()
		pick(t, t.VMOVUPS, t.VCVTPS2PD)(src, v)
		return v
	})
	t.gather("Float64", 8, func(src mem) vector { return t.load(src) })
}

func (t *target) halfVector() vector {
	if t.avx512() {
		return t.YMM()
	}
	return t.XMM()
}

// gather is dst[i] = (table[index[i]] - centre) * scale, computed in the wider
// of the two types. The last vector of a row overlaps the one before it, or is masked if the row is shorter than one.
func (t *target) gather(name string, stored int, load func(src mem) vector) {
	working := max(stored, t.size)
	lanes := t.bytes / working
	t.kernel("gather["+name+"]", "gatherArgs", func() {
		index := t.arg("index")
		dst := t.arg("dst")
		centre := t.arg("centre")
		scale := t.arg("scale")
		last := t.arg("columns")
		left := t.arg("rows")
		none := t.zeroScalar()
		mask := t.load(at(t.arg("mask"), 0))
		t.SUBQ(imm(lanes), last)
		t.CMOVQLT(none, last)
		rowAt := func(position mem) scalar {
			row := t.copyOf(position)
			t.IMULQ(t.field("tableRow"), row)
			t.ADDQ(t.field("table"), row)
			return row
		}
		t.repeat(left, func() {
			lead := t.arg("lead")
			t.CMPQ(left, lead)
			t.CMOVQLE(none, lead)
			src, later := rowAt(at(index, 0)), rowAt(indexed(index, lead, 8))
			convert := func(j scalar) {
				t.PREFETCHT0(indexed(later, j, stored))
				v, out := load(indexed(src, j, stored)), indexed(dst, j, t.size)
				if working == t.size {
					t.VMOVUPS(t.and(mask, t.mul(t.sub(v, indexed(centre, j, working)), indexed(scale, j, working))),
						out)
					return
				}
				v = t.apply(t.VMULPD, t.apply(t.VSUBPD, v, indexed(centre, j, working)), indexed(scale, j, working))
				v = t.and(mask, v)
				narrow := t.halfVector()
				if t.avx512() {
					t.VCVTPD2PS(v, narrow)
				} else {
					t.VCVTPD2PSY(v, narrow)
				}
				t.VMOVUPS(narrow, out)
			}
			short := t.label("short")
			t.TESTQ(last, last)
			t.JZ(short)
			t.sweep(last, lanes, convert)
			t.here(short)
			convert(last)
			t.ADDQ(imm(8), index)
			t.ADDQ(t.field("dstRow"), dst)
		})
	})
}
