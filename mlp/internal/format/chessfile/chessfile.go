// Package chessfile reads files of chess positions, with their scores and the results of their games.
//
// Each format is a file of this package and a row of its table. A file is cut into chunks, which are ranges of bytes
// that can be read in any order. A record belongs to the chunk that has its first byte.
package chessfile

import (
	"fmt"
	"math"
	"strings"

	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/format"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A chessFormat is one that holds only positions. Its open function fills in the rest of a file.
type chessFormat struct {
	name  string
	sniff func(head []byte) bool
	open  func(f *file, head []byte)
}

// chessFormats are tried in order, and before those of tables.
var chessFormats = []chessFormat{
	{"binpack", sniffBinpack, openBinpack},
	{"bullet records", sniffBullet, openBullet},
	{"Stockfish's plain text", plainStart.Match, openPlain},
	{"EPD", epdLine.Match, openEPD},
	{"a book of results", bookLine.Match, openBook},
}

// tableFormats are those of package format in which a column can have positions.
var tableFormats = map[string]func(f *file, env *input.Env, o *Options) error{
	format.CSV: openDelimited,
	"Parquet":  openParquet,
}

// Options say how positions become samples.
type Options struct {
	Schema *schema.Schema
	Target []string // the column of scores, if the user named it
	Filter Filter
}

// An entry is a position with what its file says of it.
type entry struct {
	chess.Position
	// The shares of a point that these give, to the side that the file has them for. One that is missing is NaN.
	score, result float64
	mate          int  // in place of the score: 1 if the side to move mates, and -1 if it is mated
	ply           int  // -1 if it is not known
	unscored      bool // its file marks it as not to be trained on
	captures      bool // of the move that is given as best, or as played
}

func (e *entry) reset() { *e = entry{score: math.NaN(), result: math.NaN(), ply: -1} }

// A reading is one pass over a chunk.
type reading struct {
	shard.Chunk
	worker *frame.Worker
	copier *frame.Copier // nil if no column is kept
	visit  func(e *entry) (more bool)
	entry  entry
	// findsCaptures says that a filter looks at them.
	findsCaptures bool
}

// A file is an input that has been opened as positions.
type file struct {
	*input.File
	format string
	header frame.Header
	read   func(r *reading) error

	// A file of text has a body, whose lines are its chunks. Another has cut.
	body *lines.Body
	cut  func() []shard.Chunk
	// uncounted says that the Rows of its chunks are only a guess.
	uncounted bool

	hasMoves, hasPlies bool
	score, result      value
	columns            *columns // of a table
}

func open(env *input.Env, in *input.File, o *Options) (*file, error) {
	f, head := &file{File: in}, in.Head()
	for _, candidate := range chessFormats {
		if !candidate.sniff(head) {
			continue
		}
		f.format = candidate.name
		f.header = frame.Header{Source: in.Name, Named: true, Columns: []frame.Column{{Name: "fen"}}}
		candidate.open(f, head)
		return f, env.Copied.Mark(&f.header)
	}
	f.format = format.Of(env, in).Name
	openTable := tableFormats[f.format]
	if openTable == nil {
		return nil, fmt.Errorf("%s is %s, but a chess network takes binpack, bullet records, .plain, EPD, "+
			"or text or Parquet with a FEN in each row", in.Name, f.format)
	}
	if err := openTable(f, env, o); err != nil {
		return nil, err
	}
	return f, env.Copied.Mark(&f.header)
}

// check refuses a file that lacks what the run needs.
func (f *file) check(everyRow bool, o *Options) error {
	switch {
	case everyRow:
	case !f.score.given && !f.result.given && f.columns != nil:
		return fmt.Errorf("%s has no column of scores; name it with --target, or head it \"score\"", f.Name)
	case !f.score.given && !f.result.given:
		return fmt.Errorf("%s is %s, and its first position has neither a score nor a result", f.Name, f.format)
	case o.Filter.Captures && !f.hasMoves:
		return fmt.Errorf("--skip captures needs each position's move, and %s does not have them", f.Name)
	case o.Filter.Plies > 0 && !f.hasPlies:
		return fmt.Errorf("--skip-plies needs each position's ply or move number, and %s does not have them", f.Name)
	}
	return nil
}

func (f *file) describe() string {
	parts := []string{f.format}
	scores, results := "scores", "results"
	if c := f.columns; c != nil {
		parts[0] = fmt.Sprintf("positions in column %d", c.fen+1)
		scores = fmt.Sprintf("scores in column %d", c.score+1)
		results = fmt.Sprintf("results in column %d", c.result+1)
	}
	if f.score.given {
		parts = append(parts, scores+", "+f.score.describe())
	}
	if f.columns != nil && f.columns.mate >= 0 {
		parts = append(parts, fmt.Sprintf("mates in column %d, %s", f.columns.mate+1, f.score.describe()))
	}
	if f.result.given {
		parts = append(parts, results+", "+f.result.describe())
	}
	return f.Name + ": " + strings.Join(parts, "; ")
}

// target returns the points that the side to move can expect, or NaN if the entry does not say.
func (f *file) target(e *entry, resultWeight float64) float64 {
	score, result := f.score.forWhite(e, e.score), f.result.forWhite(e, e.result)
	if e.mate != 0 {
		score = 0.5 + 0.5*float64(e.mate)*e.ForWhite()
	}
	if !f.score.given {
		score = result
	} else if !math.IsNaN(result) {
		score += resultWeight * (result - score)
	}
	return 0.5 + (score-0.5)*e.ForWhite()
}
