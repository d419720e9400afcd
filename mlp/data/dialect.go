package data

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// A record is one of a file's first rows.
type record struct {
	fields []string
	line   int
	start  int64 // offset in the file
	end    int64
	next   int // line
}

const (
	sampleRecords = 1000
	leastRecords  = 8 // that the sample should have, however long the lines are
)

// sniff works out a file's separator, title lines, header, decimal mark and column kinds from its first rows.
func (l *loader) sniff(in *input) (*csvFile, header, error) {
	f := &csvFile{textBody: newTextBody(in), everyRow: l.everyRow}
	sample, err := f.sample()
	if err != nil {
		return nil, header{}, err
	}
	records, width := f.chooseSeparator(sample)
	if len(records) == 0 {
		return nil, header{}, fmt.Errorf("%s has no rows", in.name)
	}
	if width > MaxColumns {
		return nil, header{}, fmt.Errorf("%s has %d columns, and the limit is %d", in.name, width, MaxColumns)
	}
	if width > 1 {
		single, err := l.isOneColumn(f, records)
		if err != nil {
			return nil, header{}, err
		}
		if single {
			f.separator = '\t'
			records = f.split(sample, f.separator)
			width = 1
		}
	}
	if err := f.chooseDecimalMark(records, width, l.Decimal); err != nil {
		return nil, header{}, err
	}
	h := header{source: in.name, columns: numbered(width)}
	top := records[0].line
	records, h.named = l.findTable(records, width, f.format)
	switch first := records[0]; {
	case h.named:
		if err := h.nameColumns(first); err != nil {
			return nil, header{}, err
		}
		f.start = min(first.end, in.Size())
		f.line = first.next
		records = records[1:]
	case first.line > top || !f.everyRow: // or else empty rows may come first
		f.start = first.start
		f.line = first.line
	}
	for j := range h.columns {
		h.columns[j].guess(records, j, f.format)
		if h.columns[j].kind == text && !l.LegacyRules {
			h.guessTimes(records, j)
		}
	}
	return f, h, nil
}

// isOneColumn reports whether what seem to be separators are part of the values, for a model of one input.
func (l *loader) isOneColumn(f *csvFile, records []record) (bool, error) {
	s := l.schema
	if s == nil || len(s.Inputs) != 1 || !l.everyRow || f.separator == '\t' {
		return false, nil
	}
	first := records[0]
	if s.Named && len(first.fields) == 1 && fold(first.fields[0]) == fold(s.Inputs[0].Name) {
		return true, nil
	}
	if categories := s.Inputs[0].Categories; categories != nil {
		return newLookup(categories).find(strings.Join(first.fields, string(f.separator))) >= 0, nil
	}
	if f.separator != ',' || l.Decimal == DecimalPoint {
		return false, nil
	}
	for _, r := range records {
		if len(r.fields) > 1 && !commaNumber.MatchString(strings.Join(r.fields, ",")) {
			return false, nil
		}
	}
	// Without a header, a file that was trained on has the same look.
	if l.Decimal == "" && s.Named {
		return false, fmt.Errorf("%s, line %d: the comma may mark decimals or separate two columns; "+
			"add a header, or say --decimal point or --decimal comma", f.name, first.line)
	}
	return l.Decimal == DecimalComma, nil
}

// sample returns the first whole lines.
func (f *csvFile) sample() ([]byte, error) {
	head := f.head()
	for int64(len(head)) < min(f.Size(), maxLineBytes) && bytes.Count(head, []byte{f.newline}) < leastRecords {
		head = make([]byte, min(f.Size(), 4*int64(len(head))))
		if err := f.fill(head, 0); err != nil {
			return nil, err
		}
	}
	if int64(len(head)) == f.Size() {
		return append(slices.Clip(head[f.start:]), f.newline), nil
	}
	end := bytes.LastIndexByte(head, f.newline)
	if end < 0 {
		return nil, f.lineTooLong(1)
	}
	return head[f.start : end+1], nil
}

func (f *csvFile) split(sample []byte, separator byte) (records []record) {
	s := &scanner{text: sample, separator: separator, newline: f.newline, line: 1}
	for s.skipBlankLines(); !s.done() && len(records) < sampleRecords; s.skipBlankLines() {
		r := record{line: s.line, start: f.start + int64(s.at)}
		for last := false; !last; {
			var content []byte
			content, last = s.field()
			r.fields = append(r.fields, strings.TrimSpace(decode(content)))
		}
		if r.end, r.next = f.start+int64(s.at), s.line; s.problem != "" {
			r.fields, s.problem = r.fields[:1], ""
		}
		records = append(records, r)
	}
	return records
}

// chooseSeparator takes the one that gives most rows the same number of fields.
// A comma ranks low, as it may be a decimal mark; a space is the last resort.
func (f *csvFile) chooseSeparator(sample []byte) (records []record, width int) {
	f.separator, width = ',', 1
	byComma := f.split(sample, ',')
	records, best := byComma, 0
	for _, separator := range []byte("\t;|, ") {
		candidates, counts := f.split(sample, separator), map[int]int{}
		usual := 0
		for _, r := range candidates {
			if counts[len(r.fields)]++; counts[len(r.fields)] >= counts[usual] {
				usual = len(r.fields)
			}
		}
		// Title lines may favour a wrong separator by a few rows.
		if margin := min(best/10, 5); usual > 1 && counts[usual] > best+margin && (separator != ' ' || best == 0) {
			f.separator, records, width, best = separator, candidates, usual, counts[usual]
		}
	}
	// A separator that the header lacks is part of the fields, if commas split all rows alike.
	if width > 1 && len(records[0].fields) == 1 && len(byComma) > 1 {
		if n := len(byComma[0].fields); n > 1 && !slices.ContainsFunc(byComma, func(r record) bool { return len(r.fields) != n }) {
			f.separator, records, width = ',', byComma, n
		}
	}
	return records, width
}

// guess sets the kind of column j from the first rows.
func (c *column) guess(records []record, j int, format numberFormat) {
	words, digits := 0, 0
	lowest, highest := math.Inf(1), math.Inf(-1)
	for _, r := range records {
		if j >= len(r.fields) {
			continue
		}
		field := r.fields[j]
		if x, ok := format.parse([]byte(field)); ok {
			digits++
			lowest, highest = min(lowest, x), max(highest, x)
			c.fractions = c.fractions || notWhole(x)
			c.padded = c.padded || isPadded(field)
		} else if !isMissing(field, numbers) {
			words++
		}
	}
	if words > 0 && words >= digits {
		c.kind = text
	}
	c.wide = highest > lowest && needsFloat64(highest, highest-lowest)
}

// guessTimes has column j read as times if most of the first rows have one.
func (h *header) guessTimes(records []record, j int) {
	times, others := 0, 0
	lowest, highest := math.Inf(1), math.Inf(-1)
	order := ""
	for _, r := range records {
		if j >= len(r.fields) {
			continue
		}
		if t, ok := parseTime([]byte(r.fields[j]), ""); ok {
			times++
			lowest, highest = min(lowest, t.seconds), max(highest, t.seconds)
			order = cmp.Or(order, t.order)
		} else if r.fields[j] != "" {
			others++
		}
	}
	if times > others {
		c := &h.columns[j]
		c.expectTimes()
		c.wide = needsFloat64(highest, highest-lowest)
		h.dateOrder = cmp.Or(h.dateOrder, order)
	}
}

// needsFloat64 reports whether float32 would blur numbers that vary so little about their centre, as times do.
func needsFloat64(centre, spread float64) bool { return math.Abs(centre) > 1<<12*spread }
