package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
)

const (
	denseRows     = 6 // of a dense tile
	sparseVectors = 8 // across a sparse row: enough sums to hide the latency of two FMA units
)

// denseVectors is the width of the largest dense tile that fits the registers.
func (t *target) denseVectors() int { return t.bytes / 16 }

// products emits a kernel for each width in vectors that whole cache lines can have.
func (t *target) products() {
	perLine := 64 / t.bytes
	for vectors := perLine; vectors <= t.denseVectors(); vectors += perLine {
		t.kernel(fmt.Sprintf("dense[%d]", vectors), "productArgs", func() { t.dense(vectors) })
	}
	for vectors := perLine; vectors <= sparseVectors; vectors += perLine {
		t.kernel(fmt.Sprintf("sparse[%d]", vectors), "productArgs", func() { t.sparse(vectors) })
	}
}

// A tile is a block of C in registers, by row and vector.
type tile [][]vector

// cursors point at the next row of each matrix that is walked row by row.
type cursors struct{ start, gate, c scalar }

func (t *target) cursors() cursors { return cursors{t.arg("start"), t.arg("gate"), t.arg("c")} }

// walk visits each vector of the tile with its place in a matrix, and moves the cursor past the tile.
func (t *target) walk(sums tile, cursor scalar, stride string, visit func(sum vector, place mem)) {
	for _, row := range sums {
		for j, sum := range row {
			visit(sum, at(cursor, j*t.bytes))
		}
		t.ADDQ(t.field(stride), cursor)
	}
}

func (t *target) startTile(c cursors, rows, vectors int) tile {
	sums := make(tile, rows)
	for i := range sums {
		for range vectors {
			sums[i] = append(sums[i], t.vec())
		}
	}
	t.walk(sums, c.start, "startRow", func(sum vector, place mem) { t.VMOVUPS(place, sum) })
	return sums
}

// symbol is a constant of package simd.
type symbol struct {
	operand.U8
	name string
}

func (s symbol) Asm() string { return "$const_" + s.name }

// finishTile applies the epilogue and stores the tile.
func (t *target) finishTile(c cursors, sums tile) {
	epilogue := func(name string, body func()) {
		skip := t.label("skip")
		t.emitRaw("CMPQ", t.field("finish"), symbol{name: name})
		t.JNE(skip)
		body()
		t.here(skip)
	}
	epilogue("Clamp", func() {
		low, high := t.zero(), t.broadcast(t.field("high"))
		for _, row := range sums {
			for _, sum := range row {
				pick(t, t.VMAXPS, t.VMAXPD)(sum, low, sum)
				pick(t, t.VMINPS, t.VMINPD)(sum, high, sum)
			}
		}
	})
	epilogue("Unclamped", func() {
		low, high := t.zero(), t.broadcast(t.field("high"))
		t.walk(sums, c.gate, "gateRow", func(sum vector, place mem) {
			gate := t.load(place)
			t.keep(sum, t.compare(lessThan, low, gate))
			t.keep(sum, t.compare(lessThan, gate, high))
		})
	})
	epilogue("Times", func() {
		t.walk(sums, c.gate, "gateRow", func(sum vector, place mem) { pick(t, t.VMULPS, t.VMULPD)(place, sum, sum) })
	})
	t.walk(sums, c.c, "cRow", func(sum vector, place mem) { t.VMOVUPS(sum, place) })
}

// dense multiplies in tiles of denseRows rows, and one smaller tile for the rest.
func (t *target) dense(vectors int) {
	c, a, rows := t.cursors(), t.arg("a"), t.arg("rows")
	aRow, aStep, bRow := t.arg("aRow"), t.arg("aStep"), t.arg("bRow")
	oneTile := func(height int) {
		sums := t.startTile(c, height, vectors)
		upper, lower, b := t.copyOf(a), t.GP64(), t.arg("b")
		t.LEAQ(indexed(a, aRow, 2), lower)
		t.ADDQ(aRow, lower)
		t.LEAQ(indexed(lower, aRow, 2), a)
		t.ADDQ(aRow, a)
		t.repeat(t.arg("depth"), func() {
			var across []vector
			for j := range vectors {
				across = append(across, t.load(at(b, j*t.bytes)))
			}
			for i, row := range sums {
				base := []scalar{upper, lower}[i/3]
				place := at(base, 0)
				if i%3 > 0 {
					place = indexed(base, aRow, i%3)
				}
				factor := t.broadcast(place)
				for j, sum := range row {
					t.addProduct(sum, factor, across[j])
				}
			}
			t.ADDQ(bRow, b)
			t.ADDQ(aStep, upper)
			if height > 3 {
				t.ADDQ(aStep, lower)
			}
		})
		t.finishTile(c, sums)
	}

	full, rest := t.label("full"), t.label("rest")
	t.here(full)
	t.CMPQ(rows, imm(denseRows))
	t.JLT(rest)
	t.prefetchAhead(denseRows, vectors)
	oneTile(denseRows)
	t.SUBQ(imm(denseRows), rows)
	t.JMP(full)
	t.here(rest)
	for height := 1; height < denseRows; height++ {
		t.when(rows, imm(height), func() { oneTile(height) })
	}
}

// sparse multiplies row by row, visiting only the elements of A whose mask bit is set.
func (t *target) sparse(vectors int) {
	c, a, b, masks := t.cursors(), t.arg("a"), t.arg("b"), t.arg("masks")
	aStep, bRow := t.arg("aStep"), t.arg("bRow")
	t.repeat(t.arg("rows"), func() {
		t.prefetchAhead(1, vectors)
		sums := t.startTile(c, 1, vectors)
		mask, done := t.copyOf(at(masks, 0)), t.label("done")
		t.TESTQ(mask, mask)
		t.JZ(done)
		next := t.loopHead("next")
		k := t.GP64()
		t.TZCNTQ(mask, k)
		row := t.copyOf(k)
		t.IMULQ(aStep, k)
		t.IMULQ(bRow, row)
		t.ADDQ(b, row)
		factor := t.broadcast(indexed(a, k, 1))
		for j, sum := range sums[0] {
			t.addProduct(sum, factor, at(row, j*t.bytes))
		}
		t.BLSRQ(mask, mask)
		t.JNZ(next)
		t.here(done)
		t.finishTile(c, sums)
		t.ADDQ(t.field("aRow"), a)
		t.ADDQ(imm(8), masks)
	})
}

// prefetchAhead fetches, from each stream, as many bytes as a tile of this size has.
func (t *target) prefetchAhead(rows, vectors int) {
	done, left := t.label("fetched"), t.arg("streams")
	t.TESTQ(left, left)
	t.JZ(done)
	next := t.label("stream")
	t.here(next)
	slot := t.field("ahead").Offset(-8).Idx(left, 8)
	address := t.copyOf(slot)
	size := rows * vectors * t.bytes
	for offset := 0; offset < size; offset += 64 {
		t.PREFETCHT1(at(address, offset))
	}
	t.ADDQ(imm(size), slot)
	t.DECQ(left)
	t.JNZ(next)
	t.here(done)
}
