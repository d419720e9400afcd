package lines

import "bytes"

// A Scanner splits text, which ends with a line break, into records and fields.
type Scanner struct {
	Text               []byte
	At                 int
	Separator, Newline byte // a separator of ' ' stands for any run of spaces and tabs
	Line               int
	unquoted           []byte
	Problem            string // with the last field
}

// Done reports whether all the text has been scanned.
func (s *Scanner) Done() bool { return s.At >= len(s.Text) }

func (s *Scanner) isPadding(c byte) bool {
	switch c {
	case ' ':
		return true
	case '\t':
		return s.Separator != '\t'
	case '\r', '\n':
		return c != s.Newline
	}
	return false
}

func (s *Scanner) endsField(c byte) bool {
	return c == s.Separator || c == s.Newline || (c == '\t' && s.Separator == ' ')
}

func (s *Scanner) skipPadding() {
	for s.isPadding(s.Text[s.At]) {
		s.At++
	}
}

// Field returns the next field, valid until the next call, and whether it is its record's last.
func (s *Scanner) Field() (content []byte, last bool) {
	s.skipPadding()
	start := s.At
	if s.Text[start] == '"' {
		content = s.quotedField()
	} else {
		end := start
		for !s.endsField(s.Text[end]) {
			end++
		}
		s.At = end
		for end > start && s.isPadding(s.Text[end-1]) {
			end--
		}
		content = s.Text[start:end]
	}
	ended := s.At
	s.skipPadding()
	switch c := s.Text[s.At]; {
	case c == s.Newline:
		s.At, s.Line = s.At+1, s.Line+1
		return content, true
	case c == s.Separator:
		s.At++
	case s.Separator != ' ' || s.At == ended:
		s.Problem = "text follows a closing quote"
	}
	return content, false
}

func (s *Scanner) quotedField() []byte {
	const short = 32 // bytes, which a loop passes sooner than a call does
	start := s.At + 1
	for n, c := range s.Text[start:min(start+short, len(s.Text))] {
		if c == '"' && s.Text[start+n+1] != '"' {
			s.At = start + n + 1
			return s.Text[start:][:n]
		}
		if c == '"' || c == s.Newline {
			break
		}
	}
	s.unquoted = s.unquoted[:0]
	for s.Text[s.At] == '"' {
		n := bytes.IndexByte(s.Text[s.At+1:], '"')
		if n < 0 {
			s.Problem, s.At = "a quote is not closed", len(s.Text)-1
			return nil
		}
		s.unquoted = append(s.unquoted, s.Text[s.At:][:n+1]...) // a doubled quote leaves one
		s.At += n + 2
	}
	s.Line += bytes.Count(s.unquoted, []byte{s.Newline})
	return s.unquoted[1:]
}

// SkipBlankLines passes over lines that have only separators, spaces and empty quotes.
func (s *Scanner) SkipBlankLines() {
	for {
		end, _ := s.BlankLine()
		if end < 0 {
			return
		}
		s.At = end
		s.Line++
	}
}

// BlankLine returns where the next line ends, or -1 unless it has only separators, spaces and empty quotes.
// It also reports whether the line has any separator or quotes, and so is a row of empty fields.
func (s *Scanner) BlankLine() (end int, hasFields bool) {
	for i := s.At; i < len(s.Text); i++ {
		switch c := s.Text[i]; {
		case c == s.Newline:
			return i + 1, hasFields
		case s.isPadding(c):
		case c == s.Separator:
			hasFields = true
		case c == '"' && s.Text[i+1] == '"' && s.Text[i+2] != '"':
			hasFields = true
			i++
		default:
			return -1, false
		}
	}
	return -1, false
}
