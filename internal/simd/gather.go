package simd

import (
	"bytes"
	"slices"
)

// Gather copies the listed rows of a table, scaled, into dst. It may zero dst's padding.
func (u *Unit[T]) Gather(dst Matrix[T], table *Table, scaling *Scaling, index []int) {
	if sizeOf[T]() == 4 && table.Element != Float64 {
		gatherIn(u, dst, table, &scaling.single, index)
	} else {
		gatherIn(u, dst, table, &scaling.double, index)
	}
}

// gatherIn gathers with arithmetic in W, the wider of T and the table's type.
func gatherIn[T, W Float](u *Unit[T], dst Matrix[T], table *Table, f *factors[W], index []int) {
	if u.asm == nil || len(index) == 0 {
		gatherAny(dst, table, f, index)
		return
	}
	args := &u.gather
	lanes := u.asm.lanes * sizeOf[T]() / sizeOf[W]()
	furthest := uint(0)
	for _, row := range index {
		furthest = max(furthest, uint(row))
	}
	_ = table.RowBytes(0, table.Rows)[0]
	if furthest >= uint(table.Rows) {
		panic("simd: Gather of a row outside the table")
	}
	// A row is read in whole vectors, which must end within the table.
	kernel := u.asm.gather[table.Element]
	read := max(table.Columns, lanes)
	written := read
	args.columns = table.Columns
	if n := len(f.source); n > 0 {
		kernel = u.asm.widen[table.Element]
		read = int(f.source[n-1]) + lanes
		written = (n + lanes - 1) / lanes * lanes
		args.columns = written
	}
	args.tableRow = table.Stride * table.Element.Size()
	if int(furthest)*args.tableRow+read*table.Element.Size() > len(table.Bytes) {
		last := slices.Index(index, int(furthest))
		gatherIn(u, dst, table, f, index[:last])
		gatherAny(dst.From(last, 0), table, f, index[last:last+1])
		gatherIn(u, dst.From(min(last+1, len(index)-1), 0), table, f, index[last+1:])
		return
	}
	args.table = address(table.Bytes)
	args.centre = address(f.centre)
	args.scale = address(f.scale[:written])
	args.low = address(f.low)
	args.high = address(f.high)
	args.words = address(f.words)
	args.dst, args.dstRow = dst.checked(len(index), written)
	// rows that a prefetch is ahead
	args.mask, args.lead = address(onesThenZeros[LineBytes-min(table.Columns, lanes)*sizeOf[W]():]), 16
	args.index = &index[0]
	args.rows = len(index)
	if args.tableRow > 4*LineBytes {
		args.lead = 4
	}
	kernel(args)
}

var onesThenZeros = append(bytes.Repeat([]byte{0xff}, LineBytes), make([]byte, LineBytes)...)

func gatherAny[T, W Float](dst Matrix[T], table *Table, f *factors[W], index []int) {
	switch table.Element {
	case Uint8:
		gather(dst, table.Bytes, table, f, index)
	case Float32:
		gather(dst, As[float32](table.Bytes), table, f, index)
	default:
		gather(dst, As[float64](table.Bytes), table, f, index)
	}
}

// gather is the portable kernel. Cells are the table's.
func gather[T, W Float, S uint8 | Float](dst Matrix[T], cells []S, table *Table, f *factors[W], index []int) {
	for i, row := range index {
		in := cells[row*table.Stride:][:table.Columns]
		if f.source == nil {
			out := dst.Row(i, len(in))
			for j, x := range in {
				out[j] = T((W(x) - f.centre[j]) * f.scale[j])
			}
			continue
		}
		out := dst.Row(i, len(f.source))
		for j, source := range f.source {
			out[j] = T(min(max((W(in[source])-f.centre[j])*f.scale[j], f.low[j]), f.high[j]))
		}
	}
}
