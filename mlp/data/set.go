package data

import (
	"math/bits"
	"sort"

	"github.com/convoy/convoy/kernels"
)

// A Set is some rows of a table, ready for a device.
type Set struct {
	kernels.Samples
	// UnknownClass counts the rows that are left out because the model lacks their class.
	UnknownClass int

	split   split
	heldOut bool
}

// Whole returns the set of all the samples.
func Whole(samples kernels.Samples) *Set {
	return &Set{Samples: samples, split: split{rows: samples.X.Rows}}
}

// Rows returns the number of samples.
func (s *Set) Rows() int {
	if s.heldOut {
		return s.split.held
	}
	return s.split.rows - s.split.held
}

// A split says which rows are held out. Unless it lists them, it cuts the rows into as many runs as it holds
// out, and holds out a random row of each. So a file sorted by class gives both sides each class's share.
type split struct {
	rows, held int
	seed       uint64
	spans      []heldSpan // in order
}

// A span is the rows from start to end-1.
type span struct{ start, end int }

type heldSpan struct {
	span
	before int // rows held out by earlier spans
}

// hold lists some more rows, which come after the others.
func (s *split) hold(start, end int) {
	if n := len(s.spans); n > 0 && s.spans[n-1].end == start {
		s.spans[n-1].end = end
	} else {
		s.spans = append(s.spans, heldSpan{span{start, end}, s.held})
	}
	s.held += end - start
}

// heldRow returns the ith row that is held out.
func (s *split) heldRow(i int) int {
	if s.spans == nil {
		return s.drawnRow(i)
	}
	k := sort.Search(len(s.spans), func(k int) bool { return s.spans[k].before > i }) - 1
	return s.spans[k].start + i - s.spans[k].before
}

func (s *split) drawnRow(run int) int {
	start, end := run*s.rows/s.held, (run+1)*s.rows/s.held
	offset, _ := bits.Mul64(mix(s.seed, uint64(run)), uint64(end-start))
	return start + int(offset)
}

// keptRow returns the ith row that is not held out.
func (s *split) keptRow(i int) int {
	if s.spans != nil {
		k := sort.Search(len(s.spans), func(k int) bool { return s.spans[k].start-s.spans[k].before > i })
		if k == len(s.spans) {
			return i + s.held
		}
		return i + s.spans[k].before
	}
	run := ((i+1)*s.held - 1) / (s.rows - s.held)
	// One more if the run's held row is not after it, without a branch to mispredict.
	return i + run + int(uint(s.drawnRow(run)-1-i-run)>>63)
}

func (s *split) isHeld(row int) bool {
	if s.spans != nil {
		k := sort.Search(len(s.spans), func(k int) bool { return s.spans[k].end > row })
		return k < len(s.spans) && s.spans[k].start <= row
	}
	return s.held > 0 && s.drawnRow(((row+1)*s.held-1)/s.rows) == row
}
