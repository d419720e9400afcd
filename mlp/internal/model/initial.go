package model

import (
	"math"
	"math/rand/v2"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Draw returns a random first value for a row of a matrix, whose row 0 is the biases.
type Draw func(random *rand.Rand, s *kernels.Shape, row int) float64

func uniform(random *rand.Rand) float64 { return float64(int64(random.Uint64())) / (1 << 63) }

// Glorot draws weights and biases uniformly, within √(6/(in + out)).
func Glorot(random *rand.Rand, s *kernels.Shape, _ int) float64 {
	return math.Sqrt(6/float64(s.In+s.Out)) * uniform(random)
}

// HalfGlorot is for a layer that reads standardised columns. With few of those, Glorot's weights are so large that
// the optimiser's small steps take most of a default run to reshape them.
func HalfGlorot(random *rand.Rand, s *kernels.Shape, row int) float64 {
	return Glorot(random, s, row) / 2
}

// He is for a chess network. It draws the head's weights from N(0, 2/in), and the table's from N(0, 0.02²).
// Accumulators start small, since Adam moves all of a unit's weights at once: hundreds of inputs near 1/2 would
// push the head's first layer out of a clipped ReLU's range within a few steps, and for good.
func He(random *rand.Rand, s *kernels.Shape, row int) float64 {
	switch {
	case row == 0 && s.Out > 1:
		return 0.1
	case row == 0:
		return 0
	case s.Table:
		return 0.02 * random.NormFloat64()
	}
	return math.Sqrt(2/float64(s.In)) * random.NormFloat64()
}

// Adapter draws an adapter's first matrix uniformly, within 1/√in.
// The second is zero, so that it starts by changing nothing.
func Adapter(random *rand.Rand, s *kernels.Shape, row int) float64 {
	if row == 0 || strings.HasSuffix(s.Name, ".up") {
		return 0
	}
	return uniform(random) / math.Sqrt(float64(s.In))
}

// Initialise fills one shape of a layout. Its variants start alike, and what they or its rows
// share stays zero. The values are the same in either precision, up to rounding.
func Initialise[T simd.Float](layout *kernels.Layout, shape int, seed uint64, draw Draw, flat []T) {
	s, random := &layout.Shapes[shape], rand.New(rand.NewPCG(seed, uint64(shape)))
	panels := layout.Layers[shape][:len(layout.Layers[shape])/s.Variants]
	for row := range 1 + s.In {
		for _, p := range panels {
			for j := range p.Used {
				flat[p.Offset+row*p.Stride+j] = T(draw(random, s, row))
			}
		}
	}
	lo, hi := layout.Range(shape)
	for each, at := (hi-lo)/s.Variants, lo; at < lo+s.Chosen()*each; at += each {
		copy(flat[at:], flat[lo:lo+each])
	}
}
