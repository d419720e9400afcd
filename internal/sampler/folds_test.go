package sampler

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

func rowsIn(set *Set) []int {
	rows, order := make([]int, set.Rows()), set.InOrder()
	order.Rows(rows, 0)
	return rows
}

func TestEachRowIsInOneFold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		folds := rapid.IntRange(2, 12).Draw(t, "folds")
		n := rapid.IntRange(folds, 200).Draw(t, "rows")
		seed := rapid.Uint64().Draw(t, "seed")
		samples := kernels.Samples{X: simd.NewTable(simd.Uint8, n, 1)}
		all := rowsIn(Whole(samples))
		var validated []int
		for fold := range folds {
			split := Fold(n, seed, fold, folds)
			kept, held := Divide(samples, split)
			if others := slices.DeleteFunc(slices.Clone(all), split.IsHeld); !slices.Equal(rowsIn(kept), others) {
				t.Fatalf("fold %d trains on %v, not %v", fold, rowsIn(kept), others)
			}
			for i, row := range rowsIn(held) {
				if !split.IsHeld(row) || row/folds != i {
					t.Fatalf("fold %d does not take a row of each run: %v", fold, rowsIn(held))
				}
			}
			validated = append(validated, rowsIn(held)...)
		}
		slices.Sort(validated)
		if !slices.Equal(validated, all) {
			t.Fatalf("the folds have the rows %v", validated)
		}
	})
}
