package chessfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/lines"
)

// firstLinePattern returns a pattern for a text whose first line is a FEN and then the given rest.
func firstLinePattern(rest string) *regexp.Regexp {
	return regexp.MustCompile(`^\x{feff}?\s*` + chess.FENPattern + ` +` + rest)
}

// within returns an error at a place, such as a line.
func (f *file) within(unit string, number int64, err error) error {
	if _, isOfColumn := errors.AsType[columnError](err); isOfColumn {
		return fmt.Errorf("%s, %s %d, %w", f.Name, unit, number, err)
	}
	return fmt.Errorf("%s, %s %d: %w", f.Name, unit, number, err)
}

// onLine returns an error of the line that starts at an offset. Lines are counted only now,
// since a chunk may be read without those before it.
func (f *file) onLine(offset int64, cause error) error {
	line := int64(1)
	buffer := make([]byte, min(offset, 1<<20))
	for at := int64(0); at < offset; at += int64(len(buffer)) {
		buffer = buffer[:min(int64(len(buffer)), offset-at)]
		if err := f.Fill(buffer, at); err != nil {
			return err
		}
		line += int64(bytes.Count(buffer, []byte{f.body.Newline}))
	}
	return f.within("line", line, cause)
}

// eachLine gives a function the lines of a chunk that are not blank, until it fails or wants no more.
func (f *file) eachLine(r *reading, take func(line []byte) (more bool, err error)) error {
	content, err := f.body.Load(r.Chunk, r.worker)
	if err != nil {
		return err
	}
	next := r.Start
	for line := range bytes.SplitAfterSeq(content, []byte{f.body.Newline}) {
		start := next
		next += int64(len(line))
		line = bytes.TrimSpace(line)
		if len(line) == 0 {
			continue
		}
		more, err := take(line)
		if err != nil {
			return f.onLine(start, err)
		}
		if !more {
			break
		}
	}
	return nil
}

// openLines opens text in which each line is a FEN, and then a rest that the format parses.
// It returns the entry of the first line, as far as that could be read.
func (f *file) openLines(head []byte, parseRest func(e *entry, rest []byte) error) (first entry) {
	f.body = lines.NewBody(f.File)
	parse := func(r *reading, line []byte) error {
		r.entry.reset()
		fen, rest := cutFEN(line)
		if err := r.setFEN(fen); err != nil {
			return err
		}
		return parseRest(&r.entry, rest)
	}
	f.read = func(r *reading) error {
		return f.eachLine(r, func(line []byte) (bool, error) {
			err := parse(r, line)
			return err == nil && r.visit(&r.entry), err
		})
	}
	var r reading
	line, _, _ := bytes.Cut(bytes.TrimSpace(head[f.body.Start:]), []byte{f.body.Newline})
	_ = parse(&r, line) // reading reports the error
	return r.entry
}

// setFEN gives the entry its position and ply.
func (r *reading) setFEN(fen []byte) error {
	if r.copier != nil {
		r.copier.Set(0, fen)
	}
	if err := r.entry.Parse(fen); err != nil {
		return wrong(fen, err)
	}
	r.entry.ply = r.entry.Ply(fen)
	return nil
}

// cutWord returns what comes before the first space or tab, and what comes after the run of them.
func cutWord(text []byte) (word, rest []byte) {
	for i, c := range text {
		if c == ' ' || c == '\t' {
			return text[:i], bytes.TrimSpace(text[i:])
		}
	}
	return text, nil
}

// cutFEN takes four fields from the start of a line, and the move counters if they follow.
func cutFEN(line []byte) (fen, rest []byte) {
	rest = line
	for range 4 {
		_, rest = cutWord(rest)
	}
	clock, afterClock := cutWord(rest)
	number, afterNumber := cutWord(afterClock)
	if isCount(clock) && isCount(number) {
		rest = afterNumber
	}
	return bytes.TrimSpace(line[:len(line)-len(rest)]), rest
}

func isCount(word []byte) bool { return len(word) > 0 && len(bytes.TrimLeft(word, "0123456789")) == 0 }

// wrong returns an error that quotes the text which caused it, or nil.
func wrong(text []byte, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.100q: %w", text, err)
}
