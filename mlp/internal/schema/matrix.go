package schema

import (
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// A program's matrix has a value for each column of numbers, and a 0 or 1 for each category. NaN is missing.

func (c *Column) matrixWidth() int { return max(1, len(c.Categories)) }

// MatrixWidth returns the number of values in a row of a program's matrix.
func (s *Schema) MatrixWidth() (n int) {
	for i := range s.Inputs {
		n += s.Inputs[i].matrixWidth()
	}
	return n
}

// MatrixIsRecords reports whether a matrix needs no conversion if all its values are finite.
func (s *Schema) MatrixIsRecords() bool { return !s.Embeds() && s.MatrixWidth() == s.RecordWidth() }

// RecordsOf converts whole rows of a program's matrix, in the buffer's memory. An error counts them from first.
func (s *Schema) RecordsOf(b *Buffer, matrix []float32, first int) (simd.Table, error) {
	records := b.table(simd.Float32, len(matrix)/s.MatrixWidth(), s.RecordWidth())
	b.cells = resized(b.cells, records.Columns)
	record := b.cells
	for row := range records.Rows {
		rest := record
		for i := range s.Inputs {
			c := &s.Inputs[i]
			values := matrix[:c.matrixWidth()]
			if k := slices.IndexFunc(values, func(x float32) bool { return math.IsInf(float64(x), 0) }); k >= 0 {
				return records, fmt.Errorf("row %d, column %q: %v is not a finite number",
					first+row+1, c.Name, values[k])
			}
			rest = c.putMatrix(rest, values)
			matrix = matrix[len(values):]
		}
		records.Write(row, record)
	}
	return records, nil
}

// putMatrix is [Column.Put] for the column's values in a row of a matrix.
func (c *Column) putMatrix(dst []float64, values []float32) []float64 {
	switch {
	case c.Categories == nil:
		return c.Put(dst, float64(values[0]))
	case c.Embedded:
		return c.Put(dst, float64(slices.IndexFunc(values, func(x float32) bool { return x > 0 })))
	}
	for k, x := range values {
		dst[k] = float64(x)
		if math.IsNaN(dst[k]) {
			dst[k] = 0
		}
	}
	return dst[len(values):]
}
