package lines

import (
	"bytes"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A range of a text file has the records that end in it. Neighbouring ranges find their common edge by the same look
// at the bytes before it, so no record is lost or read twice. If that look mistakes quoted text for records, the
// range before it ends inside quotes, and fails.

// cutParts is [Cut] for parts of files. Each range is a chunk.
func cutParts(env *input.Env, bodies []*Body) ([][]shard.Chunk, error) {
	type place struct {
		body int
		input.Span
	}
	var places []place
	for i, b := range bodies {
		for _, span := range b.Ranges(b.Size(), nil) {
			places = append(places, place{i, span})
		}
	}
	found, err := frame.Each(env, len(places), func(i int, w *frame.Worker) (shard.Chunk, error) {
		return bodies[places[i].body].chunkOf(places[i].Span, env.Arena, w)
	})
	chunks := make([][]shard.Chunk, len(bodies))
	for i, c := range found {
		if c.Start < c.End {
			chunks[places[i].body] = append(chunks[places[i].body], c)
		}
	}
	for i := 0; i < len(bodies) && err == nil; i++ {
		if bodies[i].CountsLines() {
			err = bodies[i].numberLines(env, chunks[i])
		}
	}
	return chunks, err
}

// numberLines gives chunks their true lines, which takes reading all the text before them.
func (b *Body) numberLines(env *input.Env, chunks []shard.Chunk) error {
	start, line := b.Start, b.Line
	if dropped, lines := b.Dropped(b.Newline); dropped > start {
		start, line = dropped, 1+lines
	}
	counts, err := frame.Each(env, len(chunks), func(k int, w *frame.Worker) (int, error) {
		if k == 0 {
			return b.countLines(start, chunks[k].Start, w)
		}
		return b.countLines(chunks[k-1].Start, chunks[k].Start, w)
	})
	for k, count := range counts {
		line += count
		chunks[k].Line = line
	}
	return err
}

// chunkOf reads a range to count its lines. It keeps the text, so that the file is read only once.
func (b *Body) chunkOf(span input.Span, arena *frame.Arena, w *frame.Worker) (c shard.Chunk, err error) {
	c.Start, err = b.recordEndBefore(span.Start, w)
	if err != nil {
		return c, err
	}
	c.End, err = b.recordEndBefore(span.End, w)
	if err != nil || c.Start >= c.End {
		return c, err
	}
	c.Line = b.Line
	content := arena.Take(int(c.End - c.Start))
	err = b.Hold(content, c.Start)
	c.Rows = bytes.Count(content, []byte{b.Newline}) + 1
	return c, err
}

// recordEndBefore returns the last place, up to an offset, where a record ends.
func (b *Body) recordEndBefore(offset int64, w *frame.Worker) (int64, error) {
	if offset <= b.Start || offset == b.Size() {
		return max(offset, b.Start), nil
	}
	// Quotes soon show which of them close. Text without any is taken to be outside them, once there is this much.
	sureBytes := int64(0)
	if b.SpansLines {
		sureBytes = 1 << 18
	}
	for reach := int64(1 << 8); ; reach *= 4 {
		origin := max(offset-reach, b.Start)
		content := w.Bytes(int(offset - origin))
		if err := b.Fill(content, origin); err != nil {
			return 0, err
		}
		outside := b.lastRecordEnd(content, 0, len(content), false)
		if origin == b.Start {
			return origin + outside.Offset, nil
		}
		inside := b.lastRecordEnd(content, 0, len(content), true)
		hasQuotes := b.Separator != 0 && bytes.IndexByte(content, '"') >= 0
		if hasQuotes {
			sureBytes = max(sureBytes, 1<<14)
		}
		if outside.Offset > 0 && (outside == inside || reach >= sureBytes) {
			return origin + outside.Offset, nil
		}
		if reach >= MaxLineBytes {
			before, _ := b.countLines(b.Start, origin, w) // which is only for the message
			return 0, b.LineTooLong(b.Line + before)
		}
	}
}

func (b *Body) countLines(start, end int64, w *frame.Worker) (lines int, err error) {
	for ; start < end; start += ChunkBytes {
		content := w.Bytes(int(min(ChunkBytes, end-start)))
		if err := b.Fill(content, start); err != nil {
			return 0, err
		}
		lines += bytes.Count(content, []byte{b.Newline})
	}
	return lines, nil
}
