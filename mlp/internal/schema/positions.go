package schema

import (
	"cmp"
	"math"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// ForChess returns the schema of positions, whose target is the points that the side to move can expect.
func ForChess(buckets bool, variants int, resultWeight float64, loss kernels.Loss) *Schema {
	lists := &Lists{Format: Chess, Width: chess.Features, Variants: variants, ResultWeight: resultWeight}
	if buckets {
		lists.Width *= chess.KingBuckets
	}
	return &Schema{
		Lists:   lists,
		Targets: []Column{{Name: "score", Scale: 1}},
		Loss:    cmp.Or(loss, kernels.SigmoidMSE),
		Named:   true,
		Width:   1,
	}
}

// PositionBytes is the size of a stored position.
const PositionBytes = len(chess.Position{})

// PositionAt returns the position in a row of records.
func PositionAt(records *simd.Table, row int) *chess.Position {
	return (*chess.Position)(records.Bytes[row*PositionBytes:])
}

// PositionSamples returns records of positions as samples, without targets.
func (s *Schema) PositionSamples(records simd.Table) kernels.Samples {
	lists := s.Lists // whose width and variants may be settled once the positions have been counted
	expand := func(row int, inputs []int32, _ []float64) {
		PositionAt(&records, row).Inputs(inputs, lists.Width > chess.Features)
	}
	return kernels.Samples{
		X:       records,
		YScale:  s.TargetScaling(),
		Variant: func(row int) int { return PositionAt(&records, row).Variant(lists.Variants) },
		Sparse: &kernels.Sparse{
			Length:  func(row int) int { return PositionAt(&records, row).Pieces() },
			Expand:  expand,
			Longest: chess.MostPieces, Total: chess.MostPieces * records.Rows,
		},
	}
}

// Centipawns returns the score, from White's side, that a network's output for a row of positions stands for.
func Centipawns(set *sampler.Set, row int, output float64) float64 {
	return math.Round(chess.Scale*output*PositionAt(&set.X, row).ForWhite()) + 0 // and not -0
}
