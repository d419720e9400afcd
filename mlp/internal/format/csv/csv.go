// Package csv reads delimited text as people save it, and works out its dialect from the first rows.
package csv

import (
	"bytes"
	"fmt"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A File is delimited text whose dialect is known.
type File struct {
	*lines.Body
	format literal.NumberFormat
	// unmarked says that the first rows have only whole numbers, so a later point may mark decimals or thousands.
	unmarked bool
	// EveryRow says that a row of empty fields is a row of missing values, and not a gap in the table.
	EveryRow bool
}

// Open works out each file's dialect from its first rows, and cuts the file into chunks of whole records.
func Open(env *input.Env, inputs []*input.File) ([]*shard.Shard, error) {
	var shards []*shard.Shard
	var bodies []*lines.Body
	for _, in := range inputs {
		file, h, err := dialectOf(env, in)
		if err != nil {
			return nil, err
		}
		if len(shards) == 0 {
			env.Notef("%s", file.describe(&h))
		}
		shards = append(shards, &shard.Shard{Header: h, Unit: "line", Read: file.read})
		bodies = append(bodies, file.Body)
	}
	chunks, err := lines.Cut(env, bodies)
	for i := range chunks {
		shards[i].Chunks = chunks[i]
	}
	return shards, err
}

func (f *File) describe(h *frame.Header) string {
	names := map[byte]string{',': "commas", ';': "semicolons", '\t': "tabs", '|': "bars", ' ': "spaces"}
	about := fmt.Sprintf("%s: separated by %s", f.Name, names[f.Separator])
	if len(h.Columns) == 1 {
		about = f.Name + ": one column"
	}
	if f.format.Comma {
		about += ", with decimal commas"
	}
	if !h.Named {
		about += ", no header"
	}
	return fmt.Sprintf("%s; rows start on line %d", about, f.Line)
}

func (f *File) read(c shard.Chunk, out *shard.Sink, w *frame.Worker) error {
	content, err := f.Load(c, w)
	if err != nil {
		return err
	}
	s := &lines.Scanner{Text: content, Separator: f.Separator, Newline: f.Newline, Line: c.Line}
	out.Format.Comma = f.format.Comma
	out.Format.Grouped = f.format.Grouped
	out.Format.Unmarked = f.unmarked
	r := newRecordReader(s, out)
	lastText := len(bytes.TrimRight(content, " \t\r\n"))
	for !s.Done() {
		out.Line = s.Line
		end, hasFields := s.BlankLine()
		if end < 0 {
			if err := r.read(); err != nil {
				return err
			}
			continue
		}
		// With one column, an empty line is an empty cell, unless it is below the table.
		isCell := len(out.Place.Columns) == 1 && (s.At < lastText || c.End < f.Size())
		s.At = end
		s.Line++
		if f.EveryRow && (hasFields || isCell) {
			if err := out.EmptyRow(); err != nil {
				return err
			}
		}
	}
	return nil
}
