// Package kernels defines the arithmetic that a device does for training: the
// network, where its weights lie in memory, and the [Device] interface.
// It serves packages mlp and train, and is not meant for other programs.
package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Limits of size.
const (
	MaxLayers     = 1 << 10
	MaxWidth      = 1 << 24
	MaxParameters = 1 << 32
	MaxVariants   = 128
	MaxRank       = 256
)

// A Net is a multilayer perceptron. Layer l has Widths[l+1] outputs, and Widths[0] is the number of inputs.
type Net struct {
	Widths     []int      `json:"widths"`
	Activation Activation `json:"activation"`
	Loss       Loss       `json:"loss"`

	// EmbeddingBag is set if the inputs are sparse.
	EmbeddingBag *EmbeddingBag `json:"table,omitempty"`
	// Variants is how many sets of weights each layer after the first has, if several. A sample uses one of them.
	Variants int `json:"variants,omitzero"`
	// SharedVariant gives those layers one more set, which is added to each of the others.
	SharedVariant bool `json:"shared_variant,omitzero"`
	// Quantisers, one for each layer, are what weights are rounded to as they are read.
	Quantisers []Quantiser `json:"grids,omitempty"`
}

// An EmbeddingBag is a first layer that sums the rows of a table which a sample lists. A sample has one such list,
// or bag, or several; they all use the same rows, and their outputs stand side by side.
type EmbeddingBag struct {
	Bags int `json:"bags"`
	// Shared is a number of further rows. Input i has the sum of its own row and of shared row i mod Shared.
	Shared int  `json:"shared,omitzero"`
	Join   Join `json:"join"`
}

// A Join is what follows a table's activation.
type Join string

// The joins.
const (
	Plain    Join = "plain"
	Squared  Join = "squared"
	Pairwise Join = "pairwise" // the first half of a bag's outputs times the second
)

// Joins lists them all.
var Joins = []Join{Plain, Squared, Pairwise}

// Layers returns the number of layers.
func (n Net) Layers() int { return len(n.Widths) - 1 }

// Passed returns the number of values that a layer passes on.
func (n Net) Passed(layer int) int {
	switch {
	case layer != 0 || n.EmbeddingBag == nil:
		return n.Widths[layer+1]
	case n.EmbeddingBag.Join == Pairwise:
		return n.EmbeddingBag.Bags * n.Widths[1] / 2
	}
	return n.EmbeddingBag.Bags * n.Widths[1]
}

// Shapes returns those of the layers' weights.
func (n Net) Shapes() (all []Shape) {
	for l := range n.Layers() {
		s := Shape{Name: fmt.Sprint("layers.", l), Layer: l, In: n.Passed(l - 1), Out: n.Widths[l+1], Variants: 1}
		if l > 0 {
			s.Variants, s.SharedVariant = max(n.Variants, 1), n.SharedVariant
			if n.SharedVariant {
				s.Variants++
			}
		} else if n.EmbeddingBag != nil {
			s.Table, s.Shared = true, n.EmbeddingBag.Shared
		}
		all = append(all, s)
	}
	return all
}

// Parameters returns the number of weights and biases.
func (n Net) Parameters() (total int) {
	for _, s := range n.Shapes() {
		total += s.Parameters()
	}
	return total
}

// Viewed reports whether a pass reads the dense layers' weights other than as they are stored.
func (n Net) Viewed() bool { return n.Quantisers != nil || n.SharedVariant }

// Folded returns the net without what its rows or variants share.
func (n Net) Folded() Net {
	n.SharedVariant = false
	if n.EmbeddingBag != nil {
		n.EmbeddingBag = &EmbeddingBag{Bags: n.EmbeddingBag.Bags, Join: n.EmbeddingBag.Join}
	}
	return n
}

// Validate reports what is wrong with the net.
func (n Net) Validate() error {
	switch {
	case n.Layers() < 1 || n.Layers() > MaxLayers:
		return fmt.Errorf("a network has 1 to %d layers, not %d", MaxLayers, n.Layers())
	case slices.Min(n.Widths) < 1 || slices.Max(n.Widths) > MaxWidth:
		return fmt.Errorf("the widths %v are not all from 1 to %d", n.Widths, MaxWidth)
	case !slices.Contains(Losses, n.Loss):
		return fmt.Errorf("the loss %q is not one of %v", n.Loss, Losses)
	case n.Variants < 0 || n.Variants > MaxVariants || (n.SharedVariant && n.Variants < 2):
		return fmt.Errorf("a network has up to %d variants, and several if they share one, not %d",
			MaxVariants, n.Variants)
	case n.Variants > 1 && n.Layers() < 2:
		return errors.New("a network with variants needs a hidden layer")
	}
	if err := n.validateActivations(); err != nil {
		return err
	}
	if err := cmp.Or(n.validateTable(), n.validateQuantisers()); err != nil {
		return err
	}
	if slices.ContainsFunc(n.Shapes(), func(s Shape) bool { return s.Parameters() > MaxParameters }) ||
		n.Parameters() > MaxParameters {
		return fmt.Errorf("the widths %v make more parameters than the limit of %d", n.Widths, MaxParameters)
	}
	return nil
}

func (n Net) validateTable() error {
	switch t := n.EmbeddingBag; {
	case t == nil:
	case t.Bags < 1 || t.Bags > 2 || t.Shared < 0 || t.Shared > n.Widths[0] || !slices.Contains(Joins, t.Join):
		return fmt.Errorf("the sparse layer's settings %v are not valid", *t)
	case (t.Bags > 1 || t.Join != Plain) && !n.ActivationOf(0).Clamps():
		return errors.New("accumulators need the activation relu or crelu, and a layer after them")
	case t.Join == Pairwise && n.Widths[1]%2 != 0:
		return fmt.Errorf("a pairwise accumulator needs an even width, not %d", n.Widths[1])
	}
	return nil
}
