package model

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// A new chess network starts out counting material, so that it need not learn from few games what a queen is worth.
// The first few units of each layer carry the count. Each holds 1/2 + x/materialUnits, where x is the output that the
// lead is worth, and so is in a clipped ReLU's linear range up to a lead of 1,600 centipawns. They are ordinary units,
// which training is free to change.
const materialUnits = 8

// CountMaterial overwrites the weights of those units in a layer that [Initialise] has filled.
func CountMaterial[T simd.Float](net kernels.Net, layout *kernels.Layout, layer int, flat []T) {
	units := min(materialUnits, net.Passed(0)/4, slices.Min(net.Widths[1:net.Layers()])/2)
	shape := &layout.Shapes[layer]
	for _, p := range layout.Layers[layer] {
		if p.Column > 0 || p.Variant >= shape.Chosen() {
			continue
		}
		weights := simd.Matrix[T]{Data: flat[p.Offset:], Stride: p.Stride}
		switch layer {
		case 0:
			countInTable(weights, shape, units, net.EmbeddingBag.Join)
		case net.Layers() - 1:
			// With too few units, the lead is worth less than it should be, since a weight of 8 bits is below 2.
			const largestGain = 1.9
			for unit := range units {
				carry(weights, shape, unit, 0, min(materialUnits/float64(units), largestGain))
			}
		default:
			for unit := range units {
				for row := range 1 + shape.In {
					weights.Row(row, units)[unit] = 0
				}
				weights.Data[unit] = 0.5
				carry(weights, shape, unit, unit, 1)
			}
		}
	}
}

func countInTable[T simd.Float](table simd.Matrix[T], shape *kernels.Shape, units int, join kernels.Join) {
	for row := range 1 + shape.In {
		outputs := table.Row(row, shape.Out)
		if row > chess.Features { // a bucket that is seldom seen then differs little from the others
			copy(outputs, table.Row(row-chess.Features, shape.Out))
			continue
		}
		weight := 0.5
		if row > 0 {
			weight = float64(chess.InputWorth(row-1)) / chess.Scale / materialUnits
		}
		for unit := range units {
			outputs[unit] = T(weight)
			if join == kernels.Pairwise {
				outputs[shape.Out/2+unit] = T(weight)
			}
		}
	}
}

// carry adds to an output a multiple of how far a unit of the layer before is from 1/2. Of the accumulators, that is
// half the difference between the two sides' units, whether or not they have been squared.
func carry[T simd.Float](weights simd.Matrix[T], shape *kernels.Shape, unit, output int, gain float64) {
	from := func(input int) *T { return &weights.Row(1+input, output+1)[output] }
	if shape.Layer == 1 {
		*from(unit) = T(gain / 2)
		*from(shape.In/2 + unit) = T(-gain / 2)
		return
	}
	*from(unit) = T(gain)
	weights.Data[output] -= T(gain / 2)
}
