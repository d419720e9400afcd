package chessfile

import (
	"bytes"
	"errors"

	"github.com/convoy/convoy/mlp/internal/chess"
)

// A line of EPD is a FEN without its counters, and then operations, each of which is a code, operands and a semicolon.
// These are read: ce, the score; dm, the moves to a mate; c9, the result; bm, sm or pv, the move; and fmvn, its number.

var epdLine = firstLinePattern(`[A-Za-z]\w*(?:[ \t][^\r\n;]*)?;`)

func openEPD(f *file, head []byte) {
	first := f.openLines(head, parseOperations)
	has := func(codes ...string) bool {
		for _, code := range codes {
			if bytes.Contains(head, []byte(" "+code+" ")) || bytes.Contains(head, []byte(";"+code+" ")) {
				return true
			}
		}
		return false
	}
	// The standard has scores for the side to move, but not all programs keep to it.
	f.score = value{given: has("ce", "dm"), forMover: true, inDoubt: true}
	f.result = value{given: has("c9")}
	f.hasMoves = has("bm", "sm", "pv")
	f.hasPlies = first.ply >= 0
}

func parseOperations(e *entry, text []byte) error {
	for len(text) > 0 {
		var operation []byte
		operation, text = cutOperation(text)
		if err := parseOperation(e, operation); err != nil {
			return wrong(operation, err)
		}
	}
	return nil
}

// cutOperation cuts at the first semicolon outside quotes.
func cutOperation(text []byte) (operation, rest []byte) {
	quoted := false
	for i, c := range text {
		if c == '"' {
			quoted = !quoted
		} else if c == ';' && !quoted {
			return bytes.TrimSpace(text[:i]), text[i+1:]
		}
	}
	return bytes.TrimSpace(text), nil
}

func parseOperation(e *entry, operation []byte) (err error) {
	code, operands := cutWord(operation)
	switch string(code) {
	case "ce":
		e.score, err = chess.ParseScore(operands)
	case "dm":
		var moves float64
		moves, err = chess.ParseMate(operands)
		e.mate = -1
		if moves > 0 {
			e.mate = 1
		}
	case "c9":
		if string(operands) != `"*"` {
			e.result, err = chess.ParseResult(operands)
		}
	case "bm", "sm", "pv":
		e.captures = e.captures || e.CapturesAsWritten(operands)
	case "fmvn":
		e.ply = e.PlyOfMove(operands)
		if e.ply < 0 {
			return errors.New("the number of a move is a whole number")
		}
	}
	return err
}
