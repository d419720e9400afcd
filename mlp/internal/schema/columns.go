package schema

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Batch is many rows of a program's own, which are encoded a block at a time.
type Batch struct {
	Rows int
	// Encode returns rows [lo, hi) in the buffer's memory. Several goroutines may call it, each with its own buffer.
	Encode func(buffer *Buffer, lo, hi int) (kernels.Samples, error)
}

// A Buffer is memory for a block of rows. The zero value is ready for use.
type Buffer struct {
	records, cells []float64
	text           []byte
	entries        Entries
	values         []float64 // of the entries
	starts         []int
	pairs          []Pair
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// table returns room for records, which is not cleared.
func (b *Buffer) table(element simd.Element, rows, columns int) simd.Table {
	bytes := rows * columns * element.Size()
	b.records = resized(b.records, (bytes+7)/8)
	return simd.Table{
		Bytes: simd.As[byte](b.records)[:bytes], Element: element, Rows: rows, Columns: columns, Stride: columns,
	}
}

// Columns returns the batch whose columns are slices, by name.
func (e *RowEncoder) Columns(columns map[string]any) (Batch, error) {
	inputs := e.schema.Inputs
	given := make([]any, len(inputs)) // nil for a column of zeros
	rows, first := -1, ""
	for i := range inputs {
		name := inputs[i].Name
		column, present := columns[name]
		if !present && e.mayLack(name) {
			continue
		}
		if !present {
			return Batch{}, fmt.Errorf("there is no column %q", name)
		}
		list := reflect.ValueOf(column)
		if list.Kind() != reflect.Slice {
			return Batch{}, fmt.Errorf("column %q is %T, not a slice", name, column)
		}
		if rows < 0 {
			rows, first = list.Len(), name
		}
		if list.Len() != rows {
			return Batch{}, fmt.Errorf("column %q has %d rows, and %q has %d", name, list.Len(), first, rows)
		}
		given[i] = column
	}
	if rows < 0 {
		return Batch{}, errors.New("none of the columns is an input of the model")
	}
	encode := func(b *Buffer, lo, hi int) (kernels.Samples, error) { return e.encodeColumns(b, given, lo, hi) }
	return Batch{Rows: rows, Encode: encode}, nil
}

func (e *RowEncoder) encodeColumns(b *Buffer, given []any, lo, hi int) (kernels.Samples, error) {
	records := b.table(simd.Float64, hi-lo, e.recordWidth)
	b.cells = resized(b.cells, hi-lo)
	first := 0
	for i, column := range given {
		c := &e.schema.Inputs[i]
		row, err := e.readColumn(b.cells, i, column, lo)
		if err != nil {
			return kernels.Samples{}, fmt.Errorf("row %d, %w", row+1, err)
		}
		for row, x := range b.cells {
			c.Put(b.records[row*records.Stride+first:], x)
		}
		first += c.RecordWidth()
	}
	return e.samplesOf(records), nil
}

// readColumn is [RowEncoder.cell] for the values of a slice from lo on. With an error, it returns the row.
func (e *RowEncoder) readColumn(dst []float64, input int, column any, lo int) (int, error) {
	isText := e.categories[input] != nil
	if words, areWords := column.([]string); areWords && isText {
		for i, word := range words[lo:][:len(dst)] {
			dst[i] = e.categories[input].find(word)
		}
		return 0, nil
	}
	if !isText && convertNumbers(dst, column, lo) && e.areUsual(dst) {
		return 0, nil
	}
	for i := range dst {
		var value any = 0.0
		if column != nil {
			value = reflect.ValueOf(column).Index(lo + i).Interface()
		}
		var err error
		dst[i], err = e.cell(input, value)
		if err != nil {
			return lo + i, err
		}
	}
	return 0, nil
}

// convertNumbers reports whether the column has one of the usual types.
func convertNumbers(dst []float64, column any, lo int) bool {
	switch numbers := column.(type) {
	case nil:
		clear(dst)
	case []float64:
		copy(dst, numbers[lo:])
	case []float32:
		simd.Convert(dst, numbers[lo:][:len(dst)])
	case []int:
		for i := range dst {
			dst[i] = float64(numbers[lo+i])
		}
	case []int64:
		simd.Convert(dst, numbers[lo:][:len(dst)])
	case []int32:
		simd.Convert(dst, numbers[lo:][:len(dst)])
	default:
		return false
	}
	return true
}

// areUsual reports whether no number is too large. It makes NaN of those that stand for a missing value.
func (e *RowEncoder) areUsual(numbers []float64) bool {
	for i, x := range numbers {
		if math.Abs(x) > math.MaxFloat32 {
			return false
		}
		if slices.Contains(e.missing.Numbers, x) {
			numbers[i] = math.NaN()
		}
	}
	return true
}
