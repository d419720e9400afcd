package simd

import "unsafe"

// An Element is a type in which a table is stored.
type Element int

// The stored types.
const (
	Uint8 Element = iota
	Float32
	Float64
	Int8 // these three only in files
	Int16
	Int32
)

var elementSizes = [...]int{Uint8: 1, Float32: 4, Float64: 8, Int8: 1, Int16: 2, Int32: 4}

// Size returns the element's size in bytes.
func (e Element) Size() int { return elementSizes[e] }

// A Table is a row-major matrix of samples, in the type they are stored in.
type Table struct {
	Bytes         []byte
	Element       Element
	Rows, Columns int
	Stride        int // from row to row, in elements
}

// NewTable returns a zeroed table.
func NewTable(element Element, rows, columns int) Table {
	return Table{Alloc[byte](rows * columns * element.Size()), element, rows, columns, columns}
}

// ElementOf returns T as a stored type.
func ElementOf[T Float]() Element { return Element(sizeOf[T]() / 4) }

// At returns element (i, j).
func (t *Table) At(i, j int) float64 {
	switch index := i*t.Stride + j; t.Element {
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
	switch index := i*t.Stride + j; t.Element {
	case Uint8:
		t.Bytes[index] = uint8(x)
	case Float32:
		As[float32](t.Bytes)[index] = float32(x)
	default:
		As[float64](t.Bytes)[index] = x
	}
}

// RowBytes returns the memory of rows lo to hi-1.
func (t *Table) RowBytes(lo, hi int) []byte {
	if lo >= hi {
		return nil
	}
	return t.Bytes[lo*t.Stride*t.Element.Size() : ((hi-1)*t.Stride+t.Columns)*t.Element.Size()]
}

// View returns n columns from the given one on, which share t's memory.
func (t *Table) View(column, n int) Table {
	return Table{t.Bytes[column*t.Element.Size():], t.Element, t.Rows, n, t.Stride}
}

// Read converts row i into dst.
func (t *Table) Read(dst []float64, i int) {
	switch row := t.RowBytes(i, i+1); t.Element {
	case Uint8:
		Convert(dst, row)
	case Float32:
		Convert(dst, As[float32](row))
	default:
		copy(dst, As[float64](row))
	}
}

// ReadColumn converts column j into dst, from row i on.
func (t *Table) ReadColumn(dst []float64, i, j int) {
	switch rows := t.RowBytes(i, i+len(dst)); t.Element {
	case Uint8:
		readColumn(dst, rows, j, t.Stride)
	case Float32:
		readColumn(dst, As[float32](rows), j, t.Stride)
	default:
		readColumn(dst, As[float64](rows), j, t.Stride)
	}
}

func readColumn[S uint8 | Float](dst []float64, rows []S, j, stride int) {
	for i := range dst {
		dst[i] = float64(rows[i*stride+j])
	}
}

// Write converts src into the start of row i.
func (t *Table) Write(i int, src []float64) {
	switch row := t.RowBytes(i, i+1); t.Element {
	case Uint8:
		Convert(row, src)
	case Float32:
		Convert(As[float32](row), src)
	default:
		copy(As[float64](row), src)
	}
}

// Convert copies src into dst, in dst's type.
func Convert[To, From Number](dst []To, src []From) {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = To(x)
	}
}

// As views a slice's memory as another element type.
func As[To, From any](s []From) []To {
	return unsafe.Slice((*To)(address(s)), len(s)*sizeOf[From]()/sizeOf[To]())
}
