package async

import (
	"iter"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A part holds weights or a gradient for some of a layout: the listed rows of its table, if it has one,
// and one range of the dense layers that follow.
type part[T simd.Float] struct {
	rows  simd.Rows[T]
	start int // of that range
	dense []T
}

// newPart returns one that has all the dense layers, and no rows yet.
func newPart[T simd.Float](layout *kernels.Layout) part[T] {
	table := layout.Table()
	return part[T]{
		rows:  simd.Rows[T]{Hi: table.Rows, Width: table.Stride},
		start: table.End(),
		dense: simd.Alloc[T](layout.Size - table.End()),
	}
}

// list gives the part these rows, whose values are then undefined.
func (p *part[T]) list(index []int32) {
	n := len(index) * p.rows.Width
	p.rows.Index = append(p.rows.Index[:0], index...)
	p.rows.Values = slices.Grow(p.rows.Values[:0], n)[:n]
}

// copy makes p a copy of another part.
func (p *part[T]) copy(other *part[T]) {
	p.rows.Hi = other.rows.Hi
	p.rows.Width = other.rows.Width
	p.list(other.rows.Index)
	copy(p.rows.Values, other.rows.Values)
	p.start = other.start
	p.dense = append(p.dense[:0], other.dense...)
}

// within returns what lies in a shard.
func (p *part[T]) within(s *shard) part[T] {
	return part[T]{rows: p.rows.Within(s.firstRow, s.endRow), start: s.lo, dense: p.dense[s.lo-p.start : s.hi-p.start]}
}

// runs yields each run of neighbouring values, with its offset in the layout.
func (p *part[T]) runs() iter.Seq2[int, []T] {
	return func(yield func(int, []T) bool) {
		width := p.rows.Width
		for first, n := range runsOf(p.rows.Index) {
			if !yield(int(p.rows.Index[first])*width, p.rows.Values[first*width:][:n*width]) {
				return
			}
		}
		if len(p.dense) > 0 {
			yield(p.start, p.dense)
		}
	}
}

// runsOf yields the place and the length of each run of consecutive numbers in an index.
func runsOf(index []int32) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		first := 0
		for end := 1; end <= len(index); end++ {
			if end < len(index) && index[end] == index[end-1]+1 {
				continue
			}
			if !yield(first, end-first) {
				return
			}
			first = end
		}
	}
}

// gather fills the part from an array of the whole layout.
func (p *part[T]) gather(whole []T) {
	for at, values := range p.runs() {
		copy(values, whole[at:])
	}
}

// scatterRows copies the rows into an array of the whole layout.
func (p *part[T]) scatterRows(whole []T) {
	rows := part[T]{rows: p.rows}
	for at, values := range rows.runs() {
		copy(whole[at:], values)
	}
}

func (p *part[T]) scale(factor T) {
	for _, values := range p.runs() {
		for i := range values {
			values[i] *= factor
		}
	}
}

// A gradientSum is a part that has the rows of all that were added to it.
type gradientSum[T simd.Float] struct {
	part[T]
	merger *simd.Merger[T]
}

// set starts the sum anew.
func (s *gradientSum[T]) set(first *part[T]) {
	s.start = first.start
	s.dense = append(s.dense[:0], first.dense...)
	s.merger.Clear()
	s.rows = s.merger.Add(first.rows)
}

func (s *gradientSum[T]) add(next *part[T]) {
	simd.Combine(s.merger.Combiner, simd.Sum, s.dense, s.dense, s.dense, next.dense)
	s.rows = s.merger.Add(next.rows)
}
