package kernels

import (
	"math"

	"github.com/convoy/convoy/internal/simd"
)

// Dropout is the chance, from 0 to below 1, that a value which a hidden layer passes on is zeroed in training.
// The other values are multiplied by Scale. Both come after the activation and, in a table, after the join.
//
// Whether a value is kept depends only on the seed, the step, the row's number in the data set, the layer and the
// unit. So a mask is the same however a batch is divided, and is never stored. All sums below are modulo 2³².
type Dropout float64

// layerStep is odd, like [simd.UnitStep], and no small multiple of one is a small multiple of the other.
const layerStep = 0x632be5ab

// StepKey returns the key of a step, which a device gets through [Device.SetStepKey]. Steps count from 0.
func StepKey(seed uint64, step int) uint32 {
	key := uint32(layerStep)
	for _, word := range [...]uint64{seed >> 32, seed, uint64(step) >> 32, uint64(step)} {
		key = simd.Scramble(key + uint32(word))
	}
	return key
}

// RowKey returns the key of a row in a step.
func RowKey(stepKey uint32, row int) uint32 {
	return simd.Scramble(stepKey + uint32(row)*simd.UnitStep)
}

// Scale returns the factor of the values that are kept.
func (d Dropout) Scale() float64 { return 1 / (1 - float64(d)) }

// Mask returns that of a layer's units, from the given one on.
func (d Dropout) Mask(layer, unit int) simd.Mask {
	return simd.Mask{
		First:     uint32(layer)*layerStep + uint32(unit)*simd.UnitStep,
		Threshold: int32(int64(d*(1<<32)) + math.MinInt32),
		Scale:     d.Scale(),
	}
}

// Keeps reports whether a row keeps a unit of a layer:
//
//	int32(Scramble(rowKey + layer*layerStep + unit*UnitStep)) > Threshold
func (d Dropout) Keeps(rowKey uint32, layer, unit int) bool {
	return d.Mask(layer, 0).Keeps(rowKey, unit)
}
