// Package array reads binary arrays: npy, npz and IDX files.
package array

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// An array is a binary array in a file. Its first axis is the rows, and the others are flattened.
type array struct {
	name          string
	dtype         string // as NumPy writes it, such as "<f4"
	shape         []int
	fortran       bool // the first axis varies fastest
	rows, columns int
	first         int // the row of its file that it starts at
	content       io.Reader
}

// A scalar is a type that an array can have.
type scalar struct {
	size    int
	element simd.Element // holds it without loss
	decode  func(bits uint64) float64
}

var scalars = map[string]scalar{
	"b1": {1, simd.Uint8, func(b uint64) float64 { return float64(b) }},
	"u1": {1, simd.Uint8, func(b uint64) float64 { return float64(b) }},
	"u2": {2, simd.Float32, func(b uint64) float64 { return float64(b) }},
	"u4": {4, simd.Float64, func(b uint64) float64 { return float64(b) }},
	"u8": {8, simd.Float64, func(b uint64) float64 { return float64(b) }},
	"i1": {1, simd.Float32, func(b uint64) float64 { return float64(int8(b)) }},
	"i2": {2, simd.Float32, func(b uint64) float64 { return float64(int16(b)) }},
	"i4": {4, simd.Float64, func(b uint64) float64 { return float64(int32(b)) }},
	"i8": {8, simd.Float64, func(b uint64) float64 { return float64(int64(b)) }},
	"f2": {2, simd.Float32, simd.Float16},
	"f4": {4, simd.Float32, func(b uint64) float64 { return float64(math.Float32frombits(uint32(b))) }},
	"f8": {8, simd.Float64, math.Float64frombits},
}

func (a *array) scalar() scalar { return scalars[a.dtype[1:]] }

// check compares the header's claim with the bytes that follow it.
func (a *array) check(available int64) error {
	if strings.HasPrefix(a.dtype, "[") {
		return fmt.Errorf("%s is a structured array, with named fields; "+
			"save it as a plain array, CSV or Parquet", a.name)
	}
	if len(a.dtype) < 2 || a.scalar().size == 0 {
		return fmt.Errorf("%s: the type %.40q is not a plain number; save text as CSV or Parquet", a.name, a.dtype)
	}
	if len(a.shape) == 0 || slices.Min(a.shape) <= 0 {
		return fmt.Errorf("%s: the shape %v has no rows", a.name, a.shape)
	}
	needed := float64(a.scalar().size)
	for _, n := range a.shape {
		needed *= float64(n)
	}
	if needed > float64(available) {
		return fmt.Errorf("%s is truncated: the shape %v needs %.0f bytes, and it has %d",
			a.name, a.shape, needed, available)
	}
	if extra := available - int64(needed); extra > 0 {
		return fmt.Errorf("%s has %s after its array of shape %v; save one array in each file",
			a.name, frame.Plural(int(extra), "byte"), a.shape)
	}
	a.rows, a.columns = a.shape[0], int(needed)/a.scalar().size/a.shape[0]
	if a.columns > frame.MaxColumns {
		return fmt.Errorf("%s has %d columns, and the limit is %d", a.name, a.columns, frame.MaxColumns)
	}
	return nil
}

// readInto fills the table from the given row on.
func (a *array) readInto(table *simd.Table, first int, w *frame.Worker) (err error) {
	s, integer := a.scalar(), a.dtype[1] != 'f'
	if !a.fortran && s.size == table.Element.Size() && (s.size == 1 || (a.dtype[0] == '<' && !integer)) {
		_, err = io.ReadFull(a.content, table.RowBytes(first, first+a.rows))
	} else {
		err = a.convert(table, first, w)
	}
	if err == nil { // reaching the end has a zip file verify its checksum
		_, err = io.Copy(io.Discard, a.content)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is truncated", a.name)
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", a.name, err)
	}
	return nil
}

func (a *array) convert(table *simd.Table, first int, w *frame.Worker) error {
	const batch = 1 << 15
	s, total := a.scalar(), a.rows*a.columns
	row := 0
	column := 0
	stored := 0
	for done := 0; done < total; done += batch {
		n := min(batch, total-done)
		buffer := w.Bytes(n*s.size + 8)
		if _, err := io.ReadFull(a.content, buffer[:n*s.size]); err != nil {
			return err
		}
		for i := range n {
			bits := binary.LittleEndian.Uint64(buffer[i*s.size:]) & (1<<(8*s.size) - 1)
			if a.dtype[0] == '>' {
				bits = binary.BigEndian.Uint64(buffer[i*s.size:]) >> (64 - 8*s.size)
			}
			table.Set(first+row, column, s.decode(bits))
			if !a.fortran {
				column++
				if column == a.columns {
					row, column = row+1, 0
				}
			} else {
				row++
				if row == a.rows {
					stored++
					row, column = 0, a.flattened(stored)
				}
			}
		}
	}
	return nil
}

