package csv

import (
	"bytes"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A recordReader gives a sink the records of a chunk. It has three ways to read a field, and tries them from the
// quickest: as one of a run of decimals, as any plain number, and as any text.
type recordReader struct {
	*lines.Scanner
	out      *shard.Sink
	decimals *simd.DecimalScanner
	// runs says, by field, how many from it on are plain numbers for neighbouring columns of the frame.
	runs []int
	// ahead is set if the vocabularies of a row's words are too many to stay in a core's cache.
	ahead *lines.Scanner
}

// Counts of fields: that are looked at ahead at once, and of text, from which that pays.
const foreseenFields, manyTextFields = 32, 512

func newRecordReader(s *lines.Scanner, out *shard.Sink) *recordReader {
	mark := byte('.')
	if out.Format.Comma {
		mark = ','
	} else if out.Format.Unmarked {
		mark = s.Newline // so that the sink sees any point
	}
	columns := out.Place.Columns
	r := &recordReader{
		Scanner:  s,
		out:      out,
		decimals: simd.NewDecimalScanner(simd.InUse(), s.Separator, s.Newline, mark, out.Format.Rough),
		runs:     make([]int, len(columns)),
	}
	textFields := 0
	for _, j := range columns {
		if out.Frame.Columns[j].Kind == literal.Text {
			textFields++
		}
	}
	if textFields >= max(manyTextFields, len(columns)/2) {
		r.ahead = &lines.Scanner{Text: s.Text, Separator: s.Separator, Newline: s.Newline}
	}
	if s.Separator == ' ' || s.Separator == mark {
		return r
	}
	for k, j := range slices.Backward(columns) {
		if !out.TakesPlainNumbers(j) {
			continue
		}
		r.runs[k] = 1
		if k+1 < len(columns) && columns[k+1] == j+1 {
			r.runs[k] += r.runs[k+1]
		}
	}
	return r
}

// read takes the next record.
func (r *recordReader) read() error {
	columns := r.out.Place.Columns
	fields, foreseen := 0, 0
	for last := false; !last; {
		if fields < len(columns) && r.runs[fields] > 0 {
			var n int
			n, last = r.readNumbers(r.out.Row[columns[fields]:][:r.runs[fields]])
			fields += n
			if n > 0 {
				continue
			}
		}
		if r.ahead != nil && fields >= foreseen && fields < len(columns) {
			foreseen = min(fields+foreseenFields, len(columns))
			r.foresee(columns[fields:foreseen])
		}
		var content []byte
		content, last = r.Field()
		switch {
		case r.Problem != "":
			return r.out.Errorf("%s in field %d", r.Problem, fields+1)
		case fields < len(columns):
			if err := r.out.Cell(columns[fields], content); err != nil {
				return err
			}
		case len(bytes.TrimSpace(content)) > 0:
			return r.out.Errorf("there are more than the expected %d fields", len(columns))
		}
		fields++
	}
	if fields < len(columns) {
		return r.out.Errorf("there are %d fields, not the expected %d", fields, len(columns))
	}
	return r.out.EndRow()
}

// foresee shows the sink the next fields, which are for these columns, so that it waits for their memory only once.
func (r *recordReader) foresee(columns []int) {
	r.ahead.At = r.At
	for _, j := range columns {
		content, last := r.ahead.Field()
		r.out.Foresee(j, content)
		if last {
			return
		}
	}
}

// readNumbers reads fields into dst while they are plain numbers that end at a separator or a line break.
// It returns their number, and whether they have ended the record.
func (r *recordReader) readNumbers(dst []float64) (n int, last bool) {
	const longField = 24 // bytes, which suggest that the next field is not for the scanner either
	text, at := r.Text, r.At
	expectShort := true
	for n < len(dst) && !last {
		if expectShort {
			more, next := r.decimals.Scan(dst[n:], text, at)
			n += more
			at = next
			last = more > 0 && text[at-1] == r.Newline
			if n == len(dst) || last {
				break
			}
		}
		x, end, ok := r.out.Format.Scan(text, at)
		if ok && text[end] == '\r' && r.Newline == '\n' {
			end++
		}
		if !ok || (text[end] != r.Separator && text[end] != r.Newline) {
			break
		}
		dst[n] = x
		n++
		expectShort = end-at < longField
		at = end + 1
		last = text[end] == r.Newline
	}
	r.At = at
	if last {
		r.Line++
	}
	return n, last
}
