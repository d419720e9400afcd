package libsvm

import (
	"bytes"
	"fmt"
	"math"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// LIBSVM and token files both have a line for each row, with a label and a list.

// A lineParser appends a line's pairs. It reports false for a line that is not a row.
// Without a format, it may pass over the values.
type lineParser func(
	line []byte, format *literal.NumberFormat, pairs []schema.Pair,
) (label []byte, _ []schema.Pair, isRow bool, err error)

// A listFile is text whose lines a parser understands.
type listFile struct {
	*lines.Body
	parse  lineParser
	format *literal.NumberFormat
	lacks  string // "labels", if its rows have none
}

func (f *listFile) eachRow(
	c shard.Chunk, w *frame.Worker, visit func(line int, label []byte, pairs []schema.Pair) error,
) error {
	content, err := f.Load(c, w)
	var pairs []schema.Pair
	for line := c.Line; len(content) > 0 && err == nil; line++ {
		end := bytes.IndexByte(content, f.Newline)
		var label []byte
		var isRow bool
		label, pairs, isRow, err = f.parse(content[:end], f.format, pairs[:0])
		if err == nil && len(pairs) > schema.MaxLength {
			err = fmt.Errorf("the row has more entries than the limit of %d", schema.MaxLength)
		}
		content = content[end+1:]
		if err != nil {
			return fmt.Errorf("%s, line %d: %w", f.Name, line, err)
		} else if isRow {
			err = visit(line, label, pairs)
		}
	}
	return err
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// field returns the word that starts text, and the rest.
func field(text []byte) (word, rest []byte) {
	for end, c := range text {
		if c <= ' ' && isSpace(c) {
			return text[:end], text[end:]
		}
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
func surveyLists(env *input.Env, files []*listFile) (chunks [][]shard.Chunk, total listSurvey, err error) {
	var bodies []*lines.Body
	for _, f := range files {
		bodies = append(bodies, f.Body)
	}
	total = listSurvey{Lowest: 1, Highest: 1}
	chunks, err = lines.Cut(env, bodies)
	for i := 0; i < len(files) && err == nil; i++ {
		var surveys []listSurvey
		surveys, err = frame.Each(env, len(chunks[i]), func(k int, w *frame.Worker) (listSurvey, error) {
			s := listSurvey{Lowest: 1}
			file := *files[i]
			err := file.eachRow(chunks[i][k], w, func(_ int, _ []byte, pairs []schema.Pair) error {
				s.Rows, s.Entries = s.Rows+1, s.Entries+len(pairs)
				for _, p := range pairs {
					s.Lowest = min(s.Lowest, p.Index)
					s.Highest = max(s.Highest, p.Index)
					s.Valued = s.Valued || p.Value != 1
				}
				if s.Valued { // so further values can wait for the second reading
					file.format = nil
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
func listShards(env *input.Env,
	files []*listFile, format schema.Format, chunks [][]shard.Chunk, total listSurvey,
) (shards []*shard.Shard, err error) {
	e := &schema.Entries{Lowest: total.Lowest, Highest: total.Highest}
	scaled := env.Schema != nil && env.Schema.Lists != nil && env.Schema.Lists.Exponents != nil
	index, err := env.NewArray(files[0].Name, simd.Float32, total.Entries) // of the size of an int32
	e.Index = simd.As[int32](index.Bytes)[:index.Rows]
	if err == nil && (total.Valued || scaled) {
		e.Values, err = env.NewArray(files[0].Name, env.Element(), total.Entries)
	}
	columns := []frame.Column{
		frame.StartColumn:  {Name: "start"},
		frame.LengthColumn: {Name: "length"},
		frame.LabelColumn:  {Name: "label"},
	}
	for i, f := range files {
		shards = append(shards, &shard.Shard{
			Source: f.Name, Columns: columns, Named: true, Numeric: format == schema.LIBSVM,
			Sparse: true, Lists: format, Entries: e, Targets: []int{frame.LabelColumn},
			Lacks: f.lacks, Chunks: chunks[i], Unit: "line",
			Read: func(c shard.Chunk, out *shard.Sink, w *frame.Worker) error { return f.readLists(c, out, w, e) },
		})
	}
	return shards, err
}

func (f *listFile) readLists(c shard.Chunk, out *shard.Sink, w *frame.Worker, e *schema.Entries) error {
	at := c.Entries[0]
	return f.eachRow(c, w, func(line int, label []byte, pairs []schema.Pair) error {
		out.Line = line
		out.Row[frame.StartColumn] = float64(at)
		out.Row[frame.LengthColumn] = float64(len(pairs))
		for _, p := range pairs {
			switch {
			case at == c.Entries[1] || p.Index < e.Lowest || p.Index > e.Highest:
				return out.Errorf("the file changed while it was read")
			case p.Text != nil || math.Abs(p.Value) > math.MaxFloat32:
				return out.Errorf("the value of index %d is not a finite number", p.Index)
			case e.Values.Columns > 0:
				e.Values.Set(at, 0, p.Value)
			}
			e.Index[at] = int32(p.Index)
			at++
		}
		if err := out.Cell(frame.LabelColumn, label); err != nil {
			return err
		}
		return out.EndRow()
	})
}
