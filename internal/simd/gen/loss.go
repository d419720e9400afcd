package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

func (t *target) losses() {
	t.kernel("softmax", "rowsArgs", t.softmax)
	t.elementwise("Squared", func(x vector, y op) (loss, slope vector) {
		miss := t.sub(x, y)
		return t.mul(miss, miss), t.add(miss, miss)
	})
	t.elementwise("SigmoidSquared", func(x vector, y op) (loss, slope vector) {
		p, slope := t.sigmoid(x)
		miss := t.sub(p, y)
		return t.mul(miss, miss), t.mul(t.add(miss, miss), slope)
	})
	t.elementwise("Logistic", t.logistic)
	t.elementwise("Huber", t.huber)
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

// elementwise emits the kernel that turns targets y into scale times the loss's slope at x, and writes the
// sum of the losses to stats. Elements from the byte used on are padding, which one of the masks zeroes.
func (t *target) elementwise(name string, formula func(x vector, y op) (loss, slope vector)) {
	t.kernel("loss["+name+"]", "rowsArgs", func() {
		scale := t.realArg("scale")
		sum := t.zero()
		masks := t.arg("masks")
		full := t.copyOf(operand.I32(-64))
		t.eachRow(func(x, y scalar) {
			t.sweep(t.field("bytes"), 64, func(line scalar) {
				past := t.copyOf(line)
				t.SUBQ(t.field("used"), past)
				t.CMPQ(past, full)
				t.CMOVQLT(full, past)
				t.acrossLine(func(offset int) {
					place := func(row scalar) mem { return indexed(row, line, 1).Offset(offset) }
					loss, slope := formula(t.load(place(x)), place(y))
					mask := t.load(indexed(masks, past, 1).Offset(offset))
					t.addTo(sum, t.and(loss, mask))
					t.VMOVUPS(t.and(t.mul(slope, scale), mask), place(y))
				})
			})
		})
		t.storeFirst(t.fold(sum, t.add), at(t.arg("stats"), 0))
	})
}

// logistic is max(x, 0) - x y + log(1+e), where e = exp(-|x|) and log(1+e) = 2 atanh(e/(2+e)).
func (t *target) logistic(x vector, y op) (loss, slope vector) {
	e := t.exp(t.apply(t.VORPS, x, t.constant(math.Copysign(0, -1))))
	onePlus, twoPlus := t.add(e, t.constant(1)), t.add(e, t.constant(2))
	common := t.div(e, t.mul(onePlus, twoPlus))
	s, unlikely := t.mul(common, onePlus), t.mul(common, twoPlus)
	var series []float64
	for k := range pick(t, 7, 16) {
		series = append(series, 2/float64(2*k+1))
	}
	// The sigmoid is unlikely for a negative x, and otherwise 1 minus that.
	miss := t.sub(t.keep(t.constant(1), t.compare(lessThan, t.zero(), x)), y)
	flip := t.keep(t.constant(math.Copysign(0, -1)), t.compare(lessThan, t.zero(), x))
	slope = t.add(miss, t.xor(unlikely, flip))
	return t.addProduct(t.mul(x, miss), s, t.polynomial(t.mul(s, s), series)), slope
}
