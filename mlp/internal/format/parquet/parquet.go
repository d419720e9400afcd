// Package parquet reads the flat columns of Parquet files.
package parquet

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A parquetColumn is a top-level column that holds one value a row.
type parquetColumn struct {
	leaf   int
	number func(parquet.Value) float64 // nil if its values are text
	unit   literal.TimeUnit
	typ    parquet.Type
}

// Open reads each file's metadata, and makes a chunk of each row group.
func Open(_ *input.Env, inputs []*input.File) (shards []*shard.Shard, err error) {
	for _, in := range inputs {
		err = guard(in.Name, func() error {
			s, err := parquetShard(in)
			shards = append(shards, s)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return shards, nil
}

// guard turns the panics that a damaged file causes in the Parquet library into errors.
func guard(name string, read func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = damaged(name, value)
		}
	}()
	return read()
}

func damaged(name string, cause any) error {
	return fmt.Errorf("%s is truncated or damaged: %v", name, cause)
}

func parquetShard(in *input.File) (*shard.Shard, error) {
	file, err := parquet.OpenFile(in, in.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.ReadBufferSize(1<<16), parquet.FileCompressionCodecs(snappyOrEmpty{&parquet.Snappy}))
	if err != nil {
		return nil, damaged(in.Name, err)
	}
	s, groups := &shard.Shard{Source: in.Name, Named: true, Unit: "row"}, file.RowGroups()
	var columns []parquetColumn
	indices := pandasIndices(file)
	durations, err := durationUnits(file)
	if err != nil {
		return nil, damaged(in.Name, err)
	}
	for _, node := range file.Root().Columns() {
		c, p := describeParquet(node, groups)
		if unit := durations[c.Name]; unit != "" {
			c.Unit, p.unit = unit, unit
		}
		c.Index = unnamedIndex.MatchString(c.Name) || slices.Contains(indices, any(c.Name))
		s.Columns, columns = append(s.Columns, c), append(columns, p)
	}
	if len(columns) == 0 {
		return nil, fmt.Errorf("%s has no columns", in.Name)
	}
	const mostRowsPerByte = 1 << 12
	rows := int64(0)
	for i, group := range groups {
		if n := group.NumRows(); n < 0 || n > min(frame.MaxRows, in.Size()*mostRowsPerByte)-rows {
			return nil, damaged(in.Name, fmt.Sprintf("it claims %d rows in %d bytes", n, in.Size()))
		}
		s.Chunks = append(s.Chunks, shard.Chunk{Start: int64(i), Line: int(rows) + 1, Rows: int(group.NumRows())})
		rows += group.NumRows()
	}
	s.Read = func(c shard.Chunk, out *shard.Sink, _ *frame.Worker) error {
		return guard(in.Name, func() error { return readRowGroup(groups[c.Start], columns, out) })
	}
	return s, nil
}

// snappyOrEmpty also takes no bytes at all, which is how some writers store a page of nulls.
type snappyOrEmpty struct{ compress.Codec }

func (c snappyOrEmpty) Decode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Decode(dst, src)
}

var unnamedIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// pandasIndices returns the names of the columns that were a data frame's index, among descriptions of ranges.
func pandasIndices(file *parquet.File) []any {
	var metadata struct {
		Indices []any `json:"index_columns"`
	}
	content, _ := file.Lookup("pandas")
	_ = json.Unmarshal([]byte(content), &metadata) // most files have none
	return metadata.Indices
}

func describeParquet(node *parquet.Column, groups []parquet.RowGroup) (frame.Column, parquetColumn) {
	c := frame.Column{Name: node.Name()}
	if !node.Leaf() || node.Repeated() {
		c.Nested = true
		return c, parquetColumn{}
	}
	p := parquetColumn{leaf: node.Index(), number: numberOf(node.Type()), unit: unitOf(node.Type()), typ: node.Type()}
	if p.number == nil {
		c.Kind, c.Boolean = literal.Text, node.Type().Kind() == parquet.Boolean
		return c, p
	}
	c.Unit, c.Wide = p.unit, node.Type().Kind() == parquet.Int96
	if c.Wide {
		return c, p
	}
	lowest, highest := math.Inf(1), math.Inf(-1)
	for _, group := range groups {
		values := group.ColumnChunks()[p.leaf].(*parquet.FileColumnChunk)
		if low, high, known := values.Bounds(); known {
			lowest, highest = min(lowest, p.number(low)), max(highest, p.number(high))
		} else if node.Type().Kind() != parquet.Float && !(highest > lowest) {
			low, high := p.sampleBounds(values)
			lowest, highest = min(lowest, low), max(highest, high)
		}
	}
	c.Wide = highest > lowest && schema.NeedsFloat64(highest, highest-lowest)
	return c, p
}

