package data

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// ChessSchema returns the schema of positions, whose target is the points that the side to move can expect.
func ChessSchema(buckets bool, variants int, resultWeight float64, loss kernels.Loss) *Schema {
	lists := &Lists{Format: Chess, Width: chess.Features, Variants: variants, ResultWeight: resultWeight}
	if buckets {
		lists.Width *= chess.KingBuckets
	}
	return &Schema{Lists: lists, Targets: []Column{{Name: "score", Scale: 1}}, Loss: cmp.Or(loss, kernels.SigmoidMSE), Named: true, Width: 1}
}

const positionBytes = len(chess.Position{})

func positionAt(records *simd.Table, row int) *chess.Position {
	return (*chess.Position)(records.Bytes[row*positionBytes:])
}

func (s *Schema) positionSamples(records simd.Table) kernels.Samples {
	buckets, variants := s.Lists.Width > chess.Features, s.Lists.Variants
	return kernels.Samples{
		X: records, YScale: s.targetScaling(), Variant: func(row int) int { return positionAt(&records, row).Variant(variants) },
		Sparse: &kernels.Sparse{
			Length:  func(row int) int { return positionAt(&records, row).Pieces() },
			Expand:  func(row int, inputs []int32, _ []float64) { positionAt(&records, row).Inputs(inputs, buckets) },
			Longest: chess.MostPieces, Total: chess.MostPieces * records.Rows,
		},
	}
}

// Centipawns returns the score, from White's side, that a network's output for a row of positions stands for.
func Centipawns(set *Set, row int, output float64) float64 {
	return math.Round(chess.Scale*output*positionAt(&set.X, row).ForWhite()) + 0 // and not -0
}

// A positionFile is delimited text with a FEN in each row. A column that it lacks is -1.
type positionFile struct {
	csvFile
	fields, fen, score, result int
	target                     string // the name of the column that the user chose
}

var (
	scoreName  = regexp.MustCompile(`score|eval|centipawn|^cp$`)
	resultName = regexp.MustCompile(`result|outcome|wdl`)
)

// openPositions finds the first position. The row above it is a header if it has as many fields, and none that is a position.
// The scores are in the target column, or else in the one that the model was trained on, if the file has it.
func openPositions(in *input, target []string, trained string) (*positionFile, error) {
	f := &positionFile{textBody: newTextBody(in), score: -1, result: -1}
	if format := formatOf(in.head); format != "CSV" {
		return nil, fmt.Errorf("%s is %s, but a chess network takes text with a FEN in each row", in.name, format)
	}
	f.quoted = true
	sample, err := f.sample()
	if err != nil {
		return nil, err
	}
	records, _ := f.chooseSeparator(sample)
	if f.separator == ' ' { // those of the FEN itself
		f.separator, records = ',', f.split(sample, ',')
	}
	first := slices.IndexFunc(records, func(r record) bool { return slices.ContainsFunc(r.fields, chess.LooksLikeFEN) })
	if first < 0 {
		return nil, fmt.Errorf("%s has no FEN in its first rows, and a chess network takes positions", in.name)
	}
	row := records[first]
	f.start, f.line, f.fields, f.fen = row.start, row.line, len(row.fields), slices.IndexFunc(row.fields, chess.LooksLikeFEN)
	h := header{source: in.name, columns: numbered(f.fields)}
	if first > 0 && len(records[first-1].fields) == f.fields {
		for j, name := range records[first-1].fields {
			h.columns[j].name = name
		}
		h.named = true
		find := func(name *regexp.Regexp) int {
			return slices.IndexFunc(h.columns, func(c column) bool { return name.MatchString(fold(c.name)) })
		}
		f.score, f.result = find(scoreName), find(resultName)
	}
	if f.score < 0 && f.result < 0 && f.fen+1 < f.fields && (!h.named || f.fields == 2) {
		if f.score = f.fen + 1; f.score+1 < f.fields {
			f.result = f.score + 1
		}
	}
	if target != nil {
		chosen, err := h.choose("--target", target)
		if err != nil {
			return nil, err
		}
		f.score, f.target = chosen[0], h.columns[chosen[0]].name
	} else if j := h.finder()(trained); trained != "" && j >= 0 && j != f.fen {
		f.score = j
	}
	return f, nil
}

// read fills the frame from a row on, and returns how many it has read.
func (f *positionFile) read(c chunk, w *worker, into *frame, first int, resultWeight float64) (rows int, err error) {
	content, err := f.load(c, w)
	s := &scanner{text: content, separator: f.separator, newline: f.newline, line: c.Line}
	for s.skipBlankLines(); !s.done() && err == nil; s.skipBlankLines() {
		if rows == c.Rows {
			return rows, fmt.Errorf("%s, line %d: there are more rows than when reading began", f.name, s.line)
		}
		line, position := s.line, positionAt(&into.tables[0], first+rows)
		score, result, err := f.readRow(s, position)
		if err != nil {
			return rows, fmt.Errorf("%s, line %d%w", f.name, line, err)
		}
		if !math.IsNaN(result) {
			score += resultWeight * (result - score)
		}
		into.tables[1].Set(first+rows, 0, 0.5+(score-0.5)*position.ForWhite())
		rows++
	}
	return rows, err
}

