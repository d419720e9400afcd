package shard

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A format that is stored by columns gives a chunk one whole column at a time. Writing that straight into the rows
// would pass over all the chunk's memory for each column. So the rows are cut into tiles, and a tile first holds
// its cells column by column. Once all are there, each tile is transposed where it lies, within the cache.

// A tile has about tileBytes, but at least leastTileRows.
const tileBytes, leastTileRows = 1 << 16, 16

// A ColumnSink takes the cells of one column of a chunk, in order. The sink's Line is that of the next cell.
type ColumnSink struct {
	*Sink
	// First and End are the lines whose cells are wanted.
	First, End int

	j     int // the column in the frame
	tiles simd.Table
	// The column's cells in the current tile, as one row, and how many of them are stored.
	run    simd.Table
	filled int
	copies map[int]*columnText // by column
}

// A Memo is what a cell has meant, so that an equal cell need not be read again. Its zero value is not Known.
type Memo struct {
	Known bool
	entry
}

// A columnText is the cells of a copied column, end to end.
type columnText struct {
	text []byte
	ends []int
}

// ByColumns fills the chunk, in place of calls of [Sink.EndRow]. It calls read for each column k of the file
// that is used, which must give just the cells that are wanted.
func (s *Sink) ByColumns(w *frame.Worker, read func(k int, c *ColumnSink) error) error {
	c := s.newColumnSink()
	if c.First == c.End {
		return nil
	}
	for k, j := range s.Place.Columns {
		if err := c.fill(j, func() error { return read(k, c) }); err != nil {
			return err
		}
	}
	for k, j := range s.Place.partitionColumns {
		if err := c.fill(j, func() error { return c.repeatText(s.Place.shard.partitionValues[k]) }); err != nil {
			return err
		}
	}
	c.transposeTiles(w)
	c.emitCopies()
	s.Rows = c.End - c.First
	s.FirstLine = c.First
	for row := max(s.Rows-footerRows, 0); row < s.Rows; row++ {
		s.LastLines[row%footerRows] = c.First + row
	}
	return nil
}

func (s *Sink) newColumnSink() *ColumnSink {
	c := &ColumnSink{Sink: s, First: s.Place.Line, End: s.Place.Line + s.Place.Rows, copies: map[int]*columnText{}}
	// Totals are at the top or the bottom of a chunk.
	omitted := s.Place.omitted
	if omitted.Start == c.First {
		c.First = omitted.End
	} else if omitted.Start < omitted.End {
		c.End = omitted.Start
	}
	c.tiles = s.Frame.Tables[0]
	c.tiles.Bytes = c.tiles.RowBytes(s.Place.First, s.Place.First+c.End-c.First)
	c.tiles.Rows = c.End - c.First
	return c
}

func (c *ColumnSink) tileRows() int {
	rows := tileBytes / (c.tiles.Columns * c.tiles.Element.Size())
	// An odd number of cache lines keeps a tile's columns in different sets of the cache.
	return (rows/leastTileRows | 1) * leastTileRows
}

// fill has column j read, or else clears it.
func (c *ColumnSink) fill(j int, read func() error) error {
	c.j = j
	c.Line = c.First
	c.Row[j] = 0
	c.run.Columns = 0
	c.filled = 0
	column := &c.Frame.Columns[j]
	if column.Copied {
		c.copies[j] = new(columnText)
	}
	if column.Kind != literal.Skipped || column.Copied {
		return read()
	}
	for c.Line < c.End {
		n := c.room()
		clear(c.run.RowBytes(0, 1))
		c.advance(n)
	}
	return nil
}

// room returns how many more cells the run takes. It moves on to the next tile if that is none.
func (c *ColumnSink) room() int {
	if c.filled == c.run.Columns {
		c.nextTile()
	}
	return c.run.Columns - c.filled
}

func (c *ColumnSink) nextTile() {
	first := c.Line - c.First
	rows := min(c.tileRows(), c.tiles.Rows-first)
	tile := c.tiles.RowBytes(first, first+rows)
	c.run = simd.Table{
		Bytes:   tile[c.j*rows*c.tiles.Element.Size():],
		Element: c.tiles.Element,
		Rows:    1, Columns: rows, Stride: rows,
	}
	c.filled = 0
}

func (c *ColumnSink) advance(cells int) {
	c.filled += cells
	c.Line += cells
}

// Column returns the number of the frame's column that is being filled.
func (c *ColumnSink) Column() int { return c.j }

// EndCell stores what [Sink.Cell] or [Sink.Number] has just taken.
func (c *ColumnSink) EndCell() Memo {
	memo := Memo{Known: true, entry: c.taken}
	memo.code = c.Row[c.j]
	c.taken = entry{}
	c.store(memo.code)
	return memo
}

