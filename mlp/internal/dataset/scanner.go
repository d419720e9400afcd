package dataset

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
	switch c {
	case ' ':
		return true
	case '\t':
		return s.separator != '\t'
	case '\r', '\n':
		return c != s.newline
	}
	return false
}

func (s *scanner) endsField(c byte) bool {
	return c == s.separator || c == s.newline || (c == '\t' && s.separator == ' ')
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
		end := start
		for !s.endsField(s.text[end]) {
			end++
		}
		s.at = end
		for end > start && s.isPadding(s.text[end-1]) {
			end--
		}
		content = s.text[start:end]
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
	for {
		end, _ := s.blankLine()
		if end < 0 {
			return
		}
		s.at = end
		s.line++
	}
}

// blankLine returns where the next line ends, or -1 unless it has only separators, spaces and empty quotes.
// It also reports whether the line has any separator or quotes, and so is a row of empty fields.
func (s *scanner) blankLine() (end int, hasFields bool) {
	for i := s.at; i < len(s.text); i++ {
		switch c := s.text[i]; {
		case c == s.newline:
			return i + 1, hasFields
		case s.isPadding(c):
		case c == s.separator:
			hasFields = true
		case c == '"' && s.text[i+1] == '"' && s.text[i+2] != '"':
			hasFields = true
			i++
		default:
			return -1, false
		}
	}
	return -1, false
}
