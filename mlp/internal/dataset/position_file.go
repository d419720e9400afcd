package dataset

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format"
	"github.com/convoy/convoy/mlp/internal/format/csv"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A positionFile is delimited text with a FEN in each row. A column that it lacks is -1.
type positionFile struct {
	csv.File
	header                   frame.Header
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
func (l *loader) openPositions(in *input.File, trained string) (*positionFile, error) {
	if found := format.Of(l.Env, in); found.Name != format.CSV {
		return nil, fmt.Errorf("%s is %s, but a chess network takes text with a FEN in each row", in.Name, found.Name)
	}
	f := &positionFile{Body: lines.NewBody(in), score: -1, mate: -1, result: -1, parseResult: chess.ParseResult}
	f.EveryRow = l.EveryRow
	sample, err := f.Sample()
	if err != nil {
		return nil, err
	}
	records, _ := f.ChooseSeparator(sample)
	if f.Separator == ' ' { // those of the FEN itself
		f.Separator = ','
		records = f.Split(sample, f.Separator)
	}
	hasFEN := func(r csv.Record) bool { return slices.ContainsFunc(r.Fields, chess.LooksLikeFEN) }
	first := slices.IndexFunc(records, hasFEN)
	if first < 0 {
		return nil, fmt.Errorf("%s has no FEN in its first rows, and a chess network takes positions", in.Name)
	}
	row := records[first]
	f.Start, f.Line = row.Start, row.Line
	f.fen = slices.IndexFunc(row.Fields, chess.LooksLikeFEN)
	f.header = frame.Header{Source: in.Name, Columns: frame.Numbered(len(row.Fields))}
	if first > 0 && len(records[first-1].Fields) == len(row.Fields) {
		f.nameColumns(records[first-1].Fields)
	}
	if err := f.findScores(l.scores, trained); err != nil {
		return nil, err
	}
	f.findResults(records[first:])
	return f, l.Copied.Mark(&f.header)
}

func (f *positionFile) nameColumns(names []string) {
	f.header.Named = true
	for j, name := range names {
		f.header.Columns[j].Name = name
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
	fields := len(h.Columns)
	if f.score < 0 && f.result < 0 && f.fen+1 < fields && (!h.Named || fields == 2) {
		f.score = f.fen + 1
		if f.score+1 < fields {
			f.result = f.score + 1
		}
	}
	if target != nil {
		chosen, err := h.Choose("--target", target)
		if err != nil {
			return err
		}
		f.score = chosen[0]
		f.target = h.Columns[f.score].Name
	} else if j := h.Finder()(trained); trained != "" && j >= 0 && j != f.fen {
		f.score = j
	}
	if f.score == f.result {
		f.score = -1
	}
	return nil
}

// findResults tells from the first rows how results are written, and takes scores that can only be results for those.
func (f *positionFile) findResults(records []csv.Record) {
	const leastRows = 16
	column := f.result
	if column < 0 {
		column = f.score
	}
	var values [][]byte
	for _, r := range records {
		if column >= 0 && column < len(r.Fields) && !isAbsent([]byte(r.Fields[column])) {
			values = append(values, []byte(r.Fields[column]))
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
	return f.Name + ": " + strings.Join(parts, "; ")
}

// read fills the frame's rows of a chunk.
func (f *positionFile) read(
	c *shard.PlacedChunk, w *frame.Worker, into *frame.Frame, copies *frame.Copier, resultWeight float64,
) (t positionTally, err error) {
	content, err := f.Load(c.Chunk, w)
	if err != nil {
		return t, err
	}
	s := &lines.Scanner{Text: content, Separator: f.Separator, Newline: f.Newline, Line: c.Line}
	for {
		_, isEmptyRow := s.BlankLine()
		line := s.Line
		s.SkipBlankLines()
		if s.Done() {
			return t, nil
		}
		if isEmptyRow && f.EveryRow {
			return t, fmt.Errorf("%s, line %d: the row has no position", f.Name, line)
		}
		line = s.Line
		if t.Rows == c.Rows {
			return t, fmt.Errorf("%s, line %d: there are more rows than when reading began", f.Name, line)
		}
		position := schema.PositionAt(&into.Tables[0], c.First+t.Rows)
		score, result, err := f.readRow(s, position, copies)
		if err != nil {
			return t, fmt.Errorf("%s, line %d%w", f.Name, line, err)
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
		into.Tables[1].Set(c.First+t.Rows, 0, 0.5+(score-0.5)*position.ForWhite())
		if copies != nil {
			copies.EndRow()
		}
		t.Rows++
	}
}

// readRow returns the points that the score and then the result give, for the side that the file has them for.
// One that is missing is NaN.
func (f *positionFile) readRow(
	s *lines.Scanner, position *chess.Position, copies *frame.Copier,
) (float64, float64, error) {
	score, result := math.NaN(), math.NaN()
	mate, mated := math.NaN(), false
	fields, expected := 0, len(f.header.Columns)
	for last := false; !last; fields++ {
		var content []byte
		content, last = s.Field()
		content = bytes.TrimSpace(content)
		if copies != nil {
			copies.Set(fields, content)
		}
		var err error
		switch {
		case s.Problem != "":
			return 0, 0, fmt.Errorf(": %s in field %d", s.Problem, fields+1)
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
