package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Record is one of a file's first rows.
type Record struct {
	Fields []string
	Line   int
	Start  int64 // offset in the file
	end    int64
	next   int // line
}

const (
	// SampleRecords is the most records that a dialect is worked out from.
	SampleRecords = 1000
	leastRecords  = 8 // that the sample should have, however long the lines are
)

// dialectOf sniffs a file once, however many of its parts are read.
func dialectOf(env *input.Env, in *input.File) (*File, frame.Header, error) {
	type dialect struct {
		file   File
		body   lines.Body
		header frame.Header
	}
	const bytesForEach = 32 // of a header in memory, for each byte of a line
	firstLine, _, _ := bytes.Cut(in.Head(), []byte("\n"))
	d, err := input.Once(in, bytesForEach*len(firstLine), func() (dialect, error) {
		f, h, err := sniffDialect(env, in)
		if err != nil {
			return dialect{}, err
		}
		d := dialect{*f, *f.Body, h}
		d.file.Body, d.body.File = nil, nil // a cache must not keep the file's content
		return d, nil
	})
	d.body.File = in
	d.file.Body = &d.body
	d.header.Columns = slices.Clone(d.header.Columns)
	return &d.file, d.header, err
}

// sniffDialect works out a file's separator, title lines, header, decimal mark and column kinds from its first rows.
func sniffDialect(env *input.Env, in *input.File) (*File, frame.Header, error) {
	f := &File{Body: lines.NewBody(in), EveryRow: env.EveryRow}
	sample, err := f.Sample()
	if err != nil {
		return nil, frame.Header{}, err
	}
	records, width := f.ChooseSeparator(sample)
	if len(records) == 0 {
		return nil, frame.Header{}, fmt.Errorf("%s has no rows", in.Name)
	}
	if width > frame.MaxColumns {
		return nil, frame.Header{}, fmt.Errorf("%s has %d columns, and the limit is %d",
			in.Name, width, frame.MaxColumns)
	}
	if width > 1 {
		single, err := isOneColumn(env, f, records)
		if err != nil {
			return nil, frame.Header{}, err
		}
		if single {
			f.Separator = '\t'
			records = f.Split(sample, f.Separator)
			width = 1
		}
	}
	if err := f.chooseDecimalMark(records, width, env.Decimal); err != nil {
		return nil, frame.Header{}, err
	}
	f.SpansLines = slices.ContainsFunc(records, func(r Record) bool { return r.next > r.Line+1 })
	h := frame.Header{Source: in.Name, Columns: frame.Numbered(width)}
	top := records[0].Line
	records, h.Named = findTable(env, records, width, f.format)
	switch first := records[0]; {
	case h.Named:
		if err := nameColumns(&h, first); err != nil {
			return nil, frame.Header{}, err
		}
		f.Start = min(first.end, in.Size())
		f.Line = first.next
		records = records[1:]
	case first.Line > top || !f.EveryRow: // or else empty rows may come first
		f.Start = first.Start
		f.Line = first.Line
	}
	for j := range h.Columns {
		h.Columns[j].Guess(cellsOf(records, j), f.format)
		if h.Columns[j].Kind == literal.Text && !env.LegacyRules {
			guessTimes(&h, records, j)
		}
	}
	return f, h, nil
}

// isOneColumn reports whether what seem to be separators are part of the values, for a model of one input.
func isOneColumn(env *input.Env, f *File, records []Record) (bool, error) {
	s := env.Schema
	if s == nil || len(s.Inputs) != 1 || !env.EveryRow || f.Separator == '\t' {
		return false, nil
	}
	first := records[0]
	if s.Named && len(first.Fields) == 1 && literal.Fold(first.Fields[0]) == literal.Fold(s.Inputs[0].Name) {
		return true, nil
	}
	if categories := s.Inputs[0].Categories; categories != nil {
		return literal.NewLookup(categories).Find(strings.Join(first.Fields, string(f.Separator))) >= 0, nil
	}
	if f.Separator != ',' || env.Decimal == input.DecimalPoint {
		return false, nil
	}
	for _, r := range records {
		if len(r.Fields) > 1 && !commaNumber.MatchString(strings.Join(r.Fields, ",")) {
			return false, nil
		}
	}
	// Without a header, a file that was trained on has the same look.
	if env.Decimal == "" && s.Named {
		return false, fmt.Errorf("%s, line %d: the comma may mark decimals or separate two columns; "+
			"add a header, or say --decimal point or --decimal comma", f.Name, first.Line)
	}
	return env.Decimal == input.DecimalComma, nil
}

