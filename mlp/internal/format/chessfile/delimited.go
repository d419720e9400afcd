package chessfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/format/csv"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
)

// openDelimited opens text with a FEN in each row. The row above the first is a header if it has as many fields.
func openDelimited(f *file, env *input.Env, o *Options) error {
	f.body = lines.NewBody(f.File)
	text := csv.File{Body: f.body, EveryRow: env.EveryRow}
	sample, err := text.Sample()
	if err != nil {
		return err
	}
	records, _ := text.ChooseSeparator(sample)
	if f.body.Separator == ' ' { // those of the FEN itself
		f.body.Separator = ','
		records = text.Split(sample, f.body.Separator)
	}
	var rows [][]string
	for _, r := range records {
		rows = append(rows, r.Fields)
	}
	first := slices.IndexFunc(rows, hasFEN)
	if first < 0 {
		return noFEN(f.Name)
	}
	f.body.Start, f.body.Line = records[first].Start, records[first].Line
	var names []string
	if first > 0 && len(rows[first-1]) == len(rows[first]) {
		names = rows[first-1]
	}
	f.read = func(r *reading) error { return f.readDelimited(r, env.EveryRow) }
	return f.findColumns(names, rows[first:], env.EveryRow, o)
}

func (f *file) readDelimited(r *reading, everyRow bool) error {
	content, err := f.body.Load(r.Chunk, r.worker)
	if err != nil {
		return err
	}
	s := &lines.Scanner{Text: content, Separator: f.body.Separator, Newline: f.body.Newline}
	current := row{columns: f.columns, reading: r}
	for {
		_, isEmptyRow := s.BlankLine()
		start := s.At
		s.SkipBlankLines()
		if s.Done() {
			return nil
		}
		if isEmptyRow && everyRow {
			return f.onLine(r.Start+int64(start), errors.New("the row has no position"))
		}
		start = s.At
		if err := current.scan(s); err != nil {
			return f.onLine(r.Start+int64(start), err)
		}
		if !current.finish() {
			return nil
		}
	}
}

// scan takes the fields of a record.
func (r *row) scan(s *lines.Scanner) error {
	r.start()
	fields, expected := 0, len(r.header.Columns)
	for last := false; !last; fields++ {
		var content []byte
		content, last = s.Field()
		content = bytes.TrimSpace(content)
		if s.Problem != "" {
			return fmt.Errorf("%s in field %d", s.Problem, fields+1)
		}
		if fields >= expected && len(content) > 0 {
			return fmt.Errorf("there are more than the expected %d fields", expected)
		}
		if err := r.set(fields, content); err != nil {
			return err
		}
	}
	if fields <= max(r.fen, r.score) {
		return fmt.Errorf("there are %d fields, not the expected %d", fields, expected)
	}
	return nil
}
