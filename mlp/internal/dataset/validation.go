package dataset

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Validation says which rows to hold out of training. With no Path, Group or Last, single rows of a table
// are drawn evenly from all over it, and whole games from chess positions.
type Validation struct {
	// Share is that of the rows to hold out, given whether there is a test set. nil holds out none.
	Share func(hasTest bool) float64
	Path  string // of a file that has the rows, so none is held out
	Group string // the column whose rows of equal value stay on one side
	Last  bool   // the rows are the last
	// Folds, if it is above 1, holds out no row, but divides them all in so many ways. It heeds only Group.
	Folds int
}

// chooseSplit holds out rows of a frame. Its positions are nil unless it holds chess.
func (l *loader) chooseSplit(f *frame.Frame, o *Options, positions *simd.Table) (s sampler.Split, err error) {
	s = sampler.Split{Rows: f.Rows, Seed: o.Seed}
	v := &o.Validation
	if v.Folds > 1 {
		return s, l.Busy(func() error { return l.chooseFolds(f, o, positions) })
	}
	if v.Share == nil || v.Path != "" {
		return s, nil
	}
	share := v.Share(f.HasTest || o.Test != "")
	wanted := int(math.Round(share * float64(f.Rows)))
	if share > 0 && (v.Last || v.Group != "") {
		wanted = max(wanted, 1)
	}
	wanted = min(wanted, f.Rows-1)
	switch {
	case wanted <= 0:
	case v.Last:
		s.Hold(f.Rows-wanted, f.Rows)
	case v.Group != "":
		err = l.Busy(func() error { return l.holdGroups(&s, f, wanted) })
	case positions != nil && !l.LegacyRules:
		err = l.Busy(func() error { l.holdGames(&s, positions, wanted); return nil })
	default:
		s.Held = wanted
	}
	return s, err
}

// holdGroups holds out all the rows of some values of the frame's copied column.
func (l *loader) holdGroups(s *sampler.Split, f *frame.Frame, wanted int) error {
	sizes, runs := groupsOf(f)
	if len(sizes) < 2 {
		return fmt.Errorf("%s: --val-group: the column %q has only one value", f.Source, f.Copies.Names[0])
	}
	held := drawGroups(sizes, wanted, s.Seed)
	holdRuns(s, runs, held)
	l.Notef("%s: %d of the %d values of %q are held out", f.Source,
		frame.Count(held, func(is bool) bool { return is }), len(sizes), f.Copies.Names[0])
	return nil
}

// holdGames holds out runs of positions.
func (l *loader) holdGames(s *sampler.Split, positions *simd.Table, wanted int) {
	sizes, runs := gamesOf(positions, s.Rows, wanted)
	holdRuns(s, runs, drawGroups(sizes, wanted, s.Seed))
	l.Notef("whole runs of positions are held out, so that no game is on both sides")
}

func holdRuns(s *sampler.Split, runs iter.Seq2[sampler.Span, int], held []bool) {
	for span, group := range runs {
		if held[group] {
			s.Hold(span.Start, span.End)
		}
	}
}

// groupsOf numbers the values of the frame's copied column. It returns how many rows each has,
// and all rows in order, as runs that each lie in one group.
func groupsOf(f *frame.Frame) (sizes []int, runs iter.Seq2[sampler.Span, int]) {
	bySpelling, byKey := map[string]int{}, map[string]int{}
	for _, original := range f.OriginalRows() {
		cell := f.Copies.Cell(original, 0)
		group, seen := bySpelling[string(cell)]
		if !seen {
			key := literal.KeyOf(string(cell))
			if _, known := byKey[key]; !known {
				byKey[key] = len(sizes)
				sizes = append(sizes, 0)
			}
			group = byKey[key]
			bySpelling[string(cell)] = group
		}
		sizes[group]++
	}
	return sizes, func(yield func(sampler.Span, int) bool) {
		for row, original := range f.OriginalRows() {
			if !yield(sampler.Span{Start: row, End: row + 1}, bySpelling[string(f.Copies.Cell(original, 0))]) {
				return
			}
		}
	}
}

// gamesOf is groupsOf for runs of positions, none of which is longer than the rows wanted.
// A game never gains a piece, so a run may end only where the next position has more.
func gamesOf(positions *simd.Table, rows, wanted int) (sizes []int, runs iter.Seq2[sampler.Span, int]) {
	shortest := min(wanted/16, 256)
	longest := min(wanted, 2048) // for a file in which the pieces never grow in number
	start := 0
	for row := 1; row < rows; row++ {
		newGame := schema.PositionAt(positions, row).Pieces() > schema.PositionAt(positions, row-1).Pieces()
		if length := row - start; length >= longest || (newGame && length >= shortest) {
			sizes = append(sizes, length)
			start = row
		}
	}
	sizes = append(sizes, rows-start)
	return sizes, func(yield func(sampler.Span, int) bool) {
		end := 0
		for run, size := range sizes {
			end += size
			if !yield(sampler.Span{Start: end - size, End: end}, run) {
				return
			}
		}
	}
}

// shuffledGroups returns the numbers of so many groups in a random order.
func shuffledGroups(count int, seed uint64) []int {
	order := make([]int, count)
	for group := range order {
		order[group] = group
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Compare(sampler.Mix(seed, uint64(a)), sampler.Mix(seed, uint64(b)))
	})
	return order
}

// drawGroups chooses at random among two or more groups, so that their sizes add up to about the rows wanted.
// It chooses at least one, and never all.
func drawGroups(sizes []int, wanted int, seed uint64) (chosen []bool) {
	chosen = make([]bool, len(sizes))
	taken := 0
	for _, group := range shuffledGroups(len(sizes), seed) {
		if sizes[group] < 2*wanted && taken < len(sizes)-1 { // it comes closer to the rows wanted
			chosen[group] = true
			wanted -= sizes[group]
			taken++
		}
	}
	if taken == 0 {
		chosen[slices.Index(sizes, slices.Min(sizes))] = true
	}
	return chosen
}