// Sample returns the first whole lines.
func (f *File) Sample() ([]byte, error) {
	head := f.Head()
	for int64(len(head)) < min(f.Size(), lines.MaxLineBytes) && bytes.Count(head, []byte{f.Newline}) < leastRecords {
		head = make([]byte, min(f.Size(), 4*int64(len(head))))
		if err := f.Fill(head, 0); err != nil {
			return nil, err
		}
	}
	if int64(len(head)) == f.Size() {
		return append(slices.Clip(head[f.Start:]), f.Newline), nil
	}
	end := bytes.LastIndexByte(head, f.Newline)
	if end < 0 {
		return nil, f.LineTooLong(1)
	}
	return head[f.Start : end+1], nil
}

// Split returns the first records of a sample, as a separator divides them.
func (f *File) Split(sample []byte, separator byte) (records []Record) {
	s := &lines.Scanner{Text: sample, Separator: separator, Newline: f.Newline, Line: 1}
	for s.SkipBlankLines(); !s.Done() && len(records) < SampleRecords; s.SkipBlankLines() {
		r := Record{Line: s.Line, Start: f.Start + int64(s.At)}
		for last := false; !last; {
			var content []byte
			content, last = s.Field()
			r.Fields = append(r.Fields, strings.TrimSpace(frame.Decode(content)))
		}
		r.end, r.next = f.Start+int64(s.At), s.Line
		if s.Problem != "" {
			r.Fields, s.Problem = r.Fields[:1], ""
		}
		records = append(records, r)
	}
	return records
}

// ChooseSeparator takes the one that gives most rows the same number of fields.
// A comma ranks low, as it may be a decimal mark; a space is the last resort.
func (f *File) ChooseSeparator(sample []byte) (records []Record, width int) {
	f.Separator, width = ',', 1
	byComma := f.Split(sample, ',')
	records, best := byComma, 0
	for _, separator := range []byte("\t;|, ") {
		candidates, counts := f.Split(sample, separator), map[int]int{}
		usual := 0
		for _, r := range candidates {
			counts[len(r.Fields)]++
			if counts[len(r.Fields)] >= counts[usual] {
				usual = len(r.Fields)
			}
		}
		// Title lines may favour a wrong separator by a few rows.
		if margin := min(best/10, 5); usual > 1 && counts[usual] > best+margin && (separator != ' ' || best == 0) {
			f.Separator = separator
			records = candidates
			width = usual
			best = counts[usual]
		}
	}
	// A separator that the header lacks is part of the fields, if commas split all rows alike.
	if width > 1 && len(records[0].Fields) == 1 && len(byComma) > 1 {
		n := len(byComma[0].Fields)
		if n > 1 && !slices.ContainsFunc(byComma, func(r Record) bool { return len(r.Fields) != n }) {
			f.Separator = ','
			records = byComma
			width = n
		}
	}
	return records, width
}

// guessTimes has column j read as times if most of the first rows have one.
func guessTimes(h *frame.Header, records []Record, j int) {
	times, others := 0, 0
	lowest, highest := math.Inf(1), math.Inf(-1)
	order := ""
	for _, r := range records {
		if j >= len(r.Fields) {
			continue
		}
		if t, ok := literal.ParseTime([]byte(r.Fields[j]), ""); ok {
			times++
			lowest, highest = min(lowest, t.Seconds), max(highest, t.Seconds)
			order = cmp.Or(order, t.Order)
		} else if r.Fields[j] != "" {
			others++
		}
	}
	if times > others {
		c := &h.Columns[j]
		c.ExpectTimes()
		c.Wide = schema.NeedsFloat64(highest, highest-lowest)
		h.DateOrder = cmp.Or(h.DateOrder, order)
	}
}

// cellsOf returns field j of the records that have one.
func cellsOf(records []Record, j int) []string {
	var cells []string
	for _, r := range records {
		if j < len(r.Fields) {
			cells = append(cells, r.Fields[j])
		}
	}
	return cells
}
