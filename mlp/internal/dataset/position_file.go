package dataset

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A positionFile is delimited text with a FEN in each row. A column that it lacks is -1.
type positionFile struct {
	csvFile
	header                   header
	fen, score, mate, result int
	target                   string // the name of the column that the user chose
	parseResult              func([]byte) (float64, error)
	resultsNameSides         bool // they are written as 1-0, and so are White's
	// forMover says which values are for the side to move, and not for White.
	forMover struct{ score, result bool }
}

var (
	scoreName  = regexp.MustCompile(`score|eval|centipawn|^cp$`)
	mateName   = regexp.MustCompile(`^mate([ _]?in)?$`)
	resultName = regexp.MustCompile(`result|outcome|wdl`)
)

// openPositions finds the first position. The row above it is a header if it has as many fields. The scores
// are in the user's target column, or else in the one that the model was trained on, if the file has it.
func (l *loader) openPositions(in *input, trained string) (*positionFile, error) {
	if format := l.formatOf(in); format.name != csvFormat {
		return nil, fmt.Errorf("%s is %s, but a chess network takes text with a FEN in each row", in.name, format.name)
	}
	f := &positionFile{textBody: newTextBody(in), score: -1, mate: -1, result: -1, parseResult: chess.ParseResult}
	f.everyRow = l.everyRow
	sample, err := f.sample()
	if err != nil {
		return nil, err
	}
	records, _ := f.chooseSeparator(sample)
	if f.separator == ' ' { // those of the FEN itself
		f.separator = ','
		records = f.split(sample, f.separator)
	}
	first := slices.IndexFunc(records, func(r record) bool { return slices.ContainsFunc(r.fields, chess.LooksLikeFEN) })
	if first < 0 {
		return nil, fmt.Errorf("%s has no FEN in its first rows, and a chess network takes positions", in.name)
	}
	row := records[first]
	f.start, f.line = row.start, row.line
	f.fen = slices.IndexFunc(row.fields, chess.LooksLikeFEN)
	f.header = header{source: in.name, columns: numbered(len(row.fields))}
	if first > 0 && len(records[first-1].fields) == len(row.fields) {
		f.nameColumns(records[first-1].fields)
	}
	if err := f.findScores(l.scores, trained); err != nil {
		return nil, err
	}
	f.findResults(records[first:])
	return f, l.copied.mark(&f.header)
}

func (f *positionFile) nameColumns(names []string) {
	f.header.named = true
	for j, name := range names {
		f.header.columns[j].name = name
	}
	find := func(pattern *regexp.Regexp) int {
		return slices.IndexFunc(names, func(name string) bool { return pattern.MatchString(literal.Fold(name)) })
	}
	f.score = find(scoreName)
	f.mate = find(mateName)
	f.result = find(resultName)
}

func (f *positionFile) findScores(target []string, trained string) error {
	h := &f.header
	fields := len(h.columns)
	if f.score < 0 && f.result < 0 && f.fen+1 < fields && (!h.named || fields == 2) {
		f.score = f.fen + 1
		if f.score+1 < fields {
			f.result = f.score + 1
		}
	}
	if target != nil {
		chosen, err := h.choose("--target", target)
		if err != nil {
			return err
		}
		f.score = chosen[0]
		f.target = h.columns[f.score].name
	} else if j := h.finder()(trained); trained != "" && j >= 0 && j != f.fen {
		f.score = j
	}
	if f.score == f.result {
		f.score = -1
	}
	return nil
}

// findResults tells from the first rows how results are written, and takes scores that can only be results for those.
func (f *positionFile) findResults(records []record) {
	const leastRows = 16
	column := f.result
	if column < 0 {
		column = f.score
	}
	var values [][]byte
	for _, r := range records {
		if column >= 0 && column < len(r.fields) && !isAbsent([]byte(r.fields[column])) {
			values = append(values, []byte(r.fields[column]))
		}
	}
	f.resultsNameSides = slices.ContainsFunc(values, func(value []byte) bool { return bytes.IndexByte(value, '-') > 0 })
	if len(values) < leastRows {
		return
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
		f.parseResult = parse
		if f.result < 0 {
			f.score, f.result = -1, f.score
		}
		return
	}
}

