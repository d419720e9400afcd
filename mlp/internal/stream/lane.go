package stream

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A form is how a window stores its rows. It is the sample's, so all nodes agree on it.
type form struct {
	x, y     simd.Table // with no rows
	weighted bool
	// listed says that a row is a list of entries. Its record then has where those start, and how many they are.
	listed bool
	values simd.Element
}

const (
	startColumn = iota
	lengthColumn
	listColumns
)

func formOf(sample *kernels.Samples, listed bool, values simd.Element) *form {
	packed := func(t *simd.Table) simd.Table {
		return simd.Table{Element: t.Element, Columns: t.Columns, Stride: t.Columns}
	}
	f := &form{
		x: packed(&sample.X), y: packed(&sample.Y),
		weighted: sample.Weights != nil, listed: listed, values: values,
	}
	if listed {
		f.x = simd.Table{Element: simd.Float64, Columns: listColumns, Stride: listColumns}
	}
	return f
}

// A tally counts a lane's rows in a window. Ranks merge tallies by the maximum of each field.
type tally struct {
	Rows, Entries, Longest     int
	Valued                     int // 1 if some entry's value may not be 1
	LeftOut                    int
	Warned, Failed, MetClasses int // 1 if so
}

// A lane is the shuffled rows of some blocks, in the memory of the rank that has read them.
type lane struct {
	tally
	x, y, values simd.Table
	weights      []float32
	index        []int32
	warnings     []string
	newClasses   []string
	err          error
}

// resize gives a table of a form so many rows, in the memory that it has if that is enough.
func resize(t *simd.Table, like simd.Table, rows int) {
	size := rows * like.Stride * like.Element.Size()
	like.Bytes = t.Bytes
	if cap(like.Bytes) < size {
		like.Bytes = simd.As[byte](make([]uint64, (size+size/16)/8+1))
	}
	like.Bytes = like.Bytes[:size]
	like.Rows = rows
	*t = like
}

// fill takes the listed rows of some samples.
func (l *lane) fill(f *form, samples *kernels.Samples, order []int) {
	l.Rows = len(order)
	resize(&l.x, f.x, l.Rows)
	resize(&l.y, f.y, l.Rows)
	gather(&l.y, &samples.Y, order)
	if f.listed {
		l.fillLists(f, samples.Sparse, order)
	} else {
		gather(&l.x, &samples.X, order)
	}
	l.weights = l.weights[:0]
	for i := 0; f.weighted && i < len(order); i++ {
		l.weights = append(l.weights, samples.Weights[order[i]])
	}
}

// gather copies the listed rows of src, which may be of another type if the files are.
func gather(dst, src *simd.Table, order []int) {
	if dst.Element != src.Element {
		values := make([]float64, src.Columns)
		for i, row := range order {
			src.Read(values, row)
			dst.Write(i, values)
		}
		return
	}
	size, stride := dst.Columns*dst.Element.Size(), src.Stride*src.Element.Size()
	switch size {
	case 4:
		gatherAs[[4]byte](dst.Bytes, src.Bytes, stride, order)
	case 32:
		gatherAs[[32]byte](dst.Bytes, src.Bytes, stride, order)
	default:
		for i, row := range order {
			copy(dst.Bytes[i*size:][:size], src.Bytes[row*stride:])
		}
	}
}

// gatherAs saves a call for each row of the commonest sizes: a target, and a chess position.
func gatherAs[Row [4]byte | [32]byte](dst, src []byte, stride int, order []int) {
	rows := simd.As[Row](dst)[:len(order)]
	for i, row := range order {
		rows[i] = Row(src[row*stride:])
	}
}

func (l *lane) fillLists(f *form, lists *kernels.Sparse, order []int) {
	l.Entries, l.Longest = lists.Total, lists.Longest
	l.index = slices.Grow(l.index[:0], l.Entries)[:l.Entries]
	resize(&l.values, simd.Table{Element: f.values, Columns: 1, Stride: 1}, l.Entries)
	if lists.Valued {
		l.Valued = 1
	}
	values := slices.Repeat([]float64{1}, l.Longest)
	start := 0
	for i, row := range order {
		n := lists.Length(row)
		lists.Expand(row, l.index[start:start+n], values[:n])
		list := entriesOf(&l.values, start, n)
		list.Write(0, values[:n])
		l.x.Set(i, startColumn, float64(start))
		l.x.Set(i, lengthColumn, float64(n))
		start += n
	}
}

// entriesOf returns some of a column of values as one row.
func entriesOf(values *simd.Table, start, n int) simd.Table {
	return simd.Table{Bytes: values.RowBytes(start, start+n), Element: values.Element, Rows: 1, Columns: n}
}
