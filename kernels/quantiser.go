package kernels

import (
	"errors"
	"fmt"
	"math"
)

// A Quantiser is the integers that a layer is exported as. A weight w becomes round(w·Weight), of Bits bits,
// and a bias b becomes round(b·Bias). Training reads them rounded, and passes gradients straight through.
type Quantiser struct {
	Weight float64 `json:"weight_scale"`
	Bias   float64 `json:"bias_scale"`
	Bits   int     `json:"bits"` // 8 or 16
	// Terms, if it is not 0, is how many weights and biases must fit those bits when they are added up.
	Terms int `json:"terms,omitzero"`
}

// MaxScale is the largest of a quantiser's scales.
const MaxScale = 1 << 24

// BiasBits is 32 beside weights of 8 bits, whose biases are added to sums of products, and otherwise 16.
func (q Quantiser) BiasBits() int { return 256 / q.Bits }

// Limit returns the largest weight that the integers hold.
func (q Quantiser) Limit() float64 { return float64((1<<(q.Bits-1)-1)/max(q.Terms, 1)) / q.Weight }

// SumsFit reports whether any n weights add up to a number that fits 16 bits.
func (q Quantiser) SumsFit(n int) bool {
	return float64(n)*math.Round(q.Limit()*q.Weight) <= math.MaxInt16
}

// RoundedBias returns the bias that a pass reads, times Weight.
func (q Quantiser) RoundedBias(bias float64) float64 {
	return math.Round(bias*q.Bias) * (q.Weight / q.Bias)
}

// BiasLimit returns the largest bias that the integers hold, with a margin for float32's rounding.
func (q Quantiser) BiasLimit() float64 {
	limit := min(float64(int(1)<<(q.BiasBits()-1)-1), 1<<30) / q.Bias
	if q.Terms > 0 {
		return min(limit, q.Limit())
	}
	return limit
}

// SharedLimit returns the largest weight in a table's shared row. The other rows have the rest of the range.
func (q Quantiser) SharedLimit() float64 { return min(2, q.Limit()/2) }

func (n Net) validateQuantisers() error {
	if n.Quantisers != nil && (len(n.Quantisers) != n.Layers() || !n.Clamps()) {
		return errors.New("a quantised network needs relu or crelu as its one activation, and scales for each layer")
	}
	for l, q := range n.Quantisers {
		if q.Terms < 0 || q.Terms > math.MaxInt8 {
			return fmt.Errorf("layer %d: a sum has up to %d terms, not %d", l, math.MaxInt8, q.Terms)
		}
		if (q.Bits != 8 && q.Bits != 16) || min(q.Weight, q.Bias) < 1 || max(q.Weight, q.Bias) > MaxScale ||
			q.Weight != math.Trunc(q.Weight) || q.Bias != math.Trunc(q.Bias) {
			return fmt.Errorf("layer %d: the scales %v and %v are not whole numbers from 1 to %d, or the bits are "+
				"not 8 or 16", l, q.Weight, q.Bias, MaxScale)
		}
	}
	return nil
}
