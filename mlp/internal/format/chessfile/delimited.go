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

// A dialect is what the first rows of delimited text show.
type dialect struct {
	separator byte
	start     int64
	line      int
	names     []string // nil if there is no header
	rows      [][]string
}

// openDelimited opens text with a FEN in each row.
func openDelimited(f *file, env *input.Env, o *Options) error {
	const usualBytes = 1 << 18
	f.body = lines.NewBody(f.File)
	d, err := input.Once(f.File, usualBytes, func() (*dialect, error) {
		return findDialect(&csv.File{Body: f.body, EveryRow: env.EveryRow})
	})
	if err != nil {
		return err
	}
	f.body.Separator = d.separator
	f.body.Start, f.body.Line = d.start, d.line
	f.read = func(r *reading) error { return f.readDelimited(r, env.EveryRow) }
	return f.findColumns(d.names, d.rows, env.EveryRow, o)
}

// findDialect finds the first position. The row above it is a header if it has as many fields.
func findDialect(text *csv.File) (*dialect, error) {
	sample, err := text.Sample()
	if err != nil {
		return nil, err
	}
	records, _ := text.ChooseSeparator(sample)
	d := &dialect{separator: text.Separator}
	if d.separator == ' ' { // those of the FEN itself
		d.separator = ','
		records = text.Split(sample, d.separator)
	}
	first := slices.IndexFunc(records, func(r csv.Record) bool { return hasFEN(r.Fields) })
	if first < 0 {
		return nil, noFEN(text.Name)
	}
	d.start, d.line = records[first].Start, records[first].Line
	if first > 0 && len(records[first-1].Fields) == len(records[first].Fields) {
		d.names = records[first-1].Fields
	}
	for _, r := range records[first:] {
		d.rows = append(d.rows, r.Fields)
	}
	return d, nil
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
