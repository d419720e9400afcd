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

// A blockSurvey goes through a block in tiles of rows that stay in the cache, and through each tile column by column,
// so that a column's sums stay in registers.
type blockSurvey struct {
	survey
	frame *frame.Frame
	sums  []running
	// The rows of the current tile: those that train, and those that are held out.
	kept, held []int
}

func surveyBlock(f *frame.Frame, s sampler.Split, lo, hi int) (survey, error) {
	const tileRows = 128
	b := &blockSurvey{Summaries: newSummaries(f), frame: f}
	b.sums = slices.Repeat([]running{{first: math.NaN(), lowest: math.Inf(1), highest: math.Inf(-1)}}, len(f.Columns))
	for _, t := range f.Tables {
		b.Fingerprint = sampler.Mix(b.Fingerprint, uint64(crc32.Checksum(t.RowBytes(lo, hi), castagnoli)))
	}
	kept := 0
	for first := lo; first < hi; first += tileRows {
		b.kept, b.held = b.kept[:0], b.held[:0]
		for row := first; row < min(first+tileRows, hi); row++ {
			if s.IsHeld(row) {
				b.held = append(b.held, row)
			} else {
				b.kept = append(b.kept, row)
			}
		}
		kept += len(b.kept)
		if err := b.addTile(); err != nil {
			return b.survey, err
		}
	}
	for j, r := range b.sums {
		c := &b.Summaries[j]
		c.Count += kept
		if c.Count > 0 {
			shift := r.sum / float64(c.Count)
			c.Mean = r.first + shift
			c.Squares = max(0, r.squares-shift*r.sum)
			c.Lowest = r.lowest
			c.Highest = r.highest
		}
	}
	return b.survey, nil
}

func (b *blockSurvey) addTile() (err error) {
	b.frame.EachTable(func(t *simd.Table, first int) {
		for j := 0; j < t.Columns && err == nil; j++ {
			switch t.Element {
			case simd.Uint8:
				err = b.addColumn(first+j, t.Bytes[j:], t.Stride)
			case simd.Float32:
				err = b.addColumn(first+j, simd.As[float32](t.Bytes)[j:], t.Stride)
			default:
				err = b.addColumn(first+j, simd.As[float64](t.Bytes)[j:], t.Stride)
			}
		}
	})
	return err
}

// addColumn takes the tile's cells of column j, which lie a stride apart.
func (b *blockSurvey) addColumn[T simd.Number](j int, cells []T, stride int) error {
	summary := &b.Summaries[j]
	for rows := b.kept; ; rows = rows[1:] {
		rows = accumulate(&b.sums[j], cells, stride, rows)
		if len(rows) == 0 {
			break
		}
		x := float64(cells[rows[0]*stride])
		if isUsable(x) {
			b.sums[j] = running{first: x, lowest: x, highest: x}
			continue
		}
		summary.Count--
		if err := b.addMissing(rows[0], j, x); err != nil {
			return err
		}
	}
	for _, row := range b.held {
		if x := float64(cells[row*stride]); !isUsable(x) {
			if err := b.addMissing(row, j, x); err != nil {
				return err
			}
		}
	}
	if b.frame.Columns[j].Words != nil {
		for _, row := range b.kept {
			if word := cells[row*stride]; word >= 0 {
				summary.Uses[int(word)]++
			}
		}
	}
	return nil
}

// isUsable reports whether a value is neither missing nor too large for a float32.
func isUsable(x float64) bool { return x >= -math.MaxFloat32 && x <= math.MaxFloat32 }

// addMissing counts a value that is not usable. One that is too large is an error, unless its column is skipped.
func (b *blockSurvey) addMissing(row, j int, x float64) error {
	f := b.frame
	if !math.IsNaN(x) && f.Columns[j].Kind != literal.Skipped {
		return fmt.Errorf("%s, row %d, column %q: %g is too large", f.Source, f.Original(row)+1, f.Columns[j].Name, x)
	}
	b.Summaries[j].Missing++
	return nil
}

// accumulate adds the cells of some rows. It stops at a value that is not usable, or is its column's first,
// and returns the rows from there on.
func accumulate[T simd.Number](r *running, cells []T, stride int, rows []int) []int {
	first := r.first
	sum, squares := r.sum, r.squares
	i := 0
	for ; i < len(rows); i++ {
		x := float64(cells[rows[i]*stride])
		if !(x >= r.lowest && x <= r.highest) {
			if math.IsNaN(first) || !isUsable(x) {
				break
			}
			r.lowest, r.highest = min(r.lowest, x), max(r.highest, x)
		}
		d := x - first
		sum += d
		squares += d * d
	}
	r.sum, r.squares = sum, squares
	return rows[i:]
}
