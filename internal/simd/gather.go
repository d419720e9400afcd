package simd

import "unsafe"

// An Element is a type in which a table is stored.
type Element int

// The stored types.
const (
	Uint8 Element = iota
	Float32
	Float64
)

// Size returns the element's size in bytes.
func (e Element) Size() int { return max(1, 4*int(e)) }

// A Table is a row-major matrix of samples, in the type they are stored in.
type Table struct {
	Bytes         []byte
	Element       Element
	Rows, Columns int
}

// At returns element (i, j).
func (t *Table) At(i, j int) float64 {
	switch index := i*t.Columns + j; t.Element {
	case Uint8:
		return float64(t.Bytes[index])
	case Float32:
		return float64(As[float32](t.Bytes)[index])
	default:
		return As[float64](t.Bytes)[index]
	}
}

// Set stores x as element (i, j).
func (t *Table) Set(i, j int, x float64) {
	switch index := i*t.Columns + j; t.Element {
	case Uint8:
		t.Bytes[index] = uint8(x)
	case Float32:
		As[float32](t.Bytes)[index] = float32(x)
	default:
		As[float64](t.Bytes)[index] = x
	}
}

// Slice returns rows lo to hi-1, which share t's memory.
func (t *Table) Slice(lo, hi int) Table {
	row := t.Columns * t.Element.Size()
	return Table{t.Bytes[lo*row : hi*row], t.Element, hi - lo, t.Columns}
}

// As views a slice's memory as another element type.
func As[To, From any](s []From) []To {
	return unsafe.Slice((*To)(address(s)), len(s)*sizeOf[From]()/sizeOf[To]())
}

// A Scaling maps a value x of column j to (x - centre[j]) * scale[j].
type Scaling struct {
	centre, scale     []float64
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
		gatherIn(u, dst, table, scaling.centre, scaling.scale, index)
	}
}

// gatherIn gathers with arithmetic in W, the wider of T and the table's type.
func gatherIn[T, W Float](u *Unit[T], dst Matrix[T], table *Table, centre, scale []W, index []int) {
	centre, scale = centre[:table.Columns], scale[:table.Columns]
	if u.asm == nil || table.Columns < u.asm.lanes {
		switch table.Element {
		case Uint8:
			gather(dst, table.Bytes, centre, scale, index)
		case Float32:
			gather(dst, As[float32](table.Bytes), centre, scale, index)
		case Float64:
			gather(dst, As[float64](table.Bytes), centre, scale, index)
		}
		return
	}
	args := &u.gather
	args.tableRow = table.Columns * table.Element.Size()
	for _, row := range index {
		_ = table.Bytes[row*args.tableRow : (row+1)*args.tableRow : len(table.Bytes)]
	}
	args.table, args.centre, args.scale = address(table.Bytes), address(centre), address(scale)
	args.dst, args.dstRow = dst.checked(len(index), table.Columns)
	args.index, args.rows, args.columns = &index[0], len(index), table.Columns
	u.asm.gather[table.Element](args)
}
