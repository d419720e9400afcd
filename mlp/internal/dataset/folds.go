package dataset

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A Fold is one way of dividing the training set. Each row is validated on in exactly one fold.
type Fold struct{ Train, Validation *sampler.Set }

// chooseFolds deals a frame's rows to the folds. Its positions are nil unless it holds chess.
func (l *loader) chooseFolds(f *frame.Frame, o *Options, positions *simd.Table) error {
	folds := o.Validation.Folds
	var sizes []int
	var runs iter.Seq2[sampler.Span, int]
	switch {
	case f.Rows < folds:
		return fmt.Errorf("%s: --folds is %d, but there are only %d rows", f.Source, folds, f.Rows)
	case o.Validation.Group != "":
		sizes, runs = groupsOf(f)
		if len(sizes) < folds {
			return fmt.Errorf("%s: --val-group: the column %q has %d different values, too few for --folds %d",
				f.Source, f.Copies.Names[0], len(sizes), folds)
		}
		l.Notef("%s: the %d values of %q are dealt to the folds", f.Source, len(sizes), f.Copies.Names[0])
	case positions != nil:
		sizes, runs = gamesOf(positions, f.Rows, f.Rows/folds)
		l.Notef("whole runs of positions are dealt to the folds, so that no game is in two")
	default:
		l.folds = nil
		for fold := range folds {
			l.folds = append(l.folds, sampler.Fold(f.Rows, o.Seed, fold, folds))
		}
		return nil
	}
	foldOf := dealGroups(sizes, folds, o.Seed)
	l.folds = slices.Repeat([]sampler.Split{{Rows: f.Rows}}, folds)
	for span, group := range runs {
		l.folds[foldOf[group]].Hold(span.Start, span.End)
	}
	return nil
}

// dealGroups gives each group to the fold that has the fewest rows so far. The largest go first, to even the folds out.
func dealGroups(sizes []int, folds int, seed uint64) (foldOf []int) {
	order := shuffledGroups(len(sizes), seed)
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sizes[b], sizes[a]) })
	foldOf = make([]int, len(sizes))
	rows := make([]int, folds)
	for _, group := range order {
		fold := slices.Index(rows, slices.Min(rows))
		foldOf[group] = fold
		rows[fold] += sizes[group]
	}
	return foldOf
}