// flattened maps a column's number in Fortran order to its number in C order.
func (a *array) flattened(stored int) (column int) {
	for _, n := range a.shape[1:] {
		column, stored = column*n+stored%n, stored/n
	}
	return column
}

// readArrays makes a frame of shards, each of which is a table, or inputs and their targets.
func readArrays(env *input.Env, source string, shards [][]*array, plan frame.Planner) (*frame.Frame, error) {
	if literal.NewMissingWords(env.Missing).Numbers != nil {
		return nil, fmt.Errorf("%s holds arrays, and --missing is not for them; store a missing value as NaN", source)
	}
	f := &frame.Frame{Source: source, Numeric: true}
	var firsts []int
	for _, shard := range shards {
		if len(shard) != len(shards[0]) {
			return nil, fmt.Errorf("of %s and %s, only one has targets", shards[0][0].name, shard[0].name)
		}
		for i, a := range shard {
			if first := shards[0][i]; a.columns != first.columns {
				return nil, fmt.Errorf("%s has %d columns, but %s has %d", first.name, first.columns, a.name, a.columns)
			}
			if a.rows != shard[0].rows {
				return nil, fmt.Errorf("%s has %d rows, but %s has %d", shard[0].name, shard[0].rows, a.name, a.rows)
			}
		}
		if env.Parts != nil {
			f.Jumps = append(f.Jumps, frame.Jump{Row: f.Rows, InFile: shard[0].first})
		}
		firsts, f.Rows = append(firsts, f.Rows), f.Rows+shard[0].rows
	}
	for i, a := range shards[0] {
		element := simd.Uint8
		for _, shard := range shards {
			element = max(element, shard[i].scalar().element)
		}
		table, err := env.NewTable(source, element, f.Rows, a.columns)
		if err != nil {
			return nil, err
		}
		f.Tables = append(f.Tables, table)
		f.Columns = slices.Grow(f.Columns, a.columns)
		for range a.columns {
			if i > 0 {
				f.Targets = append(f.Targets, len(f.Columns))
			}
			f.Columns = append(f.Columns, frame.Column{
				Name:     strconv.Itoa(len(f.Columns) + 1),
				Integer:  a.dtype[1] != 'f' && i > 0,
				Lossless: a.dtype[1] == 'f',
			})
		}
	}
	if _, err := plan(&f.Header); err != nil {
		return nil, err
	}
	err := frame.Do(env, len(shards)*len(f.Tables), func(k int, w *frame.Worker) error {
		shard, i := k/len(f.Tables), k%len(f.Tables)
		return shards[shard][i].readInto(&f.Tables[i], firsts[shard], w)
	})
	if err != nil {
		return nil, err
	}
	return f, env.CopyNumbers(f)
}

// slice returns some rows of the array that ends a file.
func (a *array) slice(in *input.File, rows input.Span) *array {
	runs, width := int64(1), int64(a.columns*a.scalar().size)
	if a.fortran {
		runs, width = int64(a.columns), int64(a.scalar().size)
	}
	var sections []io.Reader
	for run := range runs {
		start := in.Size() - (runs-run)*int64(a.rows)*width
		sections = append(sections, io.NewSectionReader(in, start+rows.Start*width, (rows.End-rows.Start)*width))
	}
	some := *a
	some.first = int(rows.Start)
	some.rows = int(rows.End - rows.Start)
	some.content = io.MultiReader(sections...)
	return &some
}

// ReadFiles reads npy or IDX files that are each a table.
func ReadFiles(env *input.Env, r *input.Request, inputs []*input.File) (*frame.Frame, error) {
	var shards [][]*array
	for _, in := range inputs {
		open := openIDX
		if in.StartsWith(NPYMagic) {
			open = openNPY
		}
		a, err := open(in.Name, in, in.Size())
		if err != nil {
			return nil, err
		}
		for _, rows := range in.Ranges(int64(a.rows), nil) {
			shards = append(shards, []*array{a.slice(in, rows)})
		}
	}
	if shards == nil {
		return nil, input.ErrNoRows
	}
	return readArrays(env, r.Path, shards, r.Plan)
}
