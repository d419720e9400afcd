package simd

// A Scaling maps a value x of column j to (x - Centre[j]) * Scale[j]. Do not change it once made.
type Scaling struct {
	Centre, Scale     []float64
	centre32, scale32 []float32
}

// NewScaling returns the scaling with these factors.
func NewScaling(centre, scale []float64) *Scaling {
	s := &Scaling{centre, scale, Alloc[float32](len(scale)), Alloc[float32](len(scale))}
	for j := range scale {
		s.centre32[j], s.scale32[j] = float32(centre[j]), float32(scale[j])
	}
	return s
}

// Gather copies the listed rows of a table, scaled, into dst. It leaves dst's padding alone.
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
	if u.asm == nil || table.Columns < u.asm.lanes {
		switch table.Element {
		case Uint8:
			gather(dst, table.Bytes, table.Stride, centre, scale, index)
		case Float32:
			gather(dst, As[float32](table.Bytes), table.Stride, centre, scale, index)
		case Float64:
			gather(dst, As[float64](table.Bytes), table.Stride, centre, scale, index)
		}
		return
	}
	args := &u.gather
	args.tableRow = table.Stride * table.Element.Size()
	_ = table.RowBytes(0, table.Rows)[0]
	for _, row := range index {
		if uint(row) >= uint(table.Rows) {
			panic("simd: Gather of a row outside the table")
		}
	}
	args.table, args.centre, args.scale = address(table.Bytes), address(centre), address(scale)
	args.dst, args.dstRow = dst.checked(len(index), table.Columns)
	args.index, args.rows, args.columns = &index[0], len(index), table.Columns
	u.asm.gather[table.Element](args)
}