// Repeat stores a cell that equals an earlier one of the column.
func (c *ColumnSink) Repeat(memo *Memo) {
	if memo.missing || memo.word {
		c.tallyOf(c.j).count(memo.entry)
	}
	c.store(memo.code)
}

func (c *ColumnSink) store(x float64) {
	c.room()
	c.run.Set(0, c.filled, x)
	c.advance(1)
}

// A Number is a type that a column of plain numbers may have in a file.
type Number interface {
	int32 | int64 | float32 | float64
}

// Numbers stores a run of cells, in a column of which [Sink.TakesPlainNumbers] holds.
func (c *ColumnSink) Numbers[T Number](values []T) error {
	_, areFloat32 := any(T(0)).(float32)
	for len(values) > 0 {
		n := min(c.room(), len(values))
		var stored int
		switch {
		case c.run.Element == simd.Float64:
			stored = convertInRange(simd.As[float64](c.run.Bytes)[c.filled:], values[:n])
		case areFloat32:
			stored = copyFinite(simd.As[uint32](c.run.Bytes)[c.filled:], simd.As[uint32](values[:n]))
		default:
			stored = convertInRange(simd.As[float32](c.run.Bytes)[c.filled:], values[:n])
		}
		c.advance(stored)
		if stored < n {
			return c.tooLarge(c.j, float64(values[stored]))
		}
		values = values[n:]
	}
	return nil
}

// convertInRange stops at a number that a float32 cannot hold, and returns how many it has converted.
func convertInRange[To simd.Float, From Number](dst []To, src []From) int {
	dst = dst[:len(src)]
	for i, value := range src {
		x := float64(value)
		if x > math.MaxFloat32 || x < -math.MaxFloat32 {
			return i
		}
		dst[i] = To(x)
	}
	return len(src)
}

// copyFinite is convertInRange for the bits of float32s.
func copyFinite(dst, src []uint32) int {
	const infinity = 0xff << 24 // without its sign
	copy(dst, src)
	// Adding 1 to the exponent of an infinity or a NaN carries into the sign. That shows for two numbers at once.
	const exponents, lowestBits, signs = 0x7f800000_7f800000, 0x00800000_00800000, 0x80000000_80000000
	var carries uint64
	for _, pair := range simd.As[uint64](src) {
		carries |= pair&exponents + lowestBits
	}
	if carries&signs == 0 && src[len(src)-1]<<1 != infinity {
		return len(src)
	}
	for i, bits := range src {
		if bits<<1 == infinity {
			return i
		}
	}
	return len(src)
}

// Copy takes the text of the next cell of a copied column.
func (c *ColumnSink) Copy(content []byte) {
	column := c.copies[c.j]
	column.text = append(column.text, content...)
	column.ends = append(column.ends, len(column.text))
}

// repeatText fills the column with one text.
func (c *ColumnSink) repeatText(content []byte) error {
	if err := c.Cell(c.j, content); err != nil {
		return err
	}
	memo := c.EndCell()
	for c.Line < c.End {
		c.Repeat(&memo)
	}
	if c.Frame.Columns[c.j].Copied {
		for range c.tiles.Rows {
			c.Copy(content)
		}
	}
	return nil
}

// emitCopies gives the copier the copied columns row by row.
func (c *ColumnSink) emitCopies() {
	if c.Copier == nil {
		return
	}
	for row := range c.tiles.Rows {
		for _, j := range c.Frame.Copied {
			column := c.copies[j]
			start := 0
			if row > 0 {
				start = column.ends[row-1]
			}
			c.Copier.Set(j, column.text[start:column.ends[row]])
		}
		c.Copier.EndRow()
	}
}

func (c *ColumnSink) transposeTiles(w *frame.Worker) {
	for first := 0; first < c.tiles.Rows; first += c.tileRows() {
		rows := min(c.tileRows(), c.tiles.Rows-first)
		tile := c.tiles.RowBytes(first, first+rows)
		byColumns := w.Bytes(len(tile))
		copy(byColumns, tile)
		if c.tiles.Element == simd.Float32 {
			transpose(simd.As[float32](tile), simd.As[float32](byColumns), rows)
		} else {
			transpose(simd.As[float64](tile), simd.As[float64](byColumns), rows)
		}
	}
}

// transpose lays out by rows the cells that src has by columns.
func transpose[T simd.Float](dst, src []T, rows int) {
	columns := len(src) / rows
	j := 0
	for ; j+4 <= columns; j += 4 {
		a := src[j*rows:][:rows]
		b := src[(j+1)*rows:][:rows]
		c := src[(j+2)*rows:][:rows]
		d := src[(j+3)*rows:][:rows]
		for i := range a {
			four := (*[4]T)(dst[i*columns+j:])
			four[0], four[1] = a[i], b[i]
			four[2], four[3] = c[i], d[i]
		}
	}
	for ; j < columns; j++ {
		for i, x := range src[j*rows:][:rows] {
			dst[i*columns+j] = x
		}
	}
}
