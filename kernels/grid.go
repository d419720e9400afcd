package kernels

import (
	"errors"
	"fmt"
	"math"
)

// A Grid is the integers that a layer is exported as. A weight w becomes round(w·Weight), of Bits bits,
// and a bias b becomes round(b·Bias). Training reads them rounded, and passes gradients straight through.
type Grid struct {
	Weight float64 `json:"weight_scale"`
	Bias   float64 `json:"bias_scale"`
	Bits   int     `json:"bits"` // 8 or 16
}

// MaxScale is the largest of a grid's scales.
const MaxScale = 1 << 24

// BiasBits is 32 beside weights of 8 bits, whose biases are added to sums of products, and otherwise 16.
func (g Grid) BiasBits() int { return 256 / g.Bits }

// Limit returns the largest weight that the integers hold.
func (g Grid) Limit() float64 { return float64(int(1)<<(g.Bits-1)-1) / g.Weight }

// BiasLimit returns the largest bias that the integers hold, with a margin for float32's rounding.
func (g Grid) BiasLimit() float64 { return min(float64(int(1)<<(g.BiasBits()-1)-1), 1<<30) / g.Bias }

// SharedLimit returns the largest weight in a table's shared row. The other rows have the rest of the range.
func (g Grid) SharedLimit() float64 { return min(2, g.Limit()/2) }

func (n Net) validateGrids() error {
	if n.Grids != nil && (len(n.Grids) != n.Layers() || !n.Clamps()) {
		return errors.New("a quantised network needs relu or crelu as its one activation, and scales for each layer")
	}
	for l, g := range n.Grids {
		if (g.Bits != 8 && g.Bits != 16) || min(g.Weight, g.Bias) < 1 || max(g.Weight, g.Bias) > MaxScale ||
			g.Weight != math.Trunc(g.Weight) || g.Bias != math.Trunc(g.Bias) {
			return fmt.Errorf("layer %d: the scales %v and %v are not whole numbers from 1 to %d, or the bits are "+
				"not 8 or 16", l, g.Weight, g.Bias, MaxScale)
		}
	}
	return nil
}
