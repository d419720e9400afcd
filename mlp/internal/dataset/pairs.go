package dataset

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// LIBSVM and token files both have a line for each row, with a label and a list.

// A lineParser appends a line's pairs. It reports false for a line that is not a row.
type lineParser func(
	line []byte, format literal.NumberFormat, pairs []schema.Pair,
) (label []byte, _ []schema.Pair, isRow bool, err error)

// A listFile is text whose lines a parser understands.
type listFile struct {
	*textBody
	parse  lineParser
	format literal.NumberFormat
	lacks  string // "labels", if its rows have none
}

func (f *listFile) eachRow(c chunk, w *worker, visit func(line int, label []byte, pairs []schema.Pair) error) error {
	content, err := f.load(c, w)
	var pairs []schema.Pair
	for line := c.Line; len(content) > 0 && err == nil; line++ {
		end := bytes.IndexByte(content, f.newline)
		var label []byte
		var isRow bool
		label, pairs, isRow, err = f.parse(content[:end], f.format, pairs[:0])
		if err == nil && len(pairs) > schema.MaxLength {
			err = fmt.Errorf("the row has more entries than the limit of %d", schema.MaxLength)
		}
		content = content[end+1:]
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", f.name, line, err)
		} else if isRow {
			err = visit(line, label, pairs)
		}
	}
	return err
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// field returns the word that starts text, and the rest.
func field(text []byte) (word, rest []byte) {
	if end := slices.IndexFunc(text, isSpace); end >= 0 {
		return text[:end], text[end:]
	}
	return text, nil
}

// scanIndex reads the digits at text[i], and returns where they end.
func scanIndex(text []byte, i int) (index, end int, err error) {
	for end = i; end < len(text) && text[end]-'0' < 10; end++ {
		index = 10*index + int(text[end]-'0')
		if index > schema.MaxIndex {
			word, _ := field(text[i:])
			return 0, end, fmt.Errorf("the index of %.60q is past the limit of %d", word, schema.MaxIndex)
		}
	}
	return index, end, nil
}

// A listSurvey is what a first reading finds.
type listSurvey struct {
	Rows, Entries   int
	Lowest, Highest int
	Valued          bool
}

func (s *listSurvey) add(other listSurvey) {
	s.Rows += other.Rows
	s.Entries += other.Entries
	s.Lowest = min(s.Lowest, other.Lowest)
	s.Highest = max(s.Highest, other.Highest)
	s.Valued = s.Valued || other.Valued
}

// surveyLists cuts the files into chunks, and notes in each the entries before it. An index of 1 counts as present.
func (l *loader) surveyLists(files []*listFile) (chunks [][]chunk, total listSurvey, err error) {
	var bodies []*textBody
	for _, f := range files {
		bodies = append(bodies, f.textBody)
	}
	total = listSurvey{Lowest: 1, Highest: 1}
	chunks, err = l.cutLines(bodies)
	for i := 0; i < len(files) && err == nil; i++ {
		var surveys []listSurvey
		surveys, err = each(l, len(chunks[i]), func(k int, w *worker) (listSurvey, error) {
			s := listSurvey{Lowest: 1}
			err := files[i].eachRow(chunks[i][k], w, func(_ int, _ []byte, pairs []schema.Pair) error {
				s.Rows, s.Entries = s.Rows+1, s.Entries+len(pairs)
				for _, p := range pairs {
					s.Lowest = min(s.Lowest, p.Index)
					s.Highest = max(s.Highest, p.Index)
					s.Valued = s.Valued || p.Value != 1
				}
				return nil
			})
			return s, err
		})
		for k, s := range surveys {
			chunks[i][k].Entries = [2]int{total.Entries, total.Entries + s.Entries}
			total.add(s)
		}
	}
	return chunks, total, err
}

// listShards returns the shards that keep the files' lists as they are.
func (l *loader) listShards(
	files []*listFile, format schema.Format, chunks [][]chunk, total listSurvey,
) (shards []*shard, err error) {
	e := &schema.Entries{Lowest: total.Lowest, Highest: total.Highest}
	scaled := l.schema != nil && l.schema.Lists != nil && l.schema.Lists.Exponents != nil
	index, err := l.newArray(files[0].name, simd.Float32, total.Entries) // of the size of an int32
	e.Index = simd.As[int32](index.Bytes)[:index.Rows]
	if err == nil && (total.Valued || scaled) {
		e.Values, err = l.newArray(files[0].name, l.element(), total.Entries)
	}
	columns := []column{startColumn: {name: "start"}, lengthColumn: {name: "length"}, labelColumn: {name: "label"}}
	for i, f := range files {
		shards = append(shards, &shard{
			source: f.name, columns: columns, named: true, numeric: format == schema.LIBSVM,
			sparse: true, lists: format, entries: e, targets: []int{labelColumn},
			lacks: f.lacks, chunks: chunks[i], unit: "line",
			read: func(c chunk, out *sink, w *worker) error { return f.readLists(c, out, w, e) },
		})
	}
	return shards, err
}

func (f *listFile) readLists(c chunk, out *sink, w *worker, e *schema.Entries) error {
	at := c.Entries[0]
	return f.eachRow(c, w, func(line int, label []byte, pairs []schema.Pair) error {
		out.line = line
		out.row[startColumn] = float64(at)
		out.row[lengthColumn] = float64(len(pairs))
		for _, p := range pairs {
			switch {
			case at == c.Entries[1] || p.Index < e.Lowest || p.Index > e.Highest:
				return out.errorf("the file changed while it was read")
			case p.Text != nil || math.Abs(p.Value) > math.MaxFloat32:
				return out.errorf("the value of index %d is not a finite number", p.Index)
			case e.Values.Columns > 0:
				e.Values.Set(at, 0, p.Value)
			}
			e.Index[at] = int32(p.Index)
			at++
		}
		if err := out.cell(labelColumn, label); err != nil {
			return err
		}
		return out.endRow()
	})
}