func isAbsent(content []byte) bool {
	return literal.IsMissing(string(content), literal.Numbers) || string(content) == "*"
}

func (f *positionFile) describe() string {
	parts := []string{fmt.Sprintf("positions in column %d", f.fen+1)}
	say := func(what string, column int, forMover bool) {
		side := "from White's side"
		if forMover {
			side = "for the side to move, as the material shows"
		}
		if column >= 0 {
			parts = append(parts, fmt.Sprintf("%s in column %d, %s", what, column+1, side))
		}
	}
	say("scores", f.score, f.forMover.score)
	say("mates", f.mate, f.forMover.score)
	say("results", f.result, f.forMover.result)
	return f.name + ": " + strings.Join(parts, "; ")
}

// read fills the frame's rows of a chunk.
func (f *positionFile) read(c *placedChunk, w *worker, into *frame, copies *copier, resultWeight float64) (
	t positionTally, err error,
) {
	content, err := f.load(c.chunk, w)
	if err != nil {
		return t, err
	}
	s := &scanner{text: content, separator: f.separator, newline: f.newline, line: c.Line}
	for {
		_, isEmptyRow := s.blankLine()
		line := s.line
		s.skipBlankLines()
		if s.done() {
			return t, nil
		}
		if isEmptyRow && f.everyRow {
			return t, fmt.Errorf("%s, line %d: the row has no position", f.name, line)
		}
		line = s.line
		if t.Rows == c.Rows {
			return t, fmt.Errorf("%s, line %d: there are more rows than when reading began", f.name, line)
		}
		position := schema.PositionAt(&into.tables[0], c.first+t.Rows)
		score, result, err := f.readRow(s, position, copies)
		if err != nil {
			return t, fmt.Errorf("%s, line %d%w", f.name, line, err)
		}
		t.observe(position, score, result)
		if position.ForWhite() < 0 && f.forMover.score {
			score = 1 - score
		}
		if position.ForWhite() < 0 && f.forMover.result {
			result = 1 - result
		}
		if f.score < 0 {
			score = result
		} else if !math.IsNaN(result) {
			score += resultWeight * (result - score)
		}
		into.tables[1].Set(c.first+t.Rows, 0, 0.5+(score-0.5)*position.ForWhite())
		if copies != nil {
			copies.endRow()
		}
		t.Rows++
	}
}

// readRow returns the points that the score and then the result give, for the side that the file has them for.
// One that is missing is NaN.
func (f *positionFile) readRow(s *scanner, position *chess.Position, copies *copier) (float64, float64, error) {
	score, result := math.NaN(), math.NaN()
	mate, mated := math.NaN(), false
	fields, expected := 0, len(f.header.columns)
	for last := false; !last; fields++ {
		var content []byte
		content, last = s.field()
		content = bytes.TrimSpace(content)
		if copies != nil {
			copies.set(fields, content)
		}
		var err error
		switch {
		case s.problem != "":
			return 0, 0, fmt.Errorf(": %s in field %d", s.problem, fields+1)
		case fields == f.fen:
			err = position.Parse(content)
		case fields == f.score:
			score, err = chess.ParseScore(content)
			mated = mated || (score == 1 && chess.IsMated(content))
		case fields == f.mate:
			mate, err = chess.ParseMate(content)
		case fields == f.result:
			result, err = f.parseResult(content)
		case fields >= expected && len(content) > 0:
			return 0, 0, fmt.Errorf(": there are more than the expected %d fields", expected)
		}
		if err != nil && (fields == f.fen || !isAbsent(content)) {
			return 0, 0, fmt.Errorf(", column %d: %.100q: %w", fields+1, content, err)
		}
	}
	if fields <= max(f.fen, f.score) {
		return 0, 0, fmt.Errorf(": there are %d fields, not the expected %d", fields, expected)
	}
	switch {
	case mate > 0:
		score = 1
	case mate < 0:
		score = 0
	case mate == 0 && math.IsNaN(score): // beside a score, it means no mate
		mated = true
	}
	if mated {
		score = 0
		if position.ForWhite() < 0 && !f.forMover.score {
			score = 1
		}
	}
	return score, result, nil
}
