package main

import "fmt"

// mostVectors is the width of the widest kernel: enough sums to hide the latency of two FMA units.
const mostVectors = 8

// products emits the kernels for each width in vectors that whole cache lines can have.
func (t *target) products() {
	perLine := 64 / t.bytes
	for vectors := perLine; vectors <= mostVectors; vectors += perLine {
		t.kernel(fmt.Sprintf("dense[%d]", vectors), "productArgs", func() { t.dense(vectors) })
		t.kernel(fmt.Sprintf("sparse[%d]", vectors), "productArgs", func() { t.sparse(vectors) })
	}
}

// dense multiplies tile by tile.
func (t *target) dense(vectors int) {
	c := t.cursors()
	a := t.arg("a")
	aRow := t.arg("aRow")
	aStep := t.arg("aStep")
	bRow := t.arg("bRow")
	t.eachTile(t.tileRows(vectors), func(height int) {
		sums := t.startTile(c, height, vectors)
		factors := t.band(a, aRow, height)
		b := t.arg("b")
		step := func() {
			t.addOuterProduct(sums,
				func(i int) vector { return t.broadcast(factors.row(i)) },
				func(j int) vector { return t.load(at(b, j*t.bytes)) })
			t.ADDQ(bRow, b)
			t.slide(factors, aStep)
		}
		summed, plain := t.label("summed"), t.label("plain")
		t.CMPQ(t.field("depth"), imm(0))
		t.JEQ(summed)
		if height == t.tileRows(vectors) {
			t.CMPQ(t.field("streams"), imm(0))
			t.JEQ(plain)
			t.fromNextStream(func(ahead scalar) {
				t.repeat(t.arg("depth"), func() {
					step()
					for range vectors*t.bytes/256 + 1 {
						t.prefetchStep(ahead)
					}
				})
			})
			t.JMP(summed)
			t.here(plain)
		}
		t.repeat(t.arg("depth"), step)
		t.here(summed)
		t.finishTile(c, sums)
		t.IMUL3Q(imm(height), aRow, b)
		t.ADDQ(b, a)
	})
}

// fromNextStream emits body with the cursor of the stream whose turn it is.
func (t *target) fromNextStream(body func(ahead scalar)) {
	slot := func(turn scalar) mem { return t.field("ahead").Idx(turn, 8) }
	ahead := t.arg("turn")
	t.MOVQ(slot(ahead), ahead)
	body(ahead)
	turn := t.arg("turn")
	t.MOVQ(ahead, slot(turn))
	t.INCQ(turn)
	t.when(turn, t.field("streams"), func() { t.XORQ(turn, turn) })
	t.MOVQ(turn, t.field("turn"))
}

// prefetchStep is spread among other work, since a burst of prefetches stalls the core or is dropped.
func (t *target) prefetchStep(ahead scalar) {
	t.PREFETCHT1(at(ahead, 0))
	t.ADDQ(t.field("aheadStep"), ahead)
}

// sparse visits only the elements of A whose mask bit is set.
// It takes narrow rows in pairs, whose sums hide each other's latency.
func (t *target) sparse(vectors int) {
	c := t.cursors()
	a := t.arg("a")
	b := t.arg("b")
	masks := t.arg("masks")
	aStep, bRow := t.arg("aStep"), t.arg("bRow")
	most := 1
	if vectors <= 4 || t.paired { // VDPBF16PS takes six cycles, so even the widest row has too few sums
		most = 2
	}
	t.eachTile(most, func(height int) {
		fetched := t.label("fetched")
		t.CMPQ(t.field("streams"), imm(0))
		t.JEQ(fetched)
		t.fromNextStream(func(ahead scalar) {
			for range 3 * height * vectors * t.bytes / 64 {
				t.prefetchStep(ahead)
			}
		})
		t.here(fetched)
		sums := t.startTile(c, height, vectors)
		var rows, left []scalar
		for i := range height {
			rows, left = append(rows, a), append(left, t.copyOf(at(masks, 8*i)))
			if i > 0 {
				rows[i] = t.copyOf(a)
				t.ADDQ(t.field("aRow"), rows[i])
			}
		}
		// take adds the product for the next element of a row.
		take := func(i int) {
			k := t.GP64()
			t.TZCNTQ(left[i], k)
			row := t.copyOf(k)
			t.IMULQ(aStep, k)
			t.IMULQ(bRow, row)
			t.ADDQ(b, row)
			factor := t.broadcast(indexed(rows[i], k, 1))
			for j, sum := range sums[i] {
				t.addProduct(sum, factor, at(row, j*t.bytes))
			}
			t.BLSRQ(left[i], left[i])
		}
		// takeWhileAllHaveOne needs no count, for which a pair of rows leaves no register.
		takeWhileAllHaveOne := func(which ...int) {
			done := t.label("done")
			for _, i := range which {
				t.TESTQ(left[i], left[i])
				t.JZ(done)
			}
			next := t.loopHead("next")
			for _, i := range which {
				take(i)
			}
			if len(which) == 2 {
				t.JZ(done)
				t.TESTQ(left[0], left[0])
			}
			t.JNZ(next)
			t.here(done)
		}
		if height == 2 {
			takeWhileAllHaveOne(0, 1)
			takeWhileAllHaveOne(1)
		}
		count := t.GP64()
		t.POPCNTQ(left[0], count)
		t.unrolled(count, unrolling, func() { take(0) })
		t.finishTile(c, sums)
		for range height {
			t.ADDQ(t.field("aRow"), a)
		}
		t.ADDQ(imm(8*height), masks)
	})
}

// unrolling is for the loop over a mask. On Zen 3, a count and four elements a turn take about 7% less time than a
// test of the mask after each, and eight gain no more.
const unrolling = 4
