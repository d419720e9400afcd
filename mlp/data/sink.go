package data

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
)

// maxWords is the most distinct values that a text column can have, and so the most classes.
const maxWords = 1 << 14

const maxSpellings = 4 * maxWords

// sampleWords is how many of a column's different words show what kind of column it is.
const sampleWords = 64

// A sink takes the cells of one chunk, and writes its rows into a frame.
type sink struct {
	frame  *frame
	place  *placedChunk
	row    []float64
	line   int
	format numberFormat
	copier *copier
	chunkTally
}

// A chunkTally counts what in a chunk was not a plain number.
type chunkTally struct {
	Rows, EmptyRows int
	FirstLine       int             // of its rows
	LastLines       [footerRows]int // the line of row i is at i % footerRows
	Columns         map[int]*tally
	// The first dates that must be day first, must be month first, and may be either.
	DayFirst, MonthFirst, EitherOrder sighting
	// Of a file whose first rows had no decimals: the first point that may mark thousands, and whether one cannot.
	PointInDoubt sighting
	PointIsSure  bool
}

// A sighting is a cell to quote in a message. It is zero until there is one.
type sighting struct{ Where, Word string }

type tally struct {
	Words, Missing int
	Formatted      int // words that look like amounts, such as $1,200
	First          sighting
	Sample         []string // the first different words
	Dictionary     []string
	TooMany        bool
	Padded         bool // a number has leading zeros

	entries map[string]entry
}

// An entry is what a text cell means.
type entry struct {
	code                     float64
	missing, word, formatted bool
}

func newSink(f *frame, place *placedChunk) *sink {
	return &sink{
		frame:   f,
		place:   place,
		row:     make([]float64, len(f.columns)),
		line:    place.Line,
		format:  numberFormat{rough: f.tables[0].Element == simd.Float32},
		copier:  newCopier(f.copied),
		Columns: map[int]*tally{},
	}
}

func (s *sink) where() string {
	return fmt.Sprintf("%s, %s %d", s.place.shard.source, s.place.shard.unit, s.line)
}

func (s *sink) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", s.where(), fmt.Sprintf(format, args...))
}

// sight records the current cell of column j, unless an earlier one is recorded.
func (s *sink) sight(first *sighting, j int, content []byte) {
	if first.Where == "" {
		first.Where = fmt.Sprintf("%s, column %q", s.where(), s.frame.columns[j].name)
		first.Word = decode(content)
	}
}

func (s *sink) tallyOf(j int) *tally {
	t := s.Columns[j]
	if t == nil {
		t = &tally{entries: map[string]entry{}}
		s.Columns[j] = t
	}
	return t
}

// isOmitted reports whether the current line is to be left out.
func (s *sink) isOmitted() bool {
	return s.line >= s.place.omitted.start && s.line < s.place.omitted.end
}

// takesPlainNumbers reports whether a reader may write a number for column j straight into the row.
func (s *sink) takesPlainNumbers(j int) bool {
	c := &s.frame.columns[j]
	return c.kind == numbers && c.unit != seconds && !c.copied && s.frame.missing.numbers == nil
}

// cell takes any text for column j of the frame.
func (s *sink) cell(j int, content []byte) error {
	c := &s.frame.columns[j]
	if c.copied {
		s.copier.set(j, content)
	}
	if c.kind == skipped || s.isOmitted() {
		return nil
	}
	content = bytes.TrimSpace(content)
	if c.kind == text && c.seen.overflowed.Load() {
		s.row[j] = otherWord
		s.tallyOf(j).TooMany = true
		return nil
	}
	if c.kind == numbers {
		if x, ok := s.quantity(j, content); ok {
			return s.number(j, x)
		}
	}
	t := s.tallyOf(j)
	e, seen := t.entries[string(content)]
	if !seen {
		e = s.learn(j, t, content)
	}
	s.row[j] = e.code
	if e.missing {
		t.Missing++
	}
	if e.word {
		t.Words++
	}
	if e.formatted {
		t.Formatted++
	}
	return nil
}

