package data

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"unicode/utf8"

	"github.com/convoy/convoy/internal/simd"
)

// maxWords is the most distinct values that a text column can have, and so the most classes.
const maxWords = 1 << 14

const maxSpellings = 4 * maxWords

// A sink takes the cells of one chunk, and writes its rows into a frame.
type sink struct {
	frame  *frame
	place  *placedChunk
	row    []float64
	line   int
	format numberFormat
	chunkTally
}

// A chunkTally counts what in a chunk was not a plain number.
type chunkTally struct {
	Rows    int
	Columns map[int]*tally
}

type tally struct {
	Words, Missing int
	Formatted      int    // words that look like amounts, such as $1,200
	Where, Word    string // the first word
	Dictionary     []string
	TooMany        bool

	entries map[string]entry
}

// An entry is what a text cell means.
type entry struct {
	code                     float64
	missing, word, formatted bool
}

func newSink(f *frame, place *placedChunk) *sink {
	return &sink{
		frame: f, place: place, row: make([]float64, len(f.columns)), line: place.Line,
		format:  numberFormat{rough: f.tables[0].Element == simd.Float32},
		Columns: map[int]*tally{},
	}
}

func (s *sink) where() string {
	return fmt.Sprintf("%s, %s %d", s.place.shard.source, s.place.shard.unit, s.line)
}

func (s *sink) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", s.where(), fmt.Sprintf(format, args...))
}

func (s *sink) tallyOf(j int) *tally {
	t := s.Columns[j]
	if t == nil {
		t = &tally{entries: map[string]entry{}}
		s.Columns[j] = t
	}
	return t
}

var amount = regexp.MustCompile(`^[-+(]?\p{Sc}? ?[-+]?\d[\d,.'\x{a0}\x{202f} ]*(%| ?\p{Sc})?\)?$`)

// cell takes any text for column j of the frame.
func (s *sink) cell(j int, content []byte) error {
	c := &s.frame.columns[j]
	if content = bytes.TrimSpace(content); c.kind == skipped {
		return nil
	}
	if c.kind == text && c.seen.overflowed.Load() {
		s.row[j], s.tallyOf(j).TooMany = otherWord, true
		return nil
	}
	if c.kind == numbers {
		if x, ok := s.format.parse(content); ok {
			return s.number(j, x)
		}
	}
	t := s.tallyOf(j)
	e, seen := t.entries[string(content)]
	if !seen {
		var err error
		if e, err = s.learn(c, t, content); err != nil {
			return err
		}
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

// otherWord is the code of a word that is not kept.
const otherWord = -1

func (s *sink) learn(c *column, t *tally, content []byte) (entry, error) {
	if !utf8.Valid(content) {
		return entry{}, fmt.Errorf("%s, column %q: %.60q is not UTF-8; save the file as UTF-8", s.where(), c.name, content)
	}
	word := string(content)
	x, isNumber := s.format.parse(content)
	e := entry{code: otherWord, missing: isMissing(word, c.kind)}
	if e.word = !isNumber && !e.missing; e.word {
		e.formatted = amount.MatchString(word) && !dateLike.MatchString(word)
		if t.Where == "" {
			t.Where, t.Word = s.where(), word
		}
	}
	switch {
	case e.missing:
		e.code = math.NaN()
	case c.kind == numbers || c.known != nil && c.known.find(word) < 0:
	case len(t.Dictionary) >= maxSpellings:
		t.TooMany = true
	case isNumber && s.format.comma:
		e.code, t.Dictionary = float64(len(t.Dictionary)), append(t.Dictionary, formatNumber(x))
	default:
		e.code, t.Dictionary = float64(len(t.Dictionary)), append(t.Dictionary, word)
	}
	if len(t.entries) < maxSpellings || e.code >= 0 {
		t.entries[word] = e
	}
	return e, nil
}

// dateLike matches dates, versions and addresses, whose dots do not group thousands.
var dateLike = regexp.MustCompile(`^\d+(\.\d+){3}$|^\d+\.\d{1,2}\.\d+$`)

func isMissing(word string, kind kind) bool {
	switch fold(word) {
	case "", "na", "n/a", "#n/a", "<na>", "nan", "null", `\n`, "?":
		return true
	case "none":
		return kind == numbers
	}
	return false
}

// number takes a number for column j, which holds numbers.
func (s *sink) number(j int, x float64) error {
	if s.row[j] = x; math.Abs(x) > math.MaxFloat32 {
		return fmt.Errorf("%s, column %q: %g is too large", s.where(), s.frame.columns[j].name, x)
	}
	return nil
}

// finish returns the chunk's tally.
func (s *sink) finish() chunkTally {
	for j, t := range s.Columns {
		if t.entries = nil; !s.frame.columns[j].seen.add(t.Dictionary) {
			t.Dictionary, t.TooMany = nil, true
		}
	}
	return s.chunkTally
}

// endRow stores the cells taken.
func (s *sink) endRow() error {
	if s.Rows == s.place.Rows {
		return s.errorf("there are more rows than when reading began")
	}
	s.frame.tables[0].Write(s.place.first+s.Rows, s.row)
	s.Rows++
	return nil
}
