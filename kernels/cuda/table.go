package cuda

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A packer lays arrays out one after another on a tray. Without a tray, it only counts their room.
type packer struct {
	tray  *tray
	bytes int
}

// pack gives an array its place, which depends only on the room that it and earlier ones have.
func pack[E any](p *packer, values []E, room int) (at address) {
	if p.tray != nil {
		at = p.tray.device + address(p.bytes)
		if n := copy(simd.As[E](p.tray.host[p.bytes:]), values); n > 0 {
			p.tray.used = p.bytes + len(simd.As[byte](values))
		}
	}
	p.bytes += simd.Padded[E](room) * len(bytesOf(new(E)))
	return at
}

// packSelection points the kernels at the rows' variants and bags.
func packSelection[T simd.Float](p *plan, to *packer, s *kernels.Selection[T], valued bool) {
	if p.Bounds = pack(to, s.Bounds, kernels.MaxVariants+1); p.table.Rows == 0 {
		return
	}
	packLists := func(l *kernels.Lists[T], n, entries int, valued bool) (at lists) {
		if at.Starts, at.Index = pack(to, l.Starts, n+1), pack(to, l.Index, entries); valued {
			at.Values = pack(to, l.Values, entries)
		}
		return at
	}
	bags, touched, t := p.room*int(p.Sparse.BagsInARow), p.net.MostTouched(p.entries), &p.Sparse
	t.Bags = packLists(&s.Bags, bags, p.entries, valued)
	if p.Lowest == 0 {
		counts := [2]int32{touchedCount: int32(len(s.Touched)), ownCount: int32(s.ByRow.Len())}
		t.Counts, t.Touched = pack(to, counts[:], len(counts)), pack(to, s.Touched, touched)
		t.ByRow, t.ByShared = packLists(&s.ByRow, touched, bags+p.entries, valued), packLists(&s.ByShared, int(t.SharedRows), touched, false)
	}
}

// TableGradient implements [kernels.Device].
func (d *Device[T]) TableGradient() simd.Rows[T] {
	rows := simd.Rows[T]{Hi: d.table.Rows, Width: d.table.Stride}
	if d.Lowest == 0 {
		d.startDownload()
		d.await(d.arrived[0])
		rows.Index, rows.Values = d.selection.Touched, d.staged[:len(d.selection.Touched)*rows.Width]
	}
	return rows
}

// UpdateTable implements [kernels.Device], for ranges that cover the table. With Clip, it takes effect with the Update that must follow.
func (d *Device[T]) UpdateTable(s *simd.Step, gradients []simd.Rows[T]) {
	if gradients[0].Lo != 0 || gradients[len(gradients)-1].Hi != d.table.Rows {
		panic("cuda: UpdateTable takes the whole table")
	} else if d.Lowest > 0 {
		return
	}
	d.launchQueued(false)
	d.settle()
	index, values := d.summed[:1], d.staged[:0]
	for _, g := range gradients {
		index, values = append(index, g.Index...), append(values, g.Values...)
	}
	index[touchedCount] = int32(len(index) - 1)
	if send(d.summedAt, simd.As[byte](index), d.compute); len(values) > 0 {
		send(d.argument.Gradient, simd.As[byte](values), d.compute)
	}
	if d.Sparse.Counts, d.Sparse.Touched = d.summedAt, d.summedAt+4; d.Clip == 0 {
		d.sendStep(s)
		d.updateTable()
	}
}
