package chessfile

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format/lines"
)

// A record of Stockfish's plain text is a line for each of fen, move, score, ply and result, which starts with that
// word, and then the line "e". The score, and the result of 1, 0 or -1, are for the side to move.

var plainStart = regexp.MustCompile(`^\x{feff}?\s*fen +` + chess.FENPattern + `\s+(move|score|ply|result|e)\b`)

const longestPlainRecord = 1 << 12

var errUnfinished = errors.New(`a record is a line that starts with "fen", some others, and then the line "e"`)

func openPlain(f *file, head []byte) {
	has := func(key string) bool { return bytes.Contains(head, []byte{f.body.Newline, key[0], key[1]}) }
	f.body = lines.NewBody(f.File)
	f.read = f.readPlain
	f.uncounted = true
	f.score = value{given: has("score"), forMover: true}
	f.result = value{given: has("result"), forMover: true}
	f.hasMoves = has("move")
	f.hasPlies = true
}

// plainBoundary returns the first start of a record from the start of a line on, or the file's end.
func (f *file) plainBoundary(offset int64) (int64, error) {
	if offset <= f.body.Start || offset >= f.Size() {
		return offset, nil
	}
	text := make([]byte, 1+min(longestPlainRecord, f.Size()-offset))
	if err := f.Fill(text, offset-1); err != nil {
		return 0, err
	}
	if at := bytes.Index(text, append([]byte{f.body.Newline}, "fen "...)); at >= 0 {
		return offset + int64(at), nil
	}
	if f.Size()-offset > longestPlainRecord {
		return 0, f.onLine(offset, errUnfinished)
	}
	return f.Size(), nil
}

func (f *file) readPlain(r *reading) (err error) {
	r.Start, r.End, err = align(r.Chunk, f.plainBoundary)
	if err != nil || r.Start == r.End {
		return err
	}
	isOpen := false
	err = f.eachLine(r, func(line []byte) (bool, error) {
		key, text := cutWord(line)
		if isOpen == (string(key) == "fen") {
			return false, errUnfinished
		}
		isOpen = string(key) != "e"
		if !isOpen {
			return r.visit(&r.entry), nil
		}
		return true, r.setPlain(key, text)
	})
	if err == nil && isOpen {
		return f.onLine(r.End-1, errUnfinished)
	}
	return err
}

func (r *reading) setPlain(key, text []byte) (err error) {
	e := &r.entry
	switch string(key) {
	case "fen":
		e.reset()
		return r.setFEN(text)
	case "move":
		e.captures = e.CapturesAsWritten(text)
	case "score":
		e.score, err = chess.ParseScore(text)
		e.unscored = string(text) == strconv.Itoa(noScore)
	case "result":
		e.result, err = chess.ParseOutcome(text, -1)
		if err != nil {
			err = errors.New("a result is 1, 0 or -1")
		}
	case "ply":
		e.ply, err = strconv.Atoi(string(text))
		if err != nil {
			err = errors.New("a ply is a whole number")
		}
	default:
		return wrong(key, errors.New("a line starts with fen, move, score, ply, result or e"))
	}
	return wrong(text, err)
}
