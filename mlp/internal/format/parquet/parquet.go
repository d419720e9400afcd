// Package parquet reads the flat columns of Parquet files.
package parquet

import (
	"encoding/binary"
	"encoding/json"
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

// A column is a top-level column that holds one value a row.
type column struct {
	leaf   int
	number func(parquet.Value) float64 // nil if its values are text
	unit   literal.TimeUnit
	typ    parquet.Type
	plain  bool // its values are the numbers that its physical type says
}

// Open reads each file's metadata, and cuts its row groups into chunks.
func Open(_ *input.Env, inputs []*input.File) (shards []*shard.Shard, err error) {
	for _, in := range inputs {
		err = guard(in.Name, func() error {
			s, err := openShard(in)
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

// A footer is what a file's metadata says. It does not change, so all readers of the file can share it.
type footer struct {
	file    *parquet.File
	header  []frame.Column
	columns []column
	starts  []int64 // the first row of each row group, and then the number of rows
}

func openShard(in *input.File) (*shard.Shard, error) {
	f, err := input.Once(in, footerMemory(in), func() (*footer, error) { return readFooter(in) })
	if err != nil {
		return nil, err
	}
	s := &shard.Shard{Source: in.Name, Columns: slices.Clone(f.header), Named: true, Unit: "row"}
	groups := len(f.starts) - 1
	for _, wanted := range in.Ranges(f.starts[groups], f.starts[:groups]) {
		for i := range groups {
			rows := input.Span{Start: max(wanted.Start, f.starts[i]), End: min(wanted.End, f.starts[i+1])}
			s.Chunks = append(s.Chunks, cutGroup(i, rows)...)
		}
	}
	s.Read = func(c shard.Chunk, out *shard.Sink, w *frame.Worker) error {
		return guard(in.Name, func() error { return f.read(in, c, out, w) })
	}
	return s, nil
}

// ChunkRows is about the most rows in a chunk, so that threads can share a large row group. Tests lower it.
var ChunkRows int64 = 1 << 18

// cutGroup cuts some rows of a row group evenly.
func cutGroup(group int, rows input.Span) (chunks []shard.Chunk) {
	const mostChunks = 16 // each passes over the headers of all the pages before it
	length := rows.End - rows.Start
	n := min((length+ChunkRows-1)/ChunkRows, mostChunks)
	for k := range n {
		lo := rows.Start + k*length/n
		hi := rows.Start + (k+1)*length/n
		chunks = append(chunks, shard.Chunk{Start: int64(group), Line: int(lo) + 1, Rows: int(hi - lo)})
	}
	return chunks
}

// footerMemory estimates the memory of a file's footer from its stored length, which is in the file's last 8 bytes.
func footerMemory(in *input.File) int {
	const expansion = 10
	var length [4]byte
	_, _ = in.ReadAt(length[:], in.Size()-8) // an error is left for the reading of the footer
	return expansion * int(binary.LittleEndian.Uint32(length[:]))
}

func readFooter(in *input.File) (*footer, error) {
	// A small buffer has most of a page read straight into its place.
	file, err := parquet.OpenFile(in, in.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.ReadBufferSize(1<<13), parquet.FileCompressionCodecs(snappyOrEmpty{&parquet.Snappy}))
	if err != nil {
		return nil, damaged(in.Name, err)
	}
	f := &footer{file: file, starts: []int64{0}}
	indices := pandasIndices(file)
	durations, err := durationUnits(file)
	if err != nil {
		return nil, damaged(in.Name, err)
	}
	for _, node := range file.Root().Columns() {
		c, p := describe(node, file.RowGroups())
		if unit := durations[c.Name]; unit != "" {
			c.Unit, p.unit = unit, unit
		}
		c.Index = unnamedIndex.MatchString(c.Name) || slices.Contains(indices, any(c.Name))
		f.header = append(f.header, c)
		f.columns = append(f.columns, p)
	}
	if len(f.columns) == 0 {
		return nil, fmt.Errorf("%s has no columns", in.Name)
	}
	const mostRowsPerByte = 1 << 12
	rows := int64(0)
	for _, group := range file.RowGroups() {
		if n := group.NumRows(); n < 0 || n > min(frame.MaxRows, in.Size()*mostRowsPerByte)-rows {
			return nil, damaged(in.Name, fmt.Sprintf("it claims %d rows in %d bytes", n, in.Size()))
		}
		rows += group.NumRows()
		f.starts = append(f.starts, rows)
	}
	return f, nil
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

func describe(node *parquet.Column, groups []parquet.RowGroup) (frame.Column, column) {
	c := frame.Column{Name: node.Name()}
	if !node.Leaf() || node.Repeated() {
		c.Nested = true
		return c, column{}
	}
	p := column{leaf: node.Index(), number: numberOf(node.Type()), unit: unitOf(node.Type()), typ: node.Type()}
	if p.number == nil {
		c.Kind, c.Boolean = literal.Text, node.Type().Kind() == parquet.Boolean
		return c, p
	}
	p.plain = isPlain(node.Type())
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
func (p column) sampleBounds(values parquet.ColumnChunk) (lowest, highest float64) {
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

// isPlain reports whether [numberOf] leaves the values of a type of numbers as they are stored.
func isPlain(t parquet.Type) bool {
	switch l := logicalType(t).(type) {
	case *format.DecimalType, *format.Float16Type:
		return false
	case *format.IntType:
		if !l.IsSigned {
			return false
		}
	}
	return t.Kind() != parquet.Int96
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
