package dataset

import (
	"bytes"
	"fmt"
	"slices"
)

// maxLineBytes is the longest line of a text file.
const maxLineBytes = 1 << 26

// chunkBytes is about how much text one task parses.
var chunkBytes int64 = 1 << 21

// A textBody is the part of a text file that holds the records.
type textBody struct {
	*input
	start   int64
	line    int // at start
	newline byte
	// separator is that of fields, which may be quoted and then hold line breaks. It is 0 if quotes mean nothing.
	separator byte
}

// A stretch is what one look at some bytes tells about where records end in them.
type stretch struct {
	Newlines int
	// Ends has the answer if the stretch starts outside quotes, and then if it starts inside.
	Ends [2]recordEnd
}

// A recordEnd is the last line break outside quotes in a stretch.
type recordEnd struct {
	Offset int64 // past the line break, or 0 if there is none
	After  int   // line breaks later in the stretch
	Quoted bool  // the stretch ends inside quotes
}

func (b *textBody) survey(start int64, w *worker) (stretch, error) {
	// The margins show what surrounds a quote at either end.
	const marginBytes, tailBytes = 1 << 10, 1 << 13
	end := min(start+chunkBytes, b.Size())
	origin := max(start-marginBytes, b.start)
	content := w.bytes(int(min(end+marginBytes, b.Size()) - origin))
	if err := b.fill(content, origin); err != nil {
		return stretch{}, err
	}
	lo, hi := int(start-origin), int(end-origin)
	s := stretch{Newlines: bytes.Count(content[lo:hi], []byte{b.newline})}
	// Most quoted text soon shows which quotes close, so its tail gives one answer for both starts.
	for _, from := range []int{max(lo, hi-tailBytes), lo} {
		s.Ends[0] = b.lastRecordEnd(content, from, hi, false)
		s.Ends[1] = b.lastRecordEnd(content, from, hi, true)
		if s.Ends[0] == s.Ends[1] && s.Ends[0].Offset > 0 {
			break
		}
	}
	for i := range s.Ends {
		if s.Ends[i].Offset > 0 {
			s.Ends[i].Offset += origin
		}
	}
	return s, nil
}

// lastRecordEnd follows the quotes of content[lo:hi] as a scanner does. A run of an odd number of them closes
// a quoted field, or opens one at a field's start. Elsewhere, as in 5" nail, it is text.
func (b *textBody) lastRecordEnd(content []byte, lo, hi int, quoted bool) recordEnd {
	at := lo
	for at > 0 && at < hi && content[at-1] == '"' && content[at] == '"' {
		at++ // the run belongs to the stretch before
	}
	last := 0
	for at < hi {
		next := hi
		if n := bytes.IndexByte(content[at:hi], '"'); n >= 0 && b.separator != 0 {
			next = at + n
		}
		if !quoted {
			if n := bytes.LastIndexByte(content[at:next], b.newline); n >= 0 {
				last = at + n + 1
			}
		}
		if next == hi {
			break
		}
		at = len(content) - len(bytes.TrimLeft(content[next:], `"`))
		if (at-next)%2 == 1 {
			quoted = !quoted && b.startsField(content[:next])
		}
	}
	if last == 0 {
		return recordEnd{Quoted: quoted}
	}
	return recordEnd{Offset: int64(last), After: bytes.Count(content[last:hi], []byte{b.newline}), Quoted: quoted}
}

// startsField reports whether a field starts after some text.
func (b *textBody) startsField(before []byte) bool {
	s := scanner{separator: b.separator, newline: b.newline}
	for _, c := range slices.Backward(before) {
		if s.endsField(c) {
			return true
		}
		if !s.isPadding(c) {
			return false
		}
	}
	return true
}

// cutLines cuts each body into chunks of whole records.
func (l *loader) cutLines(bodies []*textBody) ([][]chunk, error) {
	type place struct {
		body  int
		start int64
	}
	var places []place
	for i, b := range bodies {
		for start := b.start; start < b.Size(); start += chunkBytes {
			places = append(places, place{i, start})
		}
	}
	stretches, err := each(l, len(places), func(i int, w *worker) (stretch, error) {
		return bodies[places[i].body].survey(places[i].start, w)
	})
	if err != nil {
		return nil, err
	}
	chunks := make([][]chunk, len(bodies))
	for i, b := range bodies {
		n := int((b.Size() - b.start + chunkBytes - 1) / chunkBytes)
		if chunks[i], err = b.cut(stretches[:n]); err != nil {
			return nil, err
		}
		stretches = stretches[n:]
	}
	return chunks, nil
}

func (b *textBody) cut(stretches []stretch) ([]chunk, error) {
	var chunks []chunk
	open := chunk{Start: b.start, Line: b.line}
	quoted := false
	for i, s := range stretches {
		open.Rows += s.Newlines
		end := s.Ends[0]
		if quoted {
			end = s.Ends[1]
		}
		quoted = end.Quoted
		pending := min(b.Size(), b.start+int64(i+1)*chunkBytes) - open.Start
		switch {
		case end.Offset > 0:
			rows := open.Rows - end.After
			chunks = append(chunks, chunk{Start: open.Start, End: end.Offset, Line: open.Line, Rows: rows})
			open = chunk{Start: end.Offset, Line: open.Line + rows, Rows: end.After}
		case pending > maxLineBytes && quoted:
			return nil, fmt.Errorf("%s, line %d: a quote is not closed", b.name, open.Line)
		case pending > maxLineBytes:
			return nil, b.lineTooLong(open.Line)
		}
	}
	if open.Start < b.Size() {
		chunks = append(chunks, chunk{Start: open.Start, End: b.Size(), Line: open.Line, Rows: open.Rows + 1})
	}
	return chunks, nil
}

func (b *textBody) lineTooLong(line int) error {
	return fmt.Errorf("%s, line %d: the line is longer than the limit of %d bytes", b.name, line, maxLineBytes)
}

// load returns a chunk's text, which ends with a line break.
func (b *textBody) load(c chunk, w *worker) ([]byte, error) {
	content := w.bytes(int(c.End-c.Start) + 1)
	last := len(content) - 1
	if err := b.fill(content[:last], c.Start); err != nil || content[last-1] == b.newline {
		return content[:last], err
	}
	content[last] = b.newline
	return content, nil
}

// newTextBody starts after any byte-order mark.
func newTextBody(in *input) *textBody {
	b := &textBody{input: in, line: 1, newline: '\n'}
	if in.startsWith("\ufeff") {
		b.start = 3
	}
	// An editor may add a line feed to a file whose lines end with carriage returns.
	head := bytes.TrimRight(in.head(), "\n")
	if bytes.Count(head, []byte("\r")) > 8*bytes.Count(head, []byte("\n")) {
		b.newline = '\r'
	}
	return b
}