// quantity reads a cell of a column of numbers or times.
func (s *sink) quantity(j int, content []byte) (float64, bool) {
	c := &s.frame.columns[j]
	if c.unit != "" {
		t, ok := parseTime(content, s.frame.dateOrder)
		switch {
		case !ok:
		case t.ambiguous:
			s.sight(&s.EitherOrder, j, content)
		case t.order == DayFirst:
			s.sight(&s.DayFirst, j, content)
		case t.order == MonthFirst:
			s.sight(&s.MonthFirst, j, content)
		}
		if ok || c.unit == seconds {
			return c.unit.fromSeconds(t.seconds), ok
		}
	}
	x, ok := s.format.parse(content)
	if ok && s.format.unmarked && bytes.IndexByte(content, '.') >= 0 {
		if pointThousands.Match(content) {
			s.sight(&s.PointInDoubt, j, content)
		} else {
			s.PointIsSure = true
			s.format.unmarked = false
		}
	}
	if !ok && c.bound {
		return truthValue(string(content))
	}
	return x, ok
}

// otherWord is the code of a word that is not kept.
const otherWord = -1

func (s *sink) learn(j int, t *tally, content []byte) entry {
	c := &s.frame.columns[j]
	word := strings.TrimSpace(decode(content))
	_, isNumber := s.format.parse(content)
	e := entry{code: otherWord, missing: s.frame.missing.has(word, c.kind)}
	e.word = !e.missing && (!isNumber || c.kind == numbers)
	if e.word {
		e.formatted = isAmount(word)
		s.sight(&t.First, j, content)
		if len(t.Sample) < sampleWords {
			t.Sample = append(t.Sample, word)
		}
	}
	t.Padded = t.Padded || (isNumber && isPadded(word))
	if isNumber && s.format.comma && strings.Contains(word, ",") {
		word = string(s.format.plain(content))
	}
	switch {
	case e.missing:
		e.code = math.NaN()
	case c.kind == numbers:
	case c.known != nil && c.known.find(word) < 0:
	case len(t.Dictionary) >= maxSpellings:
		t.TooMany = true
	default:
		e.code = float64(len(t.Dictionary))
		t.Dictionary = append(t.Dictionary, word)
	}
	if len(t.entries) < maxSpellings || e.code >= 0 {
		t.entries[string(content)] = e
	}
	return e
}

// number takes a number for column j, which holds numbers.
func (s *sink) number(j int, x float64) error {
	s.row[j] = x
	if slices.Contains(s.frame.missing.numbers, x) {
		s.row[j] = math.NaN()
	} else if math.Abs(x) > math.MaxFloat32 {
		return fmt.Errorf("%s, column %q: %g is too large", s.where(), s.frame.columns[j].name, x)
	}
	return nil
}

// emptyRow stores a row in which every cell is missing.
func (s *sink) emptyRow() error {
	for _, j := range s.place.columns {
		if err := s.cell(j, nil); err != nil {
			return err
		}
	}
	s.EmptyRows++
	return s.endRow()
}

// endRow stores the cells taken.
func (s *sink) endRow() error {
	if s.isOmitted() {
		return nil
	}
	if s.Rows == s.place.Rows {
		return s.errorf("there are more rows than when reading began")
	}
	for k, j := range s.place.partitionColumns {
		if err := s.cell(j, s.place.shard.partitionValues[k]); err != nil {
			return err
		}
	}
	s.frame.tables[0].Write(s.place.first+s.Rows, s.row)
	if s.copier != nil {
		s.copier.endRow()
	}
	if s.Rows == 0 {
		s.FirstLine = s.line
	}
	s.LastLines[s.Rows%footerRows] = s.line
	s.Rows++
	return nil
}

// finish returns the chunk's tally.
func (s *sink) finish() chunkTally {
	for j, t := range s.Columns {
		t.entries = nil
		if !s.frame.columns[j].seen.add(t.Dictionary) {
			t.Dictionary = nil
			t.TooMany = true
		}
	}
	return s.chunkTally
}
