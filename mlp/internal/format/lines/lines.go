// Package lines cuts text files into chunks of whole records, and splits records into fields.
package lines

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// MaxLineBytes is the longest line of a text file.
const MaxLineBytes = 1 << 26

// ChunkBytes is about how much text one task parses.
var ChunkBytes int64 = 1 << 21

// A Body is the part of a text file that holds the records.
type Body struct {
	*input.File
	Start   int64
	Line    int // at Start
	Newline byte
	// Separator is that of fields, which may be quoted and then hold line breaks. It is 0 if quotes mean nothing.
	Separator byte
	// SpansLines says that one of the first records has a line break in a field.
	SpansLines bool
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

func (b *Body) survey(start int64, w *frame.Worker) (stretch, error) {
	// The margins show what surrounds a quote at either end.
	const marginBytes, tailBytes = 1 << 10, 1 << 13
	end := min(start+ChunkBytes, b.Size())
	origin := max(start-marginBytes, b.Start)
	content := w.Bytes(int(min(end+marginBytes, b.Size()) - origin))
	if err := b.Fill(content, origin); err != nil {
		return stretch{}, err
	}
	lo, hi := int(start-origin), int(end-origin)
	s := stretch{Newlines: bytes.Count(content[lo:hi], []byte{b.Newline})}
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
func (b *Body) lastRecordEnd(content []byte, lo, hi int, quoted bool) recordEnd {
	at := lo
	for at > 0 && at < hi && content[at-1] == '"' && content[at] == '"' {
		at++ // the run belongs to the stretch before
	}
	last := 0
	for at < hi {
		next := hi
		if n := bytes.IndexByte(content[at:hi], '"'); n >= 0 && b.Separator != 0 {
			next = at + n
		}
		if !quoted {
			if n := bytes.LastIndexByte(content[at:next], b.Newline); n >= 0 {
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
	return recordEnd{Offset: int64(last), After: bytes.Count(content[last:hi], []byte{b.Newline}), Quoted: quoted}
}

// startsField reports whether a field starts after some text.
func (b *Body) startsField(before []byte) bool {
	s := Scanner{Separator: b.Separator, Newline: b.Newline}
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

// Cut cuts each body into chunks of whole records.
func Cut(env *input.Env, bodies []*Body) ([][]shard.Chunk, error) {
	if env.Parts != nil {
		return cutParts(env, bodies)
	}
	type place struct {
		body  int
		start int64
	}
	var places []place
	for i, b := range bodies {
		for start := b.Start; start < b.Size(); start += ChunkBytes {
			places = append(places, place{i, start})
		}
	}
	stretches, err := frame.Each(env, len(places), func(i int, w *frame.Worker) (stretch, error) {
		return bodies[places[i].body].survey(places[i].start, w)
	})
	if err != nil {
		return nil, err
	}
	chunks := make([][]shard.Chunk, len(bodies))
	for i, b := range bodies {
		n := int((b.Size() - b.Start + ChunkBytes - 1) / ChunkBytes)
		if chunks[i], err = b.cut(stretches[:n]); err != nil {
			return nil, err
		}
		stretches = stretches[n:]
	}
	return chunks, nil
}

func (b *Body) cut(stretches []stretch) ([]shard.Chunk, error) {
	var chunks []shard.Chunk
	open := shard.Chunk{Start: b.Start, Line: b.Line}
	quoted := false
	for i, s := range stretches {
		open.Rows += s.Newlines
		end := s.Ends[0]
		if quoted {
			end = s.Ends[1]
		}
		quoted = end.Quoted
		pending := min(b.Size(), b.Start+int64(i+1)*ChunkBytes) - open.Start
		switch {
		case end.Offset > 0:
			rows := open.Rows - end.After
			chunks = append(chunks, shard.Chunk{Start: open.Start, End: end.Offset, Line: open.Line, Rows: rows})
			open = shard.Chunk{Start: end.Offset, Line: open.Line + rows, Rows: end.After}
		case pending > MaxLineBytes && quoted:
			return nil, fmt.Errorf("%s, line %d: a quote is not closed", b.Name, open.Line)
		case pending > MaxLineBytes:
			return nil, b.LineTooLong(open.Line)
		}
	}
	if open.Start < b.Size() {
		chunks = append(chunks, shard.Chunk{Start: open.Start, End: b.Size(), Line: open.Line, Rows: open.Rows + 1})
	}
	return b.joinShort(chunks), nil
}

// joinShort joins neighbours that have few rows, as those of a wide file do. Each chunk has a cost for each of its
// columns' words, which would otherwise grow with the square of the width. Enough chunks remain for threads to share.
func (b *Body) joinShort(chunks []shard.Chunk) (joined []shard.Chunk) {
	const enoughRows, mostJoined, leastChunks = 1024, 8, 8
	mostBytes := min(mostJoined*ChunkBytes, b.Size()/leastChunks)
	for _, c := range chunks {
		last := len(joined) - 1
		if last < 0 || joined[last].Rows >= enoughRows || c.End-joined[last].Start > mostBytes {
			joined = append(joined, c)
			continue
		}
		joined[last].End = c.End
		joined[last].Rows += c.Rows
	}
	return joined
}

// LineTooLong is the error for a line past [MaxLineBytes].
func (b *Body) LineTooLong(line int) error {
	return fmt.Errorf("%s, line %d: the line is longer than the limit of %d bytes", b.Name, line, MaxLineBytes)
}

// Load returns a chunk's text, which ends with a line break.
func (b *Body) Load(c shard.Chunk, w *frame.Worker) ([]byte, error) {
	content := w.Bytes(int(c.End-c.Start) + 1)
	last := len(content) - 1
	if err := b.Fill(content[:last], c.Start); err != nil || content[last-1] == b.Newline {
		return content[:last], err
	}
	content[last] = b.Newline
	return content, nil
}

// NewBody starts after any byte-order mark.
func NewBody(in *input.File) *Body {
	b := &Body{File: in, Line: 1, Newline: '\n'}
	if in.StartsWith("\ufeff") {
		b.Start = 3
	}
	// An editor may add a line feed to a file whose lines end with carriage returns.
	head := bytes.TrimRight(in.Head(), "\n")
	if bytes.Count(head, []byte("\r")) > 8*bytes.Count(head, []byte("\n")) {
		b.Newline = '\r'
	}
	return b
}
