package main

import "github.com/mmcloughlin/avo/operand"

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

// tileRows is the height of the tallest tile of this width that leaves registers for its factors.
func (t *target) tileRows(width int) int {
	height, registers := 6, t.bytes/2
	for height*width+min(height, width)+1 > registers {
		height--
	}
	return height
}

// eachTile emits body for the argument rows: in tiles of the given height, and one smaller tile for the rest.
func (t *target) eachTile(most int, body func(height int)) {
	rows := t.arg("rows")
	full := t.label("full")
	rest := t.label("rest")
	done := t.label("done")
	t.here(full)
	t.SUBQ(imm(most), rows)
	t.JLT(rest)
	body(most)
	t.JMP(full)
	t.here(rest)
	for height := 1; height < most; height++ {
		t.when(rows, operand.I32(int32(height-most)), func() {
			body(height)
			t.JMP(done)
		})
	}
	t.here(done)
}

// A band is some rows of a matrix, which one register addresses for every three.
type band struct {
	bases  []scalar
	stride scalar
}

func (t *target) band(first, stride scalar, rows int) band {
	b := band{[]scalar{t.copyOf(first)}, stride}
	if rows > 3 {
		lower := t.GP64()
		t.LEAQ(indexed(first, stride, 2), lower)
		t.ADDQ(stride, lower)
		b.bases = append(b.bases, lower)
	}
	return b
}

func (b band) row(i int) mem {
	if i%3 == 0 {
		return at(b.bases[i/3], 0)
	}
	return indexed(b.bases[i/3], b.stride, i%3)
}

func (t *target) slide(b band, bytes op) {
	for _, base := range b.bases {
		t.ADDQ(bytes, base)
	}
}

// addOuterProduct is sums[i][j] += down(i) across(j). It holds the shorter side in registers.
func (t *target) addOuterProduct(sums tile, down, across func(int) vector) {
	short := across
	long := down
	sum := func(i, j int) vector { return sums[j][i] }
	shorter, longer := len(sums[0]), len(sums)
	if shorter > longer {
		short, long = down, across
		sum = func(i, j int) vector { return sums[i][j] }
		shorter, longer = longer, shorter
	}
	var held []vector
	for i := range shorter {
		held = append(held, short(i))
	}
	for j := range longer {
		factor := long(j)
		for i, other := range held {
			t.addProduct(sum(i, j), factor, other)
		}
	}
}
