package sampler

import "math/bits"

// Fold returns the split that holds out one of so many folds. The rows are cut into runs that have a row for each
// fold, at a random turn. So a file sorted by class gives every fold each class's share.
func Fold(rows int, seed uint64, fold, folds int) Split {
	return Split{Rows: rows, Held: (rows + folds - 1 - fold) / folds, Seed: seed, fold: fold, folds: folds}
}

// placeInRun returns where the fold's row is in a run. In a last run that is short, that may be past the end.
func (s *Split) placeInRun(run int) int {
	if (run+1)*s.folds > s.Rows {
		return s.fold
	}
	turn, _ := bits.Mul64(Mix(s.Seed, uint64(run)), uint64(s.folds))
	place := s.fold + int(turn)
	return place - s.folds&((s.folds-1-place)>>63) // modulo the folds, without a division or a branch
}

// rowOutsideFold is keptRow for a fold.
func (s *Split) rowOutsideFold(i int) int {
	run, place := i/(s.folds-1), i%(s.folds-1)
	return i + run + int(uint(s.placeInRun(run)-1-place)>>63)
}