// readRow returns White's points by the score and by the result. One that is missing is NaN.
func (f *positionFile) readRow(s *scanner, position *chess.Position) (score, result float64, err error) {
	score, result = math.NaN(), math.NaN()
	fields, mated := 0, false
	for last := false; !last; fields++ {
		var content []byte
		content, last = s.field()
		switch content = bytes.TrimSpace(content); {
		case s.problem != "":
			return 0, 0, fmt.Errorf(": %s in field %d", s.problem, fields+1)
		case fields == f.fen:
			err = position.Parse(content)
		case fields == f.score:
			score, err = chess.ParseScore(content)
			mated = score == 1 && chess.IsMated(content)
		case fields == f.result:
			result, err = chess.ParseResult(content)
		case fields >= f.fields && len(content) > 0:
			return 0, 0, fmt.Errorf(": there are more than the expected %d fields", f.fields)
		}
		if err != nil && (fields == f.fen || !isMissing(string(content), numbers) && string(content) != "*") {
			return 0, 0, fmt.Errorf(", column %d: %.100q: %w", fields+1, content, err)
		}
		err = nil
	}
	if mated && position.ForWhite() > 0 {
		score = 0
	}
	if fields <= max(f.fen, f.score) {
		err = fmt.Errorf(": there are %d fields, not the expected %d", fields, f.fields)
	}
	return score, result, err
}

// readPositions reads all of a path's files, and records in s the column that --target first chose.
func (l *loader) readPositions(path string, s *Schema, withTargets bool) (samples kernels.Samples, fingerprint uint64, err error) {
	files, err := l.openAllPositions(path, s, withTargets)
	if err != nil {
		return samples, 0, err
	}
	if s.Origin.Score == "" && files[0].target != "" {
		s.Origin.Score = files[0].target
	}
	f, err := l.readPositionFiles(path, files, s.Lists.ResultWeight)
	if err == nil && withTargets {
		err = l.dropUntargeted(f, []int{positionBytes})
	}
	if err != nil {
		return samples, 0, err
	}
	if samples = s.positionSamples(f.tables[0]); withTargets {
		samples.Y = f.tables[1]
	}
	fingerprint, err = l.checksum(f.tables[0].RowBytes(0, f.rows), f.tables[1].RowBytes(0, f.rows))
	return samples, fingerprint, err
}

func (l *loader) openAllPositions(path string, s *Schema, withTargets bool) (files []*positionFile, err error) {
	if path == "" {
		return nil, errors.New("a chess network needs --data, with positions")
	}
	names, err := expand(path)
	if err != nil {
		return nil, err
	}
	inputs, err := l.open(names)
	for i := 0; i < len(inputs) && err == nil; i++ {
		var f *positionFile
		switch f, err = openPositions(inputs[i], l.scores, s.Origin.Score); {
		case err != nil:
		case !withTargets:
			f.score, f.result = -1, -1
		case f.score < 0:
			err = fmt.Errorf("%s has no column of scores; name it with --target, or head it \"score\"", f.name)
		case i == 0 && f.result >= 0:
			l.notef("%s: positions in column %d, scores in column %d and results in column %d, from White's side", f.name, f.fen+1, f.score+1, f.result+1)
		case i == 0:
			l.notef("%s: positions in column %d, and scores in column %d, from White's side", f.name, f.fen+1, f.score+1)
		}
		files = append(files, f)
	}
	return files, err
}

func (l *loader) readPositionFiles(path string, files []*positionFile, resultWeight float64) (*frame, error) {
	var bodies []*textBody
	for _, file := range files {
		bodies = append(bodies, file.textBody)
	}
	cut, err := l.cutLines(bodies)
	if err != nil {
		return nil, err
	}
	f := &frame{source: path, columns: append(numbered(positionBytes), column{name: "score"}), tables: make([]simd.Table, 2)}
	var chunks []placedChunk
	var owners []*positionFile
	for i := range files {
		for _, c := range cut[i] {
			chunks, owners, f.rows = append(chunks, placedChunk{chunk: c, first: f.rows}), append(owners, files[i]), f.rows+c.Rows
		}
	}
	if f.tables[0], err = l.newTable(path, simd.Uint8, f.rows, positionBytes); err == nil {
		f.tables[1], err = l.newTable(path, l.element(), f.rows, 1)
	}
	if err != nil {
		return nil, err
	}
	counts, err := each(l, len(chunks), func(i int, w *worker) (int, error) {
		return owners[i].read(chunks[i].chunk, w, f, chunks[i].first, resultWeight)
	})
	if err != nil {
		return nil, err
	}
	return f, l.closeGaps(f, chunks, func(i int) int { return counts[i] })
}