// sampleBounds stands in for statistics: it reads the first values, and more while they are all equal.
// Errors are left for the reading of the rows.
func (p parquetColumn) sampleBounds(values parquet.ColumnChunk) (lowest, highest float64) {
	const sampleValues = 1000
	reader := parquet.NewColumnChunkValueReader(values)
	buffer := make([]parquet.Value, sampleValues)
	defer func() { _ = reader.Close() }()
	lowest, highest = math.Inf(1), math.Inf(-1)
	for read, n := 0, 1; n > 0 && (read < sampleValues || highest <= lowest); read += n {
		n, _ = reader.ReadValues(buffer)
		for _, v := range buffer[:n] {
			if !v.IsNull() && !math.IsNaN(p.number(v)) {
				lowest, highest = min(lowest, p.number(v)), max(highest, p.number(v))
			}
		}
	}
	return lowest, highest
}

// logicalType returns nil for a type that has none.
func logicalType(t parquet.Type) any {
	if l := t.LogicalType(); l != nil {
		return l.Value
	}
	return nil
}

func unitOf(t parquet.Type) literal.TimeUnit {
	if t.Kind() == parquet.Int96 {
		return "julian_seconds"
	}
	switch l := logicalType(t).(type) {
	case *format.DateType:
		return "days"
	case *format.TimeType:
		return literal.TimeUnit(strings.ToLower(l.Unit.String()))
	case *format.TimestampType:
		return literal.TimeUnit(strings.ToLower(l.Unit.String()))
	}
	return ""
}

func numberOf(t parquet.Type) func(parquet.Value) float64 {
	switch l := logicalType(t).(type) {
	case *format.DecimalType:
		unit := math.Pow10(int(l.Scale))
		return func(v parquet.Value) float64 { return wholeNumber(v) / unit }
	case *format.Float16Type:
		return func(v parquet.Value) float64 { return simd.Float16(uint64(binary.LittleEndian.Uint16(v.ByteArray()))) }
	case *format.IntType:
		if !l.IsSigned {
			return func(v parquet.Value) float64 { return float64(v.Uint64() & (1<<uint8(l.BitWidth) - 1)) }
		}
	}
	switch t.Kind() {
	case parquet.Int32, parquet.Int64:
		return wholeNumber
	case parquet.Float:
		return func(v parquet.Value) float64 { return float64(v.Float()) }
	case parquet.Double:
		return parquet.Value.Double
	case parquet.Int96: // a time: nanoseconds, and then a Julian day
		return func(v parquet.Value) float64 { return float64(v.Int96().Int64())/1e9 + 86400*float64(v.Int96()[2]) }
	default:
		return nil
	}
}

// wholeNumber reads an integer, or bytes in big-endian two's complement.
func wholeNumber(v parquet.Value) float64 {
	switch v.Kind() {
	case parquet.Int32:
		return float64(v.Int32())
	case parquet.Int64:
		return float64(v.Int64())
	default:
		x := float64(int8(v.ByteArray()[0]))
		for _, b := range v.ByteArray()[1:] {
			x = 256*x + float64(b)
		}
		return x
	}
}

// A cursor steps through the values of one column of a row group.
type cursor struct {
	parquetColumn
	into           int                   // column of the frame
	convert        func(float64) float64 // into that column's unit, if it is another
	reader         parquet.ColumnChunkValueReader
	buffer, unread []parquet.Value
}

func readRowGroup(group parquet.RowGroup, columns []parquetColumn, out *shard.Sink) (err error) {
	var cursors []cursor
	for k, j := range out.Place.Columns {
		into := &out.Frame.Columns[j]
		if into.Kind == literal.Skipped && !into.Copied {
			continue
		}
		reader := parquet.NewColumnChunkValueReader(group.ColumnChunks()[columns[k].leaf])
		defer func() { err = errors.Join(err, reader.Close()) }()
		cursors = append(cursors, cursor{
			parquetColumn: columns[k],
			into:          j,
			convert:       columns[k].unit.Converter(into.Unit),
			reader:        reader,
			buffer:        make([]parquet.Value, 128),
		})
	}
	for end := out.Line + out.Place.Rows; out.Line < end && err == nil; out.Line++ {
		for i := 0; i < len(cursors) && err == nil; i++ {
			err = cursors[i].next(out)
		}
		if err == nil {
			err = out.EndRow()
		}
	}
	return err
}

func (c *cursor) next(out *shard.Sink) error {
	if len(c.unread) == 0 {
		n, err := c.reader.ReadValues(c.buffer)
		if n == 0 {
			return damaged(out.Where(), err)
		}
		c.unread = c.buffer[:n]
	}
	v := c.unread[0]
	c.unread = c.unread[1:]
	into := &out.Frame.Columns[c.into]
	err := c.store(&v, into, out)
	if into.Copied {
		out.Copier.Set(c.into, c.written(v))
	}
	return err
}

func (c *cursor) store(v *parquet.Value, into *frame.Column, out *shard.Sink) error {
	switch {
	case into.Kind == literal.Skipped:
		return nil
	case v.IsNull():
		return out.Cell(c.into, nil)
	case into.Kind == literal.Numbers && c.number != nil && c.convert != nil:
		return out.Number(c.into, c.convert(c.number(*v)))
	case into.Kind == literal.Numbers && c.number != nil:
		return out.Number(c.into, c.number(*v))
	case into.Kind == literal.Numbers && v.Kind() == parquet.Boolean:
		return out.Number(c.into, float64(v.Byte()))
	}
	return out.Cell(c.into, c.label(*v, into.Widened))
}
