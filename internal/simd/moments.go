package simd

import (
	"math"
	"slices"
	"unsafe"
)

// Moments are running sums over the columns of a table. A column's sums are of its values less the first,
// which keeps the variance accurate. Every instruction set gives the same bits.
type Moments struct {
	First, Sum, Squares, Lowest, Highest []float64 // by column

	asm         *table
	all, before []float64 // those five end to end, and a copy
	args        momentsArgs
}

type momentsArgs struct {
	table                                unsafe.Pointer
	index                                *int
	first, sum, squares, lowest, highest *float64
	tableRow, rows, columns              int
}

// NewMoments returns the moments of no rows.
func NewMoments(isa ISA, columns int) *Moments {
	m := &Moments{asm: tableFor(isa, 8), all: make([]float64, 5*columns), before: make([]float64, 5*columns)}
	parts := slices.Collect(slices.Chunk(m.all, columns))
	m.First = parts[0]
	m.Sum, m.Squares = parts[1], parts[2]
	m.Lowest, m.Highest = parts[3], parts[4]
	for j := range columns {
		m.First[j] = math.NaN()
		m.Lowest[j], m.Highest[j] = math.Inf(1), math.Inf(-1)
	}
	return m
}

// FitsFloat32 reports whether x is a number, and not too large for a float32.
func FitsFloat32(x float64) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }

// Add takes the listed rows of a table, which ascend and should be few enough to stay in the cache.
// It leaves out each cell that does not fit a float32, and calls misfit for it.
func (m *Moments) Add(table *Table, index []int, misfit func(row, column int)) {
	if len(index) == 0 {
		return
	}
	for j := range table.Columns {
		if math.IsNaN(m.First[j]) && FitsFloat32(table.At(index[0], j)) {
			m.First[j] = table.At(index[0], j)
		}
	}
	// The kernel does not look at the cells. A misfit spoils its column's sums, and that column is then done again.
	copy(m.before, m.all)
	done := m.addVectors(table, index)
	for j := range table.Columns {
		if j < done && !math.IsNaN(m.Sum[j]) && FitsFloat32(m.Lowest[j]) && FitsFloat32(m.Highest[j]) {
			continue
		}
		for k := j; k < len(m.all); k += table.Columns {
			m.all[k] = m.before[k]
		}
		switch table.Element {
		case Uint8:
			m.addColumn(j, table.Bytes, table.Stride, index, misfit)
		case Float32:
			m.addColumn(j, As[float32](table.Bytes), table.Stride, index, misfit)
		default:
			m.addColumn(j, As[float64](table.Bytes), table.Stride, index, misfit)
		}
	}
}

// addVectors adds as many columns as fill whole vectors, and returns their number.
func (m *Moments) addVectors(table *Table, index []int) int {
	if m.asm == nil || table.Columns < m.asm.lanes {
		return 0
	}
	_ = m.First[table.Columns-1]
	_ = table.RowBytes(index[0], index[len(index)-1]+1)[0]
	m.args = momentsArgs{
		table:    address(table.Bytes),
		index:    &index[0],
		first:    &m.First[0],
		sum:      &m.Sum[0],
		squares:  &m.Squares[0],
		lowest:   &m.Lowest[0],
		highest:  &m.Highest[0],
		tableRow: table.Stride * table.Element.Size(),
		rows:     len(index),
		columns:  table.Columns - table.Columns%m.asm.lanes,
	}
	m.asm.moments[table.Element](&m.args)
	return m.args.columns
}

// addColumn is the portable kernel. Cells are the table's.
func (m *Moments) addColumn[S uint8 | Float](j int, cells []S, stride int, index []int, misfit func(row, column int)) {
	first := m.First[j]
	sum, squares := m.Sum[j], m.Squares[j]
	lowest, highest := m.Lowest[j], m.Highest[j]
	for _, row := range index {
		x := float64(cells[row*stride+j])
		if !(x >= lowest && x <= highest) {
			if !FitsFloat32(x) {
				misfit(row, j)
				continue
			}
			if math.IsNaN(first) {
				first = x
			}
			lowest, highest = min(lowest, x), max(highest, x)
		}
		d := x - first
		sum += d
		squares += float64(d * d) // the conversion forbids a fused multiply-add
	}
	m.First[j] = first
	m.Sum[j], m.Squares[j] = sum, squares
	m.Lowest[j], m.Highest[j] = lowest, highest
}
