package dataset

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A survey is what one pass over a frame finds.
type survey struct {
	Summaries   []summary
	Fingerprint uint64
}

// A summary describes a column's training rows. Missing counts all rows.
type summary struct {
	Count, Missing  int
	Mean, Squares   float64 // Squares is about the mean
	Lowest, Highest float64
	Uses            []int // of each word
}

func (s *summary) deviation() float64 { return math.Sqrt(s.Squares / float64(max(s.Count, 1))) }

// constant reports whether the values differ by no more than rounding, as 0.3 and 0.1 + 0.2 do.
func (s *summary) constant() bool {
	spread := s.Highest - s.Lowest
	size := max(math.Abs(s.Lowest), math.Abs(s.Highest))
	switch {
	case !(spread > 0) || s.deviation() < 1/math.MaxFloat32:
		return true
	case size < 0x1p-48: // what is left of a sum that should be 0, such as 0.1 + 0.2 - 0.3, has few bits
		return !literal.NotWhole(s.Lowest*0x1p60) && !literal.NotWhole(s.Highest*0x1p60)
	case spread < 1e-5: // a few roundings of float32
		return spread <= 0x1p-21*size
	}
	// Whole numbers are exact, and may be times that differ little.
	return spread < 1 && spread <= 1e-13*size
}

func (s *summary) add(other *summary) {
	s.Missing += other.Missing
	if other.Count == 0 {
		return
	}
	n, gap := float64(s.Count+other.Count), other.Mean-s.Mean
	s.Squares += other.Squares + gap*gap*float64(s.Count)*float64(other.Count)/n
	s.Mean += gap * (float64(other.Count) / n)
	s.Count += other.Count
	s.Lowest = min(s.Lowest, other.Lowest)
	s.Highest = max(s.Highest, other.Highest)
	for i, uses := range other.Uses {
		s.Uses[i] += uses
	}
}

func newSummaries(f *frame.Frame) []summary {
	summaries := make([]summary, len(f.Columns))
	for j, c := range f.Columns {
		summaries[j] = summary{Lowest: math.Inf(1), Highest: math.Inf(-1), Uses: make([]int, len(c.Words))}
	}
	return summaries
}

// survey also refuses numbers that a float32 cannot hold.
func (l *loader) survey(f *frame.Frame, s sampler.Split) (*survey, error) {
	blocks, err := frame.EachBlock(l, f, func(lo, hi int) (survey, error) { return surveyBlock(f, s, lo, hi) })
	total := &survey{Summaries: newSummaries(f)}
	for _, block := range blocks {
		total.Fingerprint = sampler.Mix(total.Fingerprint, block.Fingerprint)
		for j := range block.Summaries {
			total.Summaries[j].add(&block.Summaries[j])
		}
	}
	if e := f.Entries; e != nil && err == nil {
		var sum uint64
		sum, err = l.checksum(simd.As[byte](e.Index), e.Values.RowBytes(0, e.Values.Rows))
		total.Fingerprint = sampler.Mix(total.Fingerprint, sum)
	}
	return total, err
}

// checksum hashes blocks of memory.
func (l *loader) checksum(blocks ...[]byte) (sum uint64, err error) {
	var parts [][]byte
	for _, block := range blocks {
		parts = slices.AppendSeq(parts, slices.Chunk(block, 16<<20))
	}
	sums, err := frame.Each(l, len(parts), func(i int, _ *frame.Worker) (uint32, error) {
		return crc32.Checksum(parts[i], castagnoli), nil
	})
	for _, s := range sums {
		sum = sampler.Mix(sum, uint64(s))
	}
	return sum, err
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func surveyBlock(f *frame.Frame, s sampler.Split, lo, hi int) (result survey, err error) {
	result.Summaries = newSummaries(f)
	f.EachTable(func(t *simd.Table, first int) {
		part := &tableSurvey{frame: f, table: t, first: first, summaries: result.Summaries[first:]}
		part.run(&s, lo, hi)
		result.Fingerprint = sampler.Mix(result.Fingerprint, uint64(part.checksum))
		err = cmp.Or(err, part.err)
	})
	return result, err
}

// A tableSurvey fills in the summaries of one of a frame's tables, for a block of rows.
type tableSurvey struct {
	frame     *frame.Frame
	table     *simd.Table
	first     int       // the table's first column in the frame
	summaries []summary // from that column on
	checksum  uint32
	err       error
}

func (t *tableSurvey) run(s *sampler.Split, lo, hi int) {
	const tileRows = 128 // which stay in the cache
	moments := simd.NewMoments(simd.InUse(), t.table.Columns)
	var worded []int
	for j := range t.table.Columns {
		if len(t.summaries[j].Uses) > 0 {
			worded = append(worded, j)
		}
	}
	var kept []int
	cells := make([]float64, t.table.Columns)
	unhashed := bytes.NewBuffer(t.table.RowBytes(lo, hi))
	rowBytes := t.table.Stride * t.table.Element.Size()
	allKept := 0
	for start := lo; start < hi; start += tileRows {
		end := min(start+tileRows, hi)
		t.checksum = crc32.Update(t.checksum, castagnoli, unhashed.Next((end-start)*rowBytes))
		kept = kept[:0]
		for row := start; row < end; row++ {
			if s.IsHeld(row) {
				t.checkHeld(row, cells)
			} else {
				kept = append(kept, row)
			}
		}
		allKept += len(kept)
		moments.Add(t.table, kept, func(row, j int) {
			t.summaries[j].Count--
			t.addMissing(row, j)
		})
		for _, j := range worded {
			t.countWords(kept, j)
		}
	}
	for j := range t.table.Columns {
		c := &t.summaries[j]
		c.Count += allKept
		if c.Count > 0 {
			shift := moments.Sum[j] / float64(c.Count)
			c.Mean = moments.First[j] + shift
			c.Squares = max(0, moments.Squares[j]-shift*moments.Sum[j])
			c.Lowest = moments.Lowest[j]
			c.Highest = moments.Highest[j]
		}
	}
}

// checkHeld counts what is missing in a row that is held out. It reads the row into cells.
func (t *tableSurvey) checkHeld(row int, cells []float64) {
	t.table.Read(cells, row)
	for j, x := range cells {
		if !simd.FitsFloat32(x) {
			t.addMissing(row, j)
		}
	}
}

// addMissing counts a cell that does not fit a float32. One that is too large is an error, in a column that is used.
func (t *tableSurvey) addMissing(row, j int) {
	t.summaries[j].Missing++
	x := t.table.At(row, j)
	if c := &t.frame.Columns[t.first+j]; !math.IsNaN(x) && c.Kind != literal.Skipped && t.err == nil {
		t.err = fmt.Errorf("%s, row %d, column %q: %g is too large", t.frame.Source, t.frame.Original(row)+1, c.Name, x)
	}
}

func (t *tableSurvey) countWords(rows []int, j int) {
	uses := t.summaries[j].Uses
	for _, row := range rows {
		if word := t.table.At(row, j); word >= 0 {
			uses[int(word)]++
		}
	}
}
