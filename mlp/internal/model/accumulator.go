package model

import (
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// checkAccumulators fails unless those of a folded chess network fit 16 bits in every position. Training sees to
// that, but did not in the first two releases. The factors turn a weight and a bias into an accumulator's units.
func checkAccumulators[T simd.Float](net kernels.Net, weights []T, weightFactor, biasFactor float64) error {
	panel := kernels.NewLayout[T](net).Table()
	for first := 1; first < panel.Rows; first += chess.Features {
		for unit := range panel.Used {
			// A square has at most one piece, and so adds no more than the highest of its rows, or the lowest.
			var highs, lows [64]float64
			for input := range chess.Features {
				weight := math.Round(float64(weights[(first+input)*panel.Stride+unit]) * weightFactor)
				highs[input%64] = max(highs[input%64], weight)
				lows[input%64] = max(lows[input%64], -weight)
			}
			bias := float64(weights[unit]) * biasFactor
			reach := math.Round(max(sumOfLargest(highs[:])+bias, sumOfLargest(lows[:])-bias))
			if reach > math.MaxInt16 {
				return fmt.Errorf("unit %d of its accumulators could reach %.0f, which 16 bits do not hold; "+
					"fine-tune it with --init, which brings its weights within range", unit, reach)
			}
		}
	}
	return nil
}

func sumOfLargest(bySquare []float64) (sum float64) {
	slices.Sort(bySquare)
	for _, x := range bySquare[len(bySquare)-chess.MostPieces:] {
		sum += x
	}
	return sum
}
