package dataset

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Blocks is data that is read a few spans of bytes at a time. A sample of it is loaded as any data is, and its schema
// and settings then serve for all the blocks. Several goroutines may read blocks at once.
type Blocks struct {
	Shape

	catalog *input.Catalog
	gauge   gauge
	window  int
	holes   []input.Span // the validation rows
	sample  *Dataset
}

// A Shape is what a sample shows of some data.
type Shape struct {
	// Bytes is how many of the files' first bytes have the rows to read, and Rows an estimate of their number.
	Bytes int64
	Rows  int
	// MemoryPerByte is about the memory of the rows in a byte of the files.
	MemoryPerByte float64
	// Grain is about how many bytes of the files it takes to read even a few rows.
	Grain int64
	// Runs is the number of classes, if like targets stand together, and otherwise 0.
	Runs int
}

// A Block is the rows of some spans. Its set is nil if there are none.
type Block struct {
	*sampler.Set
	Copies *frame.Copies
	// LeftOut counts the rows that lack a target, or whose class the schema lacks. UnknownClass counts the latter.
	LeftOut, UnknownClass int
	Warnings              []string
}

// Size returns the bytes of the files.
func (b *Blocks) Size() int64 { return b.catalog.Size() }

// BytesRead returns how many bytes this process has read from the files.
func (b *Blocks) BytesRead() int64 { return b.catalog.BytesRead() }

// Schema returns the sample's.
func (b *Blocks) Schema() *schema.Schema { return b.sample.Schema }

// Read returns the rows of some spans, whose edges may move by a slack. They last until the arena is reset.
func (b *Blocks) Read(spans []input.Span, slack int64, arena *frame.Arena) (*Block, error) {
	parts := &input.Selection{Catalog: b.catalog, Spans: spans, Slack: slack, Holes: b.holes}
	return b.sample.readBlock(parts, b.catalog.Path, arena)
}

// Explain returns the error of spans that could not be read, with its file and its line.
// That may mean reading a file from its start.
func (b *Blocks) Explain(spans []input.Span, slack int64, failure error) error {
	var arena frame.Arena
	for _, span := range spans {
		for _, piece := range b.catalog.ByFile(span) {
			parts := &input.Selection{Catalog: b.catalog, Spans: []input.Span{piece}, Slack: slack, Holes: b.holes}
			if err := explain(b.sample, parts, &arena); err != nil {
				return err
			}
		}
	}
	return failure
}

// explain reads a part of one file, and counts the lines before it if that fails.
func explain(d *Dataset, parts *input.Selection, arena *frame.Arena) error {
	name := parts.Catalog.NameAt(parts.Spans[0].Start)
	arena.Reset()
	_, err := d.readBlock(parts, name, arena)
	if err == nil || errors.As(err, new(*NewClassesError)) {
		return nil
	}
	parts.CountsLines = true
	_, err = d.readBlock(parts, name, arena)
	return err
}

// readBlock reads parts of files as the data set's own rows were read, but on one thread.
func (d *Dataset) readBlock(parts input.Opener, name string, arena *frame.Arena) (*Block, error) {
	env := *d.loader.Env
	env.Store = frame.NewStore(frame.Alone{}, math.MaxInt)
	env.Arena = arena
	env.Parts = parts
	defer env.Close()
	l := *d.loader
	l.Env = &env
	l.trains = d.Train != nil

	read := &Dataset{Schema: d.Schema}
	set, err := l.loadWhole(read, &input.Request{Path: name})
	if err != nil && !errors.Is(err, input.ErrNoRows) {
		return nil, err
	}
	block := &Block{Copies: read.Copies, LeftOut: l.Dropped, Warnings: l.Warnings}
	if err == nil {
		block.UnknownClass = set.UnknownClass
	}
	if err == nil && set.Rows() > 0 {
		block.Set = set
	}
	return block, nil
}

// examine surveys a frame that is read for a schema, and warns of drift. Of a block, whose drift the sample has
// shown, it finds only what encoding needs: that no cell is missing, as is usual, or else the whole survey.
func (l *loader) examine(f *frame.Frame, s *schema.Schema, b binding) (*survey, error) {
	isBlock := l.Arena != nil
	if isBlock && !slices.ContainsFunc(f.Tables, hasUnusualCell) {
		return &survey{Summaries: make([]summary, len(f.Columns))}, nil
	}
	found, err := l.survey(f, sampler.Split{Rows: f.Rows})
	if err != nil || isBlock {
		return found, err
	}
	return found, l.warnOfDrift(f, s, b, found)
}

// hasUnusualCell reports whether a table has NaN, or a number of 2¹²⁸ or more. Adding to an exponent that is too
// large carries into the sign's place.
func hasUnusualCell(t simd.Table) bool {
	cells := t.RowBytes(0, t.Rows)
	exponents, carry := uint64(0x7f800000_7f800000), uint64(0x00800000_00800000)
	signs := uint64(0x80000000_80000000)
	switch {
	case t.Element == simd.Uint8:
		return false
	case t.Element == simd.Float64:
		exponents, carry = 0x7ff<<52, (0x800-1023-127)<<52
		signs = 1 << 63
	case len(cells)%8 > 0 && !simd.Finite(t.At(t.Rows-1, t.Columns-1)):
		return true
	}
	words := simd.As[uint64](cells)
	var all uint64
	for ; len(words) >= 4; words = words[4:] {
		all |= (words[0]&exponents + carry) | (words[1]&exponents + carry)
		all |= (words[2]&exponents + carry) | (words[3]&exponents + carry)
	}
	for _, word := range words {
		all |= word&exponents + carry
	}
	return all&signs != 0
}

// A NewClassesError says that training rows have classes which the sample lacked.
type NewClassesError struct{ Classes []string }

func (e *NewClassesError) Error() string {
	return "some rows have classes that the model lacks: " + frame.Abridged(e.Classes)
}

// strayClass returns the error for a block's first target that is not a whole number, if the classes all are.
func strayClass(f *frame.Frame, s *schema.Schema, target int) error {
	isStray := func(class string) bool {
		x, isNumber := literal.NumberFormat{}.Parse([]byte(class))
		return !isNumber || literal.NotWhole(x)
	}
	words := f.Columns[target].Words
	if slices.ContainsFunc(s.Classes(), isStray) || !slices.ContainsFunc(words, isStray) {
		return nil
	}
	cell := f.Cells(target)
	for row := range f.Rows {
		if word := words[int(cell(row))]; isStray(word) {
			return fmt.Errorf("%s, row %d, column %q: %.60q is not a whole number, as the classes are",
				f.Source, f.Original(row)+1, f.Columns[target].Name, word)
		}
	}
	return nil
}

// RowBytes returns about the memory of one of the samples' rows, with its target and its entries.
func RowBytes(s *schema.Schema, samples *kernels.Samples) float64 {
	bytes := float64(samples.X.Columns*samples.X.Element.Size() + samples.Y.Columns*samples.Y.Element.Size())
	if s.Lists != nil && !s.IsChess() {
		const entryBytes = 8
		bytes += entryBytes * float64(samples.Sparse.Total) / float64(max(samples.X.Rows, 1))
	}
	return bytes
}
