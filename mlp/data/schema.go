package data

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Schema is how a file's columns become a network's inputs and targets. It is stored in the model.
type Schema struct {
	Inputs  []Column     `json:"inputs"`
	Targets []Column     `json:"targets"`
	Loss    kernels.Loss `json:"loss"`
	// Named says that the training file had a header. Width is its number of columns.
	Named bool `json:"named"`
	Width int  `json:"width"`

	// Lists is set, in place of Inputs, if they are sparse.
	Lists *Lists `json:"lists,omitempty"`
	// VariantBy names the input whose category chooses a row's variant of the network, if one does.
	VariantBy string `json:"variant_by,omitempty"`

	// Origin is stored beside the rest, whose JSON a checkpoint must match to be resumed.
	Origin Origin `json:"-"`
}

// An Origin is what else a model knows of its training file, so that other data is read alike. Any of it may be absent.
type Origin struct {
	// TimeUnits has the unit of each column of times, by name.
	TimeUnits map[string]timeUnit `json:"time_units,omitempty"`
	// Score is the column of a chess file that --target chose: its name, or its position from 1 if it had none.
	Score string `json:"score,omitempty"`
	// AbsentIsZero says that the inputs are LIBSVM indices, which a row may leave out.
	AbsentIsZero bool `json:"absent_is_zero,omitzero"`
	// Missing has the words for a missing value, if the user named them.
	Missing []string `json:"missing,omitzero"`
	// DateOrder is that of the day and the month in dates such as 01/02/2024.
	DateOrder string `json:"date_order,omitempty"`
	// ForMover says that a chess file's scores were for the side to move.
	ForMover bool `json:"for_mover,omitzero"`
	// Profiles has one for each input.
	Profiles []profile `json:"profiles,omitempty"`
}

// A Column of numbers becomes (x - Centre) * Scale, with Mean for a missing x.
// An input with Categories becomes one 0 or 1 for each; a target becomes its class's number.
type Column struct {
	Name       string   `json:"name"`
	Position   int      `json:"position"` // from 0
	Categories []string `json:"categories,omitempty"`
	Mean       float64  `json:"mean,omitzero"`
	Centre     float64  `json:"centre,omitzero"`
	Scale      float64  `json:"scale"`
}

func (c *Column) width() int { return max(1, len(c.Categories)) }

// NeedsFloat64 reports whether float32 would blur the column's numbers.
func (c *Column) NeedsFloat64() bool { return c.Scale > 0 && needsFloat64(c.Centre, 1/c.Scale) }

// put writes a number, or a category's index, as inputs of the network. It returns the rest of dst.
func (c *Column) put(dst []float64, x float64) []float64 {
	switch {
	case c.Categories != nil:
		if clear(dst[:len(c.Categories)]); x >= 0 {
			dst[int(x)] = 1
		}
	case math.IsNaN(x):
		dst[0] = c.Mean
	default:
		dst[0] = x
	}
	return dst[c.width():]
}

// InputWidth returns the number of the network's inputs.
func (s *Schema) InputWidth() (n int) {
	if s.Lists != nil {
		return s.Lists.Width
	}
	for i := range s.Inputs {
		n += s.Inputs[i].width()
	}
	return n
}

// IsChess reports whether the inputs are positions.
func (s *Schema) IsChess() bool { return s.takes(Chess) }

func (s *Schema) takes(format Format) bool { return s.Lists != nil && s.Lists.Format == format }

// Variants returns the number that rows choose among, or 0 if there is no choice.
func (s *Schema) Variants() int {
	if _, n := s.variantInputs(); s.Lists == nil {
		return n
	}
	return s.Lists.Variants
}

func (s *Schema) variantInputs() (first, n int) {
	for i := range s.Inputs {
		if s.VariantBy != "" && s.Inputs[i].Name == s.VariantBy {
			return first, len(s.Inputs[i].Categories)
		}
		first += s.Inputs[i].width()
	}
	return 0, 0
}

