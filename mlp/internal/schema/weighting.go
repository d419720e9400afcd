package schema

import (
	"errors"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// A Weighting says how much each row counts in the loss: its given weight, times Scale, times its class's weight.
// Over the training rows, that has a mean of 1. Prediction has no use for it.
type Weighting struct {
	// Column has the given weights, at a Position from 0. If it is empty, they are all 1.
	Column   string  `json:"column,omitzero"`
	Position int     `json:"position,omitzero"`
	Scale    float64 `json:"scale"`
	// Classes has a weight for each class, or is nil.
	Classes []float64 `json:"classes,omitzero"`
}

func (s *Schema) validateWeighting() error {
	w := s.Weighting
	if w == nil {
		return nil
	}
	isUnsound := func(x float64) bool { return !(x > 0 && simd.Finite(x)) }
	fitsClasses := w.Classes == nil || len(w.Classes) == len(s.Classes())
	fitsWidth := w.Position >= 0 && w.Position < s.Width
	if isUnsound(w.Scale) || slices.ContainsFunc(w.Classes, isUnsound) || !fitsClasses || !fitsWidth {
		return errors.New("the weights of its rows are damaged")
	}
	return nil
}
