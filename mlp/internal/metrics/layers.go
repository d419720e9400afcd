package metrics

import (
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A StuckLayer is a hidden layer that passes little on. Either nearly all of its units are constant, or it is a
// dense layer of clipped ReLUs in which many are, and nearly all outputs are clipped.
type StuckLayer struct {
	Layer int `json:"layer"`
	Units int `json:"units"`
	// Dead units stay at zero, and Saturated ones at another value.
	Dead      int `json:"dead"`
	Saturated int `json:"saturated"`
	// Clipped is the share of such a layer's outputs that are 0 or 1.
	Clipped float64 `json:"clipped,omitzero"`
}

// nearlyAll is the share of a layer's units that is constant in a stuck layer.
const nearlyAll = 0.9

// isStuck allows for healthy layers of clipped ReLUs, which have up to about half of their outputs clipped.
func (s StuckLayer) isStuck() bool {
	constant := float64(s.Dead+s.Saturated) / float64(s.Units)
	return constant >= nearlyAll || (constant >= 1.0/3 && s.Clipped >= 0.8)
}

func (s StuckLayer) String() string {
	state, clipped := "dead", ""
	if float64(s.Dead) < nearlyAll*float64(s.Units) {
		state = "saturated"
	}
	if s.Clipped > 0 {
		clipped = fmt.Sprintf(", and %.0f%% of its outputs are clipped", 100*s.Clipped)
	}
	return fmt.Sprintf("layer %d is %s: of its %d units, %d stay at zero and %d at another value%s; "+
		"try a lower --lr, a --warmup or another --activation, and look for unscaled inputs",
		s.Layer, state, s.Units, s.Dead, s.Saturated, clipped)
}

const (
	sameOutput    = 1e-4 // is the most that a constant unit's outputs differ by,
	rareChanges   = 0.01 // except in this share of the rows
	leastCompared = 32   // rows; with fewer, a healthy unit could well be constant
)

// FindStuckLayers runs a net with these weights over a sample of a set's rows, on one thread of the CPU.
func FindStuckLayers[T simd.Float](net kernels.Net, weights []T, set *sampler.Set) ([]StuckLayer, error) {
	watches, err := watchLayers(net, weights, set)
	var stuck []StuckLayer
	for layer, w := range watches {
		s := w.count(layer)
		isTable := layer == 0 && net.EmbeddingBag != nil
		if net.ActivationOf(layer) != kernels.ClippedReLU || isTable {
			s.Clipped = 0
		}
		if w.compared >= leastCompared && s.isStuck() {
			stuck = append(stuck, s)
		}
	}
	return stuck, err
}

func watchLayers[T simd.Float](net kernels.Net, weights []T, set *sampler.Set) ([]*watch[T], error) {
	const fewestRows, mostRows, mostWork = 128, 1024, 1 << 28
	o := model.PredictorOptions[T](net)
	if set.Sparse != nil {
		o.Entries = max(o.Entries, set.Sparse.Longest*net.EmbeddingBag.Bags)
	}
	device, err := cpu.New(net, kernels.Parameters[T]{W: weights}, o)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	var watches []*watch[T]
	for layer := range net.Layers() - 1 {
		watches = append(watches, &watch[T]{units: make([]unit, net.Passed(layer))})
	}
	rows := min(set.Rows(), max(fewestRows, min(mostRows, mostWork/model.RowWork(net))))
	for order := set.Shuffled(0, 0); order.Start < rows; {
		n := device.Load(&set.Samples, &order, rows-order.Start)
		device.Forward()
		for i := range n {
			_, row := device.Position(i)
			for layer, w := range watches {
				variant := 0
				if layer > 0 && net.Variants > 1 {
					variant = set.Variant(row)
				}
				w.see(variant, device.Outputs(layer).Row(i, len(w.units)))
			}
		}
		order.Start += n
	}
	return watches, nil
}

// A watch compares each row's outputs of one layer with those of the first row that had the same variant.
type watch[T simd.Float] struct {
	first    [kernels.MaxVariants][]T
	units    []unit
	compared int // rows
	clipped  int // of their outputs
}

type unit struct {
	changes   int // rows in which it differs
	isNonZero bool
}

func (w *watch[T]) see(variant int, outputs []T) {
	first := w.first[variant]
	if first == nil {
		w.first[variant] = slices.Clone(outputs)
		for j, x := range outputs {
			w.units[j].isNonZero = w.units[j].isNonZero || math.Abs(float64(x)) > sameOutput
		}
		return
	}
	w.compared++
	for j, x := range outputs {
		if math.Abs(float64(x-first[j])) > sameOutput {
			w.units[j].changes++
		}
		if x == 0 || x == 1 {
			w.clipped++
		}
	}
}

func (w *watch[T]) count(layer int) StuckLayer {
	s := StuckLayer{Layer: layer, Units: len(w.units), Clipped: float64(w.clipped) / float64(w.compared*len(w.units))}
	for _, u := range w.units {
		switch {
		case float64(u.changes) > rareChanges*float64(w.compared):
		case u.isNonZero:
			s.Saturated++
		default:
			s.Dead++
		}
	}
	return s
}
