package chess

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// The parsers of this file return NaN with an error.

// Scale is the centipawns that a network's output of 1 stands for.
const Scale = 400

var (
	mate  = regexp.MustCompile(`^(?i)[-+]?(#|m|mate ?)[-+]?\d+$`)
	mated = regexp.MustCompile(`^(?i)(#|m|mate ?)0+$`)
)

// IsMated reports whether a score is a mate in 0 with no sign, which the side to move has lost.
// [ParseScore] gives 1 for it.
func IsMated(text []byte) bool { return mated.Match(text) }

// Points returns the share of a point that a score promises.
func Points(centipawns float64) float64 { return 1 / (1 + math.Exp(-centipawns/Scale)) }

// ParseScore reads centipawns, or a mate such as #-3, and returns the share of a point that it promises.
func ParseScore(text []byte) (float64, error) {
	centipawns, err := strconv.ParseFloat(string(text), 64)
	if err == nil && centipawns == math.Trunc(centipawns) {
		return Points(centipawns), nil
	}
	if unsigned, found := bytes.CutPrefix(text, []byte("\u2212")); found { // the typographic minus
		return ParseScore(append([]byte("-"), unsigned...))
	}
	switch {
	case !mate.Match(text):
		return math.NaN(), errors.New("a score is whole centipawns, or a mate such as #-3")
	case bytes.Contains(text, []byte("-")):
		return 0, nil
	}
	return 1, nil
}

// ParseResult reads White's points from a game.
func ParseResult(text []byte) (float64, error) {
	switch strings.Replace(string(bytes.Trim(text, `[]"`)), ",", ".", 1) {
	case "1-0", "1", "1.0":
		return 1, nil
	case "1/2-1/2", "½-½", "1/2", "0.5", ".5":
		return 0.5, nil
	case "0-1", "0", "0.0":
		return 0, nil
	}
	return math.NaN(), errors.New("a result is White's points: 1, 0.5 or 0, or 1-0, 1/2-1/2 or 0-1")
}

// ParseMate reads the moves to a mate, which are negative for the side that is mated.
func ParseMate(text []byte) (float64, error) {
	moves, err := strconv.ParseFloat(string(text), 64)
	if err != nil || moves != math.Trunc(moves) {
		return math.NaN(), errors.New("a mate is a whole number of moves")
	}
	return moves, nil
}

// ParseOutcome reads a result that is one of three whole numbers, from that of a loss up, and returns the points.
func ParseOutcome(text []byte, loss int) (float64, error) {
	x, err := strconv.ParseFloat(string(text), 64)
	points := (x - float64(loss)) / 2
	if err != nil || (points != 0 && points != 0.5 && points != 1) {
		return math.NaN(), fmt.Errorf("the first rows have only results of %d, %d or %d", loss, loss+1, loss+2)
	}
	return points, nil
}