// VariantIn returns the function that gives the variant of a row of inputs. A missing or unseen category has the first.
func (s *Schema) VariantIn(x simd.Table) func(row int) int {
	if s.VariantBy == "" {
		return nil
	}
	first, n := s.variantInputs()
	return func(row int) int {
		for variant := 1; variant < n; variant++ {
			if x.At(row, first+variant) > 0 {
				return variant
			}
		}
		return 0
	}
}

// OutputWidth returns the number of the network's outputs.
func (s *Schema) OutputWidth() int {
	if s.Loss == kernels.CrossEntropy {
		return len(s.Classes())
	}
	return len(s.Targets)
}

// ValueWidth returns the number of [Values] of a row.
func (s *Schema) ValueWidth() int { return max(len(s.Targets), len(s.Targets[0].Categories)) }

// oneHot reports whether each class has a target column of its own.
func (s *Schema) oneHot() bool { return s.Loss == kernels.CrossEntropy && len(s.Targets) > 1 }

// Classes returns the labels that a row can have, or nil if the targets are numbers.
func (s *Schema) Classes() []string {
	if !s.oneHot() {
		return s.Targets[0].Categories
	}
	classes := make([]string, len(s.Targets))
	for i, c := range s.Targets {
		if classes[i] = c.Name; !s.Named {
			classes[i] = strconv.Itoa(i)
		}
	}
	return classes
}

// Validate reports whether a schema from a file is whole.
func (s *Schema) Validate() error {
	if (len(s.Inputs) == 0) == (s.Lists == nil) || len(s.Targets) == 0 {
		return errors.New("the preprocessing lacks inputs or targets")
	}
	for _, c := range slices.Concat(s.Inputs, s.Targets) {
		if c.Position < 0 || c.Position >= s.Width || c.Categories != nil && len(c.Categories) == 0 {
			return fmt.Errorf("the preprocessing of column %q is damaged", c.Name)
		}
	}
	if n := len(s.Origin.Profiles); n > 0 && (n != len(s.Inputs) || n > mostProfiles) {
		return errors.New("the profiles of its inputs are damaged")
	}
	classes := len(s.Targets[0].Categories)
	if classes > 0 && (len(s.Targets) > 1 || s.Loss.OfNumbers() || s.Loss.OfSigmoids() && classes != 2) {
		return fmt.Errorf("the loss %s does not go with %d classes", s.Loss, classes)
	}
	if s.Lists != nil {
		return s.Lists.validate()
	}
	return nil
}

// InputScaling returns the scaling of the network's inputs.
func (s *Schema) InputScaling() *simd.Scaling {
	return scalingOf(s.Inputs, (*Column).width)
}

func (s *Schema) targetScaling() *simd.Scaling {
	return scalingOf(s.Targets, func(*Column) int { return 1 })
}

func scalingOf(columns []Column, width func(*Column) int) *simd.Scaling {
	var centre, scale []float64
	for i := range columns {
		for range width(&columns[i]) {
			centre, scale = append(centre, columns[i].Centre), append(scale, columns[i].Scale)
		}
	}
	return simd.NewScaling(centre, scale)
}

// Class returns the index of the class that a row of the network's outputs stands for.
func Class[T simd.Float](outputs []T) (class int) {
	if len(outputs) == 1 && outputs[0] > 0 {
		return 1
	}
	for i, x := range outputs {
		if x > outputs[class] {
			class = i
		}
	}
	return class
}

// Values appends what a row of the network's outputs, after any softmax, means: the
// probability of each class, or else each target in the user's units.
func Values[T simd.Float](s *Schema, dst []float64, outputs []T) []float64 {
	switch {
	case s.Loss == kernels.CrossEntropy:
		for _, x := range outputs {
			dst = append(dst, float64(x))
		}
	case s.Loss.OfSigmoids():
		for _, x := range outputs {
			if s.Targets[0].Categories != nil {
				dst = append(dst, 1/(1+math.Exp(float64(x))))
			}
			dst = append(dst, 1/(1+math.Exp(-float64(x))))
		}
	default:
		for i, x := range outputs {
			dst = append(dst, float64(x)/s.Targets[i].Scale+s.Targets[i].Centre)
		}
	}
	return dst
}
