// Package sampler divides samples into the rows that train and those that are held out, and orders each epoch.
package sampler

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

	split   Split
	heldOut bool
}

// Whole returns the set of all the samples.
func Whole(samples kernels.Samples) *Set {
	return &Set{Samples: samples, split: Split{Rows: samples.X.Rows}}
}

// Divide returns the set of the rows that a split keeps, and that of those it holds out, or nil if there are none.
func Divide(samples kernels.Samples, rows Split) (kept, held *Set) {
	if rows.Held > 0 {
		held = &Set{Samples: samples, split: rows, heldOut: true}
	}
	return &Set{Samples: samples, split: rows}, held
}

// Rows returns the number of samples.
func (s *Set) Rows() int {
	if s.heldOut {
		return s.split.Held
	}
	return s.split.Rows - s.split.Held
}

// A Split says which rows are held out. Unless it lists them, it cuts the rows into as many runs as it holds
// out, and holds out a random row of each. So a file sorted by class gives both sides each class's share.
type Split struct {
	Rows, Held int
	Seed       uint64
	Spans      []heldSpan // in order

	fold, folds int // see [Fold]
}

// A Span is the rows from start to end-1.
type Span struct{ Start, End int }

type heldSpan struct {
	Span
	before int // rows held out by earlier spans
}

// Hold lists some more rows, which come after the others.
func (s *Split) Hold(start, end int) {
	if n := len(s.Spans); n > 0 && s.Spans[n-1].End == start {
		s.Spans[n-1].End = end
	} else {
		s.Spans = append(s.Spans, heldSpan{Span{start, end}, s.Held})
	}
	s.Held += end - start
}

// heldRow returns the ith row that is held out.
func (s *Split) heldRow(i int) int {
	if s.folds > 0 {
		return i*s.folds + s.placeInRun(i)
	}
	if s.Spans == nil {
		return s.drawnRow(i)
	}
	k := sort.Search(len(s.Spans), func(k int) bool { return s.Spans[k].before > i }) - 1
	return s.Spans[k].Start + i - s.Spans[k].before
}

func (s *Split) drawnRow(run int) int {
	start, end := run*s.Rows/s.Held, (run+1)*s.Rows/s.Held
	offset, _ := bits.Mul64(Mix(s.Seed, uint64(run)), uint64(end-start))
	return start + int(offset)
}

// keptRow returns the ith row that is not held out.
func (s *Split) keptRow(i int) int {
	if s.folds > 0 {
		return s.rowOutsideFold(i)
	}
	if s.Spans != nil {
		k := sort.Search(len(s.Spans), func(k int) bool { return s.Spans[k].Start-s.Spans[k].before > i })
		if k == len(s.Spans) {
			return i + s.Held
		}
		return i + s.Spans[k].before
	}
	run := ((i+1)*s.Held - 1) / (s.Rows - s.Held)
	// One more if the run's held row is not after it, without a branch to mispredict.
	return i + run + int(uint(s.drawnRow(run)-1-i-run)>>63)
}

// IsHeld reports whether a row is held out.
func (s *Split) IsHeld(row int) bool {
	if s.folds > 0 {
		return row%s.folds == s.placeInRun(row/s.folds)
	}
	if s.Spans != nil {
		k := sort.Search(len(s.Spans), func(k int) bool { return s.Spans[k].End > row })
		return k < len(s.Spans) && s.Spans[k].Start <= row
	}
	return s.Held > 0 && s.drawnRow(((row+1)*s.Held-1)/s.Rows) == row
}
