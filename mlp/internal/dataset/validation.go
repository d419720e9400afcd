package dataset

import (
	"cmp"
	"fmt"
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
}

// chooseSplit holds out rows of a frame. Its positions are nil unless it holds chess.
func (l *loader) chooseSplit(f *frame.Frame, o *Options, positions *simd.Table) (s sampler.Split, err error) {
	s = sampler.Split{Rows: f.Rows, Seed: o.Seed}
	v := &o.Validation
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
	bySpelling, byKey := map[string]int{}, map[string]int{}
	var sizes []int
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
	if len(sizes) < 2 {
		return fmt.Errorf("%s: --val-group: the column %q has only one value", f.Source, f.Copies.Names[0])
	}
	held := drawGroups(sizes, wanted, s.Seed)
	for row, original := range f.OriginalRows() {
		if held[bySpelling[string(f.Copies.Cell(original, 0))]] {
			s.Hold(row, row+1)
		}
	}
	l.Notef("%s: %d of the %d values of %q are held out", f.Source,
		frame.Count(held, func(is bool) bool { return is }), len(sizes), f.Copies.Names[0])
	return nil
}

// holdGames holds out runs of positions.
// A game never gains a piece, so a run may end only where the next position has more.
func (l *loader) holdGames(s *sampler.Split, positions *simd.Table, wanted int) {
	shortest := min(wanted/16, 256)
	longest := min(wanted, 2048) // for a file in which the pieces never grow in number
	var sizes []int
	start := 0
	for row := 1; row < s.Rows; row++ {
		newGame := schema.PositionAt(positions, row).Pieces() > schema.PositionAt(positions, row-1).Pieces()
		if length := row - start; length >= longest || (newGame && length >= shortest) {
			sizes = append(sizes, length)
			start = row
		}
	}
	sizes = append(sizes, s.Rows-start)
	start = 0
	for run, isHeld := range drawGroups(sizes, wanted, s.Seed) {
		if isHeld {
			s.Hold(start, start+sizes[run])
		}
		start += sizes[run]
	}
	l.Notef("whole runs of positions are held out, so that no game is on both sides")
}

// drawGroups chooses at random among two or more groups, so that their sizes add up to about the rows wanted.
// It chooses at least one, and never all.
func drawGroups(sizes []int, wanted int, seed uint64) (chosen []bool) {
	order := make([]int, len(sizes))
	for group := range order {
		order[group] = group
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Compare(sampler.Mix(seed, uint64(a)), sampler.Mix(seed, uint64(b)))
	})
	chosen = make([]bool, len(sizes))
	taken := 0
	for _, group := range order {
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
