package dataset

import (
	"bytes"
	"fmt"

	"github.com/convoy/convoy/mlp/internal/literal"
)

// A csvFile is delimited text whose dialect is known.
type csvFile struct {
	*textBody
	format literal.NumberFormat
	// unmarked says that the first rows have only whole numbers, so a later point may mark decimals or thousands.
	unmarked bool
	// everyRow says that a row of empty fields is a row of missing values, and not a gap in the table.
	everyRow bool
}

func (l *loader) openCSV(inputs []*input) ([]*shard, error) {
	var shards []*shard
	var bodies []*textBody
	for _, in := range inputs {
		file, h, err := l.sniff(in)
		if err != nil {
			return nil, err
		}
		if len(shards) == 0 {
			l.notef("%s", file.describe(&h))
		}
		shards = append(shards, &shard{header: h, unit: "line", read: file.read})
		bodies = append(bodies, file.textBody)
	}
	chunks, err := l.cutLines(bodies)
	for i := range chunks {
		shards[i].chunks = chunks[i]
	}
	return shards, err
}

func (f *csvFile) describe(h *header) string {
	names := map[byte]string{',': "commas", ';': "semicolons", '\t': "tabs", '|': "bars", ' ': "spaces"}
	about := fmt.Sprintf("%s: separated by %s", f.name, names[f.separator])
	if len(h.columns) == 1 {
		about = f.name + ": one column"
	}
	if f.format.Comma {
		about += ", with decimal commas"
	}
	if !h.named {
		about += ", no header"
	}
	return fmt.Sprintf("%s; rows start on line %d", about, f.line)
}

func (f *csvFile) read(c chunk, out *sink, w *worker) error {
	content, err := f.load(c, w)
	if err != nil {
		return err
	}
	s := &scanner{text: content, separator: f.separator, newline: f.newline, line: c.Line}
	out.format.Comma = f.format.Comma
	out.format.Grouped = f.format.Grouped
	out.format.Unmarked = f.unmarked
	separatorIsClear := f.separator != ' ' && (f.separator != ',' || !f.format.Comma)
	plain := make([]bool, len(out.place.columns))
	for k, j := range out.place.columns {
		plain[k] = separatorIsClear && out.takesPlainNumbers(j)
	}
	lastText := len(bytes.TrimRight(content, " \t\r\n"))
	for !s.done() {
		out.line = s.line
		end, hasFields := s.blankLine()
		if end < 0 {
			if err := readRecord(s, out, plain); err != nil {
				return err
			}
			continue
		}
		// With one column, an empty line is an empty cell, unless it is below the table.
		isCell := len(plain) == 1 && (s.at < lastText || c.End < f.Size())
		s.at = end
		s.line++
		if f.everyRow && (hasFields || isCell) {
			if err := out.emptyRow(); err != nil {
				return err
			}
		}
	}
	return nil
}

// readRecord takes a short cut for plain numbers that end at a separator or line break.
func readRecord(s *scanner, out *sink, plain []bool) error {
	columns, fields := out.place.columns, 0
	for last := false; !last; fields++ {
		if fields < len(plain) && plain[fields] {
			x, end, ok := out.format.Scan(s.text, s.at)
			if ok && (s.text[end] == s.separator || s.text[end] == s.newline) {
				out.row[columns[fields]] = x
				s.at = end + 1
				last = s.text[end] == s.newline
				if last {
					s.line++
				}
				continue
			}
		}
		var content []byte
		content, last = s.field()
		switch {
		case s.problem != "":
			return out.errorf("%s in field %d", s.problem, fields+1)
		case fields < len(columns):
			if err := out.cell(columns[fields], content); err != nil {
				return err
			}
		case len(bytes.TrimSpace(content)) > 0:
			return out.errorf("there are more than the expected %d fields", len(columns))
		}
	}
	if fields < len(columns) {
		return out.errorf("there are %d fields, not the expected %d", fields, len(columns))
	}
	return out.endRow()
}
