package simd

import (
	"bytes"
	"slices"
)

// A Scaling maps a value x of column j to (x - Centre[j]) * Scale[j]. Do not change it once made.
type Scaling struct {
	Centre, Scale     []float64
	centre32, scale32 []float32
}

// NewScaling returns the scaling with these factors.
func NewScaling(centre, scale []float64) *Scaling {
	n := len(scale)
	s := &Scaling{
		append(Alloc[float64](n)[:0], centre...), append(Alloc[float64](n)[:0], scale...), Alloc[float32](n),
		Alloc[float32](n),
	}
	for j := range scale {
		s.centre32[j], s.scale32[j] = float32(centre[j]), float32(scale[j])
	}
	return s
}

// Gather copies the listed rows of a table, scaled, into dst. It may zero dst's padding.
func (u *Unit[T]) Gather(dst Matrix[T], table *Table, scaling *Scaling, index []int) {
	if sizeOf[T]() == 4 && table.Element != Float64 {
		gatherIn(u, dst, table, scaling.centre32, scaling.scale32, index)
	} else {
		gatherIn(u, dst, table, scaling.Centre, scaling.Scale, index)
	}
}

// gatherIn gathers with arithmetic in W, the wider of T and the table's type.
func gatherIn[T, W Float](u *Unit[T], dst Matrix[T], table *Table, centre, scale []W, index []int) {
	centre, scale = centre[:table.Columns], scale[:table.Columns]
	if u.asm == nil || len(index) == 0 {
		gatherAny(dst, table, centre, scale, index)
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
	// A short row is read as a whole vector, which must end within the table.
	args.tableRow = table.Stride * table.Element.Size()
	if int(furthest)*args.tableRow+lanes*table.Element.Size() > len(table.Bytes) {
		last := slices.Index(index, int(furthest))
		gatherIn(u, dst, table, centre, scale, index[:last])
		gatherAny(dst.From(last, 0), table, centre, scale, index[last:last+1])
		gatherIn(u, dst.From(min(last+1, len(index)-1), 0), table, centre, scale, index[last+1:])
		return
	}
	args.table = address(table.Bytes)
	args.centre = address(centre)
	args.scale = address(scale)
	args.dst, args.dstRow = dst.checked(len(index), max(table.Columns, lanes))
	// rows that a prefetch is ahead
	args.mask, args.lead = address(onesThenZeros[LineBytes-min(table.Columns, lanes)*sizeOf[W]():]), 16
	args.index = &index[0]
	args.rows = len(index)
	args.columns = table.Columns
	if args.tableRow > 4*LineBytes {
		args.lead = 4
	}
	u.asm.gather[table.Element](args)
}

var onesThenZeros = append(bytes.Repeat([]byte{0xff}, LineBytes), make([]byte, LineBytes)...)

func gatherAny[T, W Float](dst Matrix[T], table *Table, centre, scale []W, index []int) {
	switch table.Element {
	case Uint8:
		gather(dst, table.Bytes, table.Stride, centre, scale, index)
	case Float32:
		gather(dst, As[float32](table.Bytes), table.Stride, centre, scale, index)
	default:
		gather(dst, As[float64](table.Bytes), table.Stride, centre, scale, index)
	}
}
