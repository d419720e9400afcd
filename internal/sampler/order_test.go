package sampler

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

func TestAnEpochUsesEachRowOnce(t *testing.T) {
	defer func(window, block int) { windowBytes, blockBytes = window, block }(windowBytes, blockBytes)
	windowBytes, blockBytes = 96, 8
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 600).Draw(t, "rows")
		rows := Split{Rows: n, Seed: rapid.Uint64().Draw(t, "seed")}
		if rapid.Bool().Draw(t, "listed") {
			for row, isHeld := range rapid.SliceOfN(rapid.Bool(), n-1, n-1).Draw(t, "held rows") {
				if isHeld {
					rows.Hold(row, row+1)
				}
			}
		} else {
			rows.Held = rapid.IntRange(0, n-1).Draw(t, "held")
		}
		samples, all := kernels.Samples{X: simd.NewTable(simd.Uint8, n, 1)}, make([]int, n)
		kept := (&Set{Samples: samples, split: rows}).Shuffled(rows.Seed, 3)
		held := (&Set{Samples: samples, split: rows, heldOut: true}).InOrder()
		kept.Rows(all[rows.Held:], 0)
		held.Rows(all[:rows.Held], 0)
		for i, row := range all {
			if rows.IsHeld(row) != (i < rows.Held) {
				t.Fatalf("isHeld is wrong about row %d", row)
			}
		}
		slices.Sort(all)
		if len(slices.Compact(all)) != n || all[0] != 0 || all[n-1] != n-1 {
			t.Fatalf("the rows are %v", all)
		}
	})
}

func TestShufflingIsEven(t *testing.T) {
	for _, n := range []int{5, 100, 5000} {
		const epochs, bins = 20000, 5
		var pairs [bins][bins]float64
		for epoch := range epochs {
			key := Mix(1, uint64(epoch))
			two := []int{0, 1}
			permute(two, n, key)
			pairs[two[0]*bins/n][two[1]*bins/n]++
		}
		for i := range bins * bins {
			others := float64(n / bins)
			if i/bins == i%bins {
				others--
			}
			if got, want := pairs[i/bins][i%bins], epochs*others/float64(n-1)/bins; math.Abs(got-want) > 0.2*want {
				t.Errorf("of %d rows, the first two fall in parts %d and %d %v times, not about %v",
					n, i/bins, i%bins, got, want)
			}
		}
	}
}
