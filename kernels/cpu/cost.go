package cpu

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Cost estimates a step of a dense net, in nanoseconds, to show whether cores should share it and how.
// It is calculated and not measured, so that ranks and reruns decide alike. Its factors were fitted on Zen 5 cores,
// between those for a shared L3 cache and for separate ones.
type Cost struct {
	Alone float64 // on one core
	// These are what sharing adds, when cores pass each other gradients and weights, or else activations.
	Gradients, Activations float64
}

// CostOf returns that of a batch, for elements of this type.
func CostOf(net kernels.Net, element simd.Element, batch int) Cost {
	var weights, common, units float64 // common weights are in panels that several cores read
	for _, s := range net.Shapes() {
		width := simd.Padded[float32](s.Out)
		weights, units = weights+float64((1+s.In)*width*s.Variants), units+float64(width)
		if panel := simd.Panel[float32](); width <= panel {
			common += float64(s.In * width)
		} else {
			common += float64(s.In * panel / 2)
		}
	}
	size := float64(element.Size()) / 4
	layers := float64(net.Layers())
	n := float64(batch)
	units += float64(net.Widths[0])
	return Cost{
		Alone:       n*(size*(0.026*float64(net.Parameters())+0.15*units)+10*layers) + 0.15*size*weights,
		Gradients:   2000 + 0.6*size*weights,
		Activations: 1000*layers + size*(0.6*n*units+0.3*common),
	}
}

// Repays reports whether this many cores save more than what sharing adds.
func (c Cost) Repays(cores int, added float64) bool { return c.Alone*(1-1/float64(cores)) > added }
