package shard

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

const maxSpellings = 4 * frame.MaxWords

// mostSpellings returns the limit for a column's dictionary. Several spellings may be one word.
func mostSpellings(c *frame.Column) int { return c.MostWords() + maxSpellings - frame.MaxWords }

// sampleWords is how many of a column's different words show what kind of column it is.
const sampleWords = 64

// A Sink takes the cells of one chunk, and writes its rows into a frame.
type Sink struct {
	Frame        *frame.Frame
	Place        *PlacedChunk
	Row          []float64
	Line         int
	Format       literal.NumberFormat
	Copier       *frame.Copier
	seen         []distinctValues // by column, shared with the other sinks of this process
	vocabularies []*vocabulary    // by column, kept by the thread
	tallies      []*tally         // those of Columns, for a quick look-up
	taken        entry            // the last cell that was not a number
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
}

// An entry is what a text cell means.
type entry struct {
	code                     float64
	missing, word, formatted bool
}

func newSink(f *frame.Frame, place *PlacedChunk, seen []distinctValues, vocabularies []*vocabulary) *Sink {
	return &Sink{
		Frame:        f,
		Place:        place,
		Row:          make([]float64, len(f.Columns)),
		Line:         place.Line,
		Format:       literal.NumberFormat{Rough: f.Tables[0].Element == simd.Float32},
		Copier:       frame.NewCopier(f.Copied),
		seen:         seen,
		vocabularies: vocabularies,
		tallies:      make([]*tally, len(f.Columns)),
		Columns:      map[int]*tally{},
	}
}

// Where names the file and the current line or row, for a message.
func (s *Sink) Where() string {
	return fmt.Sprintf("%s, %s %d", s.Place.shard.Source, s.Place.shard.Unit, s.Line)
}

// Errorf returns an error about the current line or row.
func (s *Sink) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", s.Where(), fmt.Sprintf(format, args...))
}

// sight records the current cell of column j, unless an earlier one is recorded.
func (s *Sink) sight(first *sighting, j int, content []byte) {
	if first.Where == "" {
		first.Where = fmt.Sprintf("%s, column %q", s.Where(), s.Frame.Columns[j].Name)
		first.Word = frame.Decode(content)
	}
}

// tallyOf also readies the column's vocabulary, and starts it anew if it has grown large.
func (s *Sink) tallyOf(j int) *tally {
	if s.tallies[j] == nil {
		s.tallies[j] = new(tally)
		s.Columns[j] = s.tallies[j]
		if v := s.vocabularies[j]; v == nil || v.format != s.Format || v.used >= maxSpellings/2 {
			s.vocabularies[j] = newVocabulary(s.Format)
		}
	}
	return s.tallies[j]
}

// isOmitted reports whether the current line is to be left out.
func (s *Sink) isOmitted() bool {
	return s.Line >= s.Place.omitted.Start && s.Line < s.Place.omitted.End
}

// TakesPlainNumbers reports whether a reader may write a number for column j straight into the row.
func (s *Sink) TakesPlainNumbers(j int) bool {
	c := &s.Frame.Columns[j]
	return c.Kind == literal.Numbers && c.Unit != literal.Seconds && !c.Copied && s.Frame.Missing.Numbers == nil
}

// Foresee has the cache fetch what [Sink.Cell] will look up for this text.
func (s *Sink) Foresee(j int, content []byte) {
	if v := s.vocabularies[j]; v != nil {
		v.prefetch(content)
	}
}

// Cell takes any text for column j of the frame.
func (s *Sink) Cell(j int, content []byte) error {
	c := &s.Frame.Columns[j]
	if c.Copied {
		s.Copier.Set(j, content)
	}
	if c.Kind == literal.Skipped || s.isOmitted() {
		return nil
	}
	content = bytes.TrimSpace(content)
	if c.Kind == literal.Text && s.seen[j].overflowed.Load() {
		s.Row[j] = frame.OtherWord
		s.tallyOf(j).TooMany = true
		return nil
	}
	if c.Kind == literal.Numbers {
		if x, ok := s.quantity(j, content); ok {
			return s.Number(j, x)
		}
	}
	t := s.tallyOf(j)
	known := s.vocabularies[j].find(content)
	e := known.entry
	if known.tally != t {
		e = s.learn(j, known, content)
	}
	s.Row[j] = e.code
	s.taken = e
	t.count(e)
	return nil
}

func (t *tally) count(e entry) {
	if e.missing {
		t.Missing++
	}
	if e.word {
		t.Words++
	}
	if e.formatted {
		t.Formatted++
	}
}

