package dataset

import (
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

// running sums a column's values less the first, which keeps the variance accurate.
type running struct{ first, sum, squares, lowest, highest float64 }

func surveyBlock(f *frame.Frame, s sampler.Split, lo, hi int) (survey, error) {
	result := survey{Summaries: newSummaries(f)}
	sums := make([]running, len(f.Columns))
	row := make([]float64, len(f.Columns))
	var worded []int
	for j, c := range f.Columns {
		sums[j].first = math.NaN()
		if c.Words != nil {
			worded = append(worded, j)
		}
	}
	for _, t := range f.Tables {
		result.Fingerprint = sampler.Mix(result.Fingerprint, uint64(crc32.Checksum(t.RowBytes(lo, hi), castagnoli)))
	}
	kept := 0
	for i := lo; i < hi; i++ {
		f.EachTable(func(t *simd.Table, first int) { t.Read(row[first:], i) })
		held := s.IsHeld(i)
		if !held {
			kept++
		}
		for j := 0; j < len(row); j++ {
			if !held {
				j += accumulate(sums[j:], row[j:])
				if j == len(row) {
					break
				}
			}
			switch x, column := row[j], &result.Summaries[j]; {
			case math.Abs(x) > math.MaxFloat32 && f.Columns[j].Kind != literal.Skipped:
				return result, fmt.Errorf("%s, row %d, column %q: %g is too large",
					f.Source, f.Original(i)+1, f.Columns[j].Name, x)
			case !(math.Abs(x) <= math.MaxFloat32):
				column.Missing++
				if !held {
					column.Count--
				}
			case !held:
				sums[j] = running{first: x, lowest: x, highest: x}
			}
		}
		for _, j := range worded {
			if !held && row[j] >= 0 {
				result.Summaries[j].Uses[int(row[j])]++
			}
		}
	}
	for j, r := range sums {
		c := &result.Summaries[j]
		c.Count += kept
		if c.Count > 0 {
			shift := r.sum / float64(c.Count)
			c.Mean = r.first + shift
			c.Squares = max(0, r.squares-shift*r.sum)
			c.Lowest = r.lowest
			c.Highest = r.highest
		}
	}
	return result, nil
}

// accumulate stops at a value that is missing, too large, or its column's first, and returns its index.
func accumulate(sums []running, row []float64) int {
	sums = sums[:len(row)]
	for j, x := range row {
		r := &sums[j]
		d := x - r.first
		if !(x >= r.lowest && x <= r.highest) || math.IsNaN(d) {
			if math.IsNaN(d) || math.Abs(x) > math.MaxFloat32 {
				return j
			}
			r.lowest, r.highest = min(r.lowest, x), max(r.highest, x)
		}
		r.sum += d
		r.squares += d * d
	}
	return len(row)
}
