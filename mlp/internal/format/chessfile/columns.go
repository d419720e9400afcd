package chessfile

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// columns say where a table has each part of an entry. A column that it lacks is -1.
type columns struct {
	header                         *frame.Header
	fen, score, mate, result, move int
	target                         string // the name of the column that the user chose
	parseResult                    func([]byte) (float64, error)
}

var (
	scoreName  = regexp.MustCompile(`score|eval|centipawn|^cp$`)
	mateName   = regexp.MustCompile(`^mate([ _]?in)?$`)
	resultName = regexp.MustCompile(`result|outcome|wdl`)
	moveName   = regexp.MustCompile(`^((best[ _]?)?move|bm|pv|line)$`)
)

func hasFEN(row []string) bool { return slices.ContainsFunc(row, chess.LooksLikeFEN) }

func noFEN(name string) error {
	return fmt.Errorf("%s has no FEN in its first rows, and a chess network takes positions", name)
}

// findColumns takes a table's names, if it has them, and its first rows, of which the first has a FEN. The scores
// are in the user's target column, or else in the one that the model was trained on, if the file has it.
func (f *file) findColumns(names []string, rows [][]string, everyRow bool, o *Options) error {
	f.header = frame.Header{Source: f.Name, Named: names != nil, Columns: frame.Numbered(len(rows[0]))}
	for j, name := range names {
		f.header.Columns[j].Name = name
	}
	find := func(pattern *regexp.Regexp) int {
		return slices.IndexFunc(names, func(name string) bool { return pattern.MatchString(literal.Fold(name)) })
	}
	c := &columns{
		header:      &f.header,
		fen:         slices.IndexFunc(rows[0], chess.LooksLikeFEN),
		score:       find(scoreName),
		mate:        find(mateName),
		result:      find(resultName),
		move:        find(moveName),
		parseResult: chess.ParseResult,
	}
	if err := c.findScores(o.Target, o.Schema.Origin.Score); err != nil {
		return err
	}
	resultsNameSides := c.findResults(rows)
	if everyRow {
		c.score, c.mate = -1, -1
		c.result = -1
	}
	f.columns = c
	f.score = value{given: c.score >= 0, forMover: o.Schema.Origin.ForMover, inDoubt: true}
	f.result = value{given: c.result >= 0, inDoubt: !resultsNameSides}
	f.hasMoves = c.move >= 0
	f.hasPlies = len(strings.Fields(rows[0][c.fen])) == 6
	return nil
}

func (c *columns) findScores(target []string, trained string) error {
	h := c.header
	fields := len(h.Columns)
	if c.score < 0 && c.result < 0 && c.fen+1 < fields && (!h.Named || fields == 2) {
		c.score = c.fen + 1
		if c.score+1 < fields {
			c.result = c.score + 1
		}
	}
	if target != nil {
		chosen, err := h.Choose("--target", target)
		if err != nil {
			return err
		}
		c.score = chosen[0]
		c.target = h.Columns[c.score].Name
	} else if j := h.Finder()(trained); trained != "" && j >= 0 && j != c.fen {
		c.score = j
	}
	if c.score == c.result {
		c.score = -1
	}
	return nil
}

// findResults tells from the first rows how results are written, and takes scores that can only be results for those.
func (c *columns) findResults(rows [][]string) (nameSides bool) {
	const leastRows = 16
	column := c.result
	if column < 0 {
		column = c.score
	}
	var values [][]byte
	for _, row := range rows {
		if column >= 0 && column < len(row) && !isAbsent([]byte(row[column])) {
			values = append(values, []byte(row[column]))
		}
	}
	nameSides = slices.ContainsFunc(values, func(value []byte) bool { return bytes.IndexByte(value, '-') > 0 })
	if len(values) < leastRows {
		return nameSides
	}
	for _, parse := range []func([]byte) (float64, error){
		chess.ParseResult,
		func(text []byte) (float64, error) { return chess.ParseOutcome(text, -1) },
		func(text []byte) (float64, error) { return chess.ParseOutcome(text, 0) },
	} {
		fails := func(value []byte) bool {
			_, err := parse(value)
			return err != nil
		}
		if slices.ContainsFunc(values, fails) {
			continue
		}
		c.parseResult = parse
		if c.result < 0 {
			c.score, c.result = -1, c.score
		}
		break
	}
	return nameSides
}

func isAbsent(content []byte) bool {
	return literal.IsMissing(string(content), literal.Numbers) || string(content) == "*"
}

// A row gathers the cells of an entry.
type row struct {
	*columns
	*reading
	moves     float64 // to a mate
	movesText []byte
}

func (r *row) start() {
	r.entry.reset()
	r.moves = math.NaN()
	r.movesText = r.movesText[:0]
}

// A columnError starts with its column's number, and so goes on from that of a line.
type columnError struct{ error }

// set takes the cell of column j.
func (r *row) set(j int, content []byte) (err error) {
	if r.copier != nil {
		r.copier.Set(j, content)
	}
	e := &r.entry
	switch j {
	case r.fen:
		err = e.Parse(content)
		e.ply = e.Ply(content)
	case r.score:
		e.score, err = chess.ParseScore(content)
		if e.score == 1 && chess.IsMated(content) {
			e.score, e.mate = math.NaN(), -1
		}
	case r.mate:
		r.moves, err = chess.ParseMate(content)
	case r.result:
		e.result, err = r.parseResult(content)
	case r.move:
		r.movesText = append(r.movesText, content...)
	}
	if err != nil && (j == r.fen || !isAbsent(content)) {
		return columnError{fmt.Errorf("column %d: %.100q: %w", j+1, content, err)}
	}
	return nil
}

// finish visits the entry, and reports whether more are wanted.
func (r *row) finish() bool {
	e := &r.entry
	switch {
	case r.moves > 0:
		e.score = 1
	case r.moves < 0:
		e.score = 0
	case r.moves == 0 && math.IsNaN(e.score): // beside a score, it means no mate
		e.mate = -1
	}
	e.captures = r.findsCaptures && e.CapturesAsWritten(r.movesText)
	return r.visit(e)
}
