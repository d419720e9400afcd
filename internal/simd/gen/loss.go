package main

import "math"

func (t *target) losses() {
	t.kernel("softmax", "rowsArgs", t.softmax)
	t.kernel("residual", "rowsArgs", t.residual)
}

// softmax writes each row's probabilities to y, and its largest logit and sum
// of exponentials to stats. Padding in x is -Inf, and becomes zero.
func (t *target) softmax() {
	stats := t.arg("stats")
	t.eachRow(func(x, y scalar) {
		floor := t.constant(math.Inf(-1))
		largest := t.load(floor)
		t.acrossRow(func(offset scalar) { t.VMOVUPS(t.max(largest, indexed(x, offset, 1)), largest) })
		largest = t.fold(largest, t.max)

		sum := t.zero()
		t.acrossRow(func(offset scalar) {
			logit := t.load(indexed(x, offset, 1))
			e := t.keep(t.exp(t.sub(logit, largest)), t.compare(notEqualUnordered, logit, floor))
			t.VMOVUPS(e, indexed(y, offset, 1))
			t.addTo(sum, e)
		})
		sum = t.fold(sum, t.add)

		inverse := t.div(t.constant(1), sum)
		t.acrossRow(func(offset scalar) { t.VMOVUPS(t.mul(inverse, indexed(y, offset, 1)), indexed(y, offset, 1)) })
		t.storeFirst(largest, at(stats, 0))
		t.storeFirst(sum, at(stats, 8))
		t.ADDQ(imm(16), stats)
	})
}

// residual is y = scale*(x-y), and writes the sum of (x-y)² to stats.
func (t *target) residual() {
	scale, squares := t.realArg("scale"), t.zero()
	t.eachRow(func(x, y scalar) {
		t.acrossRow(func(offset scalar) {
			difference := t.sub(t.load(indexed(x, offset, 1)), indexed(y, offset, 1))
			t.addProduct(squares, difference, difference)
			t.VMOVUPS(t.mul(difference, scale), indexed(y, offset, 1))
		})
	})
	t.storeFirst(t.fold(squares, t.add), at(t.arg("stats"), 0))
}