// quantity reads a cell of a column of numbers or times.
func (s *Sink) quantity(j int, content []byte) (float64, bool) {
	c := &s.Frame.Columns[j]
	if c.Unit != "" {
		t, ok := literal.ParseTime(content, s.Frame.DateOrder)
		switch {
		case !ok:
		case t.Ambiguous:
			s.sight(&s.EitherOrder, j, content)
		case t.Order == literal.DayFirst:
			s.sight(&s.DayFirst, j, content)
		case t.Order == literal.MonthFirst:
			s.sight(&s.MonthFirst, j, content)
		}
		if ok || c.Unit == literal.Seconds {
			return c.Unit.FromSeconds(t.Seconds), ok
		}
	}
	x, ok := s.Format.Parse(content)
	if ok && s.Format.Unmarked && bytes.IndexByte(content, '.') >= 0 {
		if PointThousands.Match(content) {
			s.sight(&s.PointInDoubt, j, content)
		} else {
			s.PointIsSure = true
			s.Format.Unmarked = false
		}
	}
	if !ok && c.Bound {
		return literal.TruthValue(string(content))
	}
	return x, ok
}

// learn takes a spelling that is new to the chunk, given its slot in the vocabulary.
func (s *Sink) learn(j int, known *spelling, content []byte) entry {
	t := s.tallies[j]
	m := known.meaning
	if m == nil {
		m = s.interpret(&s.Frame.Columns[j], content)
	}
	e := m.entry
	if e.word {
		s.sight(&t.First, j, content)
		if len(t.Sample) < sampleWords {
			t.Sample = append(t.Sample, m.decoded)
		}
	}
	t.Padded = t.Padded || m.padded
	switch {
	case !m.isKept:
	case len(t.Dictionary) >= mostSpellings(&s.Frame.Columns[j]):
		t.TooMany = true
	default:
		e.code = float64(len(t.Dictionary))
		t.Dictionary = append(t.Dictionary, m.plain)
	}
	if known.meaning == nil {
		v := s.vocabularies[j]
		if v.used >= maxSpellings && !(e.code >= 0) {
			return e
		}
		known = v.add(content, m)
	}
	known.tally = t
	known.entry = e
	return e
}

// interpret works out what a cell of a column stands for.
func (s *Sink) interpret(c *frame.Column, content []byte) *meaning {
	m := &meaning{content: string(content), decoded: strings.TrimSpace(frame.Decode(content))}
	if m.decoded == m.content {
		m.decoded = m.content // so that they share memory
	}
	_, isNumber := s.Format.Parse(content)
	m.padded = isNumber && frame.IsPadded(m.decoded)
	m.plain = m.decoded
	if isNumber && s.Format.Comma && strings.Contains(m.decoded, ",") {
		m.plain = string(s.Format.Plain(content))
	}
	if s.Frame.Missing.Has(m.decoded, c.Kind) {
		m.entry = entry{code: math.NaN(), missing: true}
		return m
	}
	isWord := !isNumber || c.Kind == literal.Numbers
	m.entry = entry{code: frame.OtherWord, word: isWord, formatted: isWord && isAmount(m.decoded)}
	m.isKept = c.Kind != literal.Numbers && (c.Known == nil || c.Known.Find(m.plain) >= 0)
	return m
}

// Number takes a number for column j, which holds numbers.
func (s *Sink) Number(j int, x float64) error {
	s.Row[j] = x
	if slices.Contains(s.Frame.Missing.Numbers, x) {
		s.Row[j] = math.NaN()
	} else if math.Abs(x) > math.MaxFloat32 {
		return s.tooLarge(j, x)
	}
	return nil
}

func (s *Sink) tooLarge(j int, x float64) error {
	return fmt.Errorf("%s, column %q: %g is too large", s.Where(), s.Frame.Columns[j].Name, x)
}

// EmptyRow stores a row in which every cell is missing.
func (s *Sink) EmptyRow() error {
	for _, j := range s.Place.Columns {
		if err := s.Cell(j, nil); err != nil {
			return err
		}
	}
	s.EmptyRows++
	return s.EndRow()
}

// EndRow stores the cells taken.
func (s *Sink) EndRow() error {
	if s.isOmitted() {
		return nil
	}
	if s.Rows == s.Place.Rows {
		return s.Errorf("there are more rows than when reading began")
	}
	for k, j := range s.Place.partitionColumns {
		if err := s.Cell(j, s.Place.shard.partitionValues[k]); err != nil {
			return err
		}
	}
	s.Frame.Tables[0].Write(s.Place.First+s.Rows, s.Row)
	if s.Copier != nil {
		s.Copier.EndRow()
	}
	if s.Rows == 0 {
		s.FirstLine = s.Line
	}
	s.LastLines[s.Rows%footerRows] = s.Line
	s.Rows++
	return nil
}

// finish returns the chunk's tally.
func (s *Sink) finish() chunkTally {
	for j, t := range s.Columns {
		if !s.seen[j].add(t.Dictionary, mostSpellings(&s.Frame.Columns[j])) {
			t.Dictionary = nil
			t.TooMany = true
		}
	}
	return s.chunkTally
}
