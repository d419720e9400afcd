package data

import "bytes"

// A scanner splits text, which ends with a line break, into records and fields.
type scanner struct {
	text               []byte
	at                 int
	separator, newline byte // a separator of ' ' stands for any run of spaces and tabs
	line               int
	unquoted           []byte
	problem            string // with the last field
}

func (s *scanner) done() bool { return s.at >= len(s.text) }

func (s *scanner) isPadding(c byte) bool {
	return c == ' ' || c == '\t' && s.separator != '\t' || c == '\r' && s.newline != '\r'
}

func (s *scanner) skipPadding() {
	for s.isPadding(s.text[s.at]) {
		s.at++
	}
}

// field returns the next field, valid until the next call, and whether it is its record's last.
func (s *scanner) field() (content []byte, last bool) {
	s.skipPadding()
	start := s.at
	if s.text[start] == '"' {
		content = s.quotedField()
	} else {
		for c := s.text[s.at]; c != s.separator && c != s.newline && (c != '\t' || s.separator != ' '); c = s.text[s.at] {
			s.at++
		}
		content = s.text[start:s.at]
	}
	ended := s.at
	s.skipPadding()
	switch c := s.text[s.at]; {
	case c == s.newline:
		s.at, s.line = s.at+1, s.line+1
		return content, true
	case c == s.separator:
		s.at++
	case s.separator != ' ' || s.at == ended:
		s.problem = "text follows a closing quote"
	}
	return content, false
}

func (s *scanner) quotedField() []byte {
	s.unquoted = s.unquoted[:0]
	for s.text[s.at] == '"' {
		n := bytes.IndexByte(s.text[s.at+1:], '"')
		if n < 0 {
			s.problem, s.at = "a quote is not closed", len(s.text)-1
			return nil
		}
		s.unquoted = append(s.unquoted, s.text[s.at:][:n+1]...) // a doubled quote leaves one
		s.at += n + 2
	}
	s.line += bytes.Count(s.unquoted, []byte{s.newline})
	return s.unquoted[1:]
}

// skipBlankLines passes over lines that have only separators, spaces and empty quotes.
func (s *scanner) skipBlankLines() {
	for i := s.at; i < len(s.text); i++ {
		switch c := s.text[i]; {
		case c == s.newline:
			s.at, s.line = i+1, s.line+1
		case c == '"' && s.text[i+1] == '"' && s.text[i+2] != '"':
			i++
		case c != s.separator && !s.isPadding(c):
			return
		}
	}
}

// A csvFile is delimited text whose dialect is known.
type csvFile struct {
	*textBody
	separator byte
	comma     bool
}

func (l *loader) openCSV(inputs []*input) ([]*shard, error) {
	var shards []*shard
	var bodies []*textBody
	for _, in := range inputs {
		file, h, err := sniff(in, l.header)
		if err != nil {
			return nil, err
		}
		if len(shards) == 0 {
			l.notef("%s", file.describe(&h))
		}
		shards, bodies = append(shards, &shard{header: h, unit: "line", read: file.read}), append(bodies, file.textBody)
	}
	chunks, err := l.cutLines(bodies)
	for i := range chunks {
		shards[i].chunks = chunks[i]
	}
	return shards, err
}

func (f *csvFile) read(c chunk, out *sink, w *worker) error {
	content, err := f.load(c, w)
	if err != nil {
		return err
	}
	s := &scanner{text: content, separator: f.separator, newline: f.newline, line: c.Line}
	out.format.comma = f.comma
	plain := make([]bool, len(out.place.columns))
	for k, j := range out.place.columns {
		plain[k] = out.frame.columns[j].kind == numbers && f.separator != ' ' && (f.separator != ',' || !f.comma)
	}
	for s.skipBlankLines(); !s.done(); s.skipBlankLines() {
		out.line = s.line
		if err := readRecord(s, out, plain); err != nil {
			return err
		}
	}
	return nil
}

// readRecord takes a short cut for plain numbers that end at a separator or line break.
func readRecord(s *scanner, out *sink, plain []bool) error {
	columns, fields := out.place.columns, 0
	for last := false; !last; fields++ {
		if fields < len(plain) && plain[fields] {
			if x, end, ok := out.format.scan(s.text, s.at); ok && (s.text[end] == s.separator || s.text[end] == s.newline) {
				out.row[columns[fields]], s.at = x, end+1
				if last = s.text[end] == s.newline; last {
					s.line++
				}
				continue
			}
		}
		var content []byte
		switch content, last = s.field(); {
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
