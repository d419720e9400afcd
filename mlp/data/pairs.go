package data

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// LIBSVM and token files both have a line for each row, with a label and a list.

// A pair is an entry of a list. Its text is kept if that is not a plain number.
type pair struct {
	index int
	value float64
	text  []byte
}

// A lineParser appends a line's pairs. It reports false for a line that is not a row.
type lineParser func(line []byte, format numberFormat, pairs []pair) (label []byte, _ []pair, isRow bool, err error)

// A listFile is text whose lines a parser understands.
type listFile struct {
	*textBody
	parse  lineParser
	format numberFormat
	lacks  string // "labels", if its rows have none
}

func (f *listFile) eachRow(c chunk, w *worker, visit func(line int, label []byte, pairs []pair) error) error {
	content, err := f.load(c, w)
	var pairs []pair
	for line := c.Line; len(content) > 0 && err == nil; line++ {
		end := bytes.IndexByte(content, f.newline)
		var label []byte
		var isRow bool
		if label, pairs, isRow, err = f.parse(content[:end], f.format, pairs[:0]); err == nil && len(pairs) > maxLength {
			err = fmt.Errorf("the row has more entries than the limit of %d", maxLength)
		}
		if content = content[end+1:]; err != nil {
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
		if index = 10*index + int(text[end]-'0'); index > maxIndex {
			word, _ := field(text[i:])
			return 0, end, fmt.Errorf("the index of %.60q is past the limit of %d", word, maxIndex)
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
	*s = listSurvey{s.Rows + other.Rows, s.Entries + other.Entries, min(s.Lowest, other.Lowest), max(s.Highest, other.Highest), s.Valued || other.Valued}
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
			err := files[i].eachRow(chunks[i][k], w, func(_ int, _ []byte, pairs []pair) error {
				s.Rows, s.Entries = s.Rows+1, s.Entries+len(pairs)
				for _, p := range pairs {
					s.Lowest, s.Highest, s.Valued = min(s.Lowest, p.index), max(s.Highest, p.index), s.Valued || p.value != 1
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
func (l *loader) listShards(files []*listFile, format Format, chunks [][]chunk, total listSurvey) (shards []*shard, err error) {
	e := &entries{lowest: total.Lowest, highest: total.Highest}
	scaled := l.schema != nil && l.schema.Lists != nil && l.schema.Lists.Exponents != nil
	index, err := l.newArray(files[0].name, simd.Float32, total.Entries) // of the size of an int32
	if e.index = simd.As[int32](index.Bytes)[:index.Rows]; err == nil && (total.Valued || scaled) {
		e.values, err = l.newArray(files[0].name, l.element(), total.Entries)
	}
	columns := []column{startColumn: {name: "start"}, lengthColumn: {name: "length"}, labelColumn: {name: "label"}}
	for i, f := range files {
		shards = append(shards, &shard{
			source: f.name, columns: columns, named: true, numeric: format == LIBSVM,
			sparse: true, lists: format, entries: e, targets: []int{labelColumn},
			lacks: f.lacks, chunks: chunks[i], unit: "line",
			read: func(c chunk, out *sink, w *worker) error { return f.readLists(c, out, w, e) },
		})
	}
	return shards, err
}

func (f *listFile) readLists(c chunk, out *sink, w *worker, e *entries) error {
	at := c.Entries[0]
	return f.eachRow(c, w, func(line int, label []byte, pairs []pair) error {
		out.line, out.row[startColumn], out.row[lengthColumn] = line, float64(at), float64(len(pairs))
		for _, p := range pairs {
			switch {
			case at == c.Entries[1] || p.index < e.lowest || p.index > e.highest:
				return out.errorf("the file changed while it was read")
			case p.text != nil || math.Abs(p.value) > math.MaxFloat32:
				return out.errorf("the value of index %d is not a finite number", p.index)
			case e.values.Columns > 0:
				e.values.Set(at, 0, p.value)
			}
			e.index[at] = int32(p.index)
			at++
		}
		if err := out.cell(labelColumn, label); err != nil {
			return err
		}
		return out.endRow()
	})
}
