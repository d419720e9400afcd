package chessfile

import (
	"bytes"
	"errors"
	"math"

	"github.com/convoy/convoy/mlp/internal/chess"
)

// A line of a book, as tuners write it, is a FEN, a result such as [0.5] or "1-0", and perhaps a score.
// Only spaces part them.

var bookLine = firstLinePattern(`(?:\[[-\d./]+\]|"[-\d./]+"|1-0|0-1|1/2-1/2|[01]\.[05])`)

func openBook(f *file, head []byte) {
	first := f.openLines(head, parseBookValues)
	f.score = value{given: !math.IsNaN(first.score), inDoubt: true}
	f.result = value{given: true}
	f.hasPlies = first.ply >= 0
}

func parseBookValues(e *entry, text []byte) (err error) {
	result, score := cutWord(bytes.TrimSuffix(text, []byte(";")))
	if len(result) == 0 {
		return errors.New("no result follows the FEN")
	}
	e.result, err = chess.ParseResult(result)
	if err != nil || len(score) == 0 {
		return wrong(result, err)
	}
	e.score, err = chess.ParseScore(score)
	return wrong(score, err)
}
