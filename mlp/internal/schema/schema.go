// Package schema says how a file's columns become a network's inputs and targets, and encodes single rows.
// It reads no file.
package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/literal"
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
	// Weighting is set if the rows of the training set did not count alike.
	Weighting *Weighting `json:"weighting,omitzero"`

	// Origin is stored beside the rest, whose JSON a checkpoint must match to be resumed.
	Origin Origin `json:"-"`
}

// An Origin is what else a model knows of its training file, so that other data is read alike. Any of it may be absent.
type Origin struct {
	// TimeUnits has the unit of each column of times, by name.
	TimeUnits map[string]literal.TimeUnit `json:"time_units,omitempty"`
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
	Profiles []Profile `json:"profiles,omitempty"`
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
	Encoding
	// Embedded has a row's category choose a row of an embedding bag, which is then the whole of the first layer.
	Embedded bool `json:"embedded,omitzero"`
}

// NeedsFloat64 reports whether float32 would blur numbers that vary so little about their centre, as times do.
func NeedsFloat64(centre, spread float64) bool { return math.Abs(centre) > 1<<12*spread }

// NeedsFloat64 reports whether float32 would blur the column's numbers.
func (c *Column) NeedsFloat64() bool {
	return c.Periods != nil || (c.Scale > 0 && NeedsFloat64(c.Centre, 1/c.Scale))
}

// InputWidth returns the number of the network's inputs.
func (s *Schema) InputWidth() (n int) {
	if s.Lists != nil {
		return s.Lists.Width
	}
	for i := range s.Inputs {
		n += s.Inputs[i].Width()
	}
	return n
}

// IsChess reports whether the inputs are positions.
func (s *Schema) IsChess() bool { return s.Takes(Chess) }

// Takes reports whether the inputs are lists in a format.
func (s *Schema) Takes(format Format) bool { return s.Lists != nil && s.Lists.Format == format }

// Variants returns the number that rows choose among, or 0 if there is no choice.
func (s *Schema) Variants() int {
	if s.Lists != nil {
		return s.Lists.Variants
	}
	if c, _ := s.variantColumn(); c != nil {
		return len(c.Categories)
	}
	return 0
}

// variantColumn returns the input that chooses a row's variant, or nil, and where it starts in a record.
func (s *Schema) variantColumn() (c *Column, first int) {
	for i := 0; i < len(s.Inputs) && s.VariantBy != ""; i++ {
		if s.Inputs[i].Name == s.VariantBy {
			return &s.Inputs[i], first
		}
		first += s.Inputs[i].RecordWidth()
	}
	return nil, 0
}

// VariantIn returns the function that gives the variant of a record. A missing or unseen category has the first.
func (s *Schema) VariantIn(records simd.Table) func(row int) int {
	c, first := s.variantColumn()
	switch {
	case c == nil:
		return nil
	case c.Embedded:
		return func(row int) int { return max(int(records.At(row, first)), 0) }
	}
	return func(row int) int {
		for variant := 1; variant < len(c.Categories); variant++ {
			if records.At(row, first+variant) > 0 {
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

// OneHot reports whether each class has a target column of its own.
func (s *Schema) OneHot() bool { return s.Loss == kernels.CrossEntropy && len(s.Targets) > 1 }

// Classes returns the labels that a row can have, or nil if the targets are numbers.
func (s *Schema) Classes() []string {
	if !s.OneHot() {
		return s.Targets[0].Categories
	}
	classes := make([]string, len(s.Targets))
	for i, c := range s.Targets {
		classes[i] = c.Name
		if !s.Named {
			classes[i] = strconv.Itoa(i)
		}
	}
	return classes
}

func (c *Column) isSound() bool {
	if c.Categories != nil {
		return len(c.Categories) > 0 && c.addsNothing()
	}
	return !c.Embedded && c.Encoding.isSound()
}

// AddClasses puts those of some classes that the one target lacks after its own. They weigh as much as the rarest.
func (s *Schema) AddClasses(classes []string) {
	if len(classes) == 0 {
		return
	}
	target := &s.Targets[0]
	known := literal.NewLookup(target.Categories)
	added := slices.DeleteFunc(slices.Clone(classes), func(class string) bool { return known.Find(class) >= 0 })
	target.Categories = slices.Concat(target.Categories, added)
	for w := s.Weighting; w != nil && w.Classes != nil && len(w.Classes) < len(target.Categories); {
		w.Classes = append(w.Classes, slices.Max(w.Classes))
	}
}

// Validate reports whether a schema from a file is whole.
func (s *Schema) Validate() error {
	if (len(s.Inputs) == 0) == (s.Lists == nil) || len(s.Targets) == 0 {
		return errors.New("the preprocessing lacks inputs or targets")
	}
	for _, c := range slices.Concat(s.Inputs, s.Targets) {
		if c.Position < 0 || c.Position >= s.Width || !c.isSound() {
			return fmt.Errorf("the preprocessing of column %q is damaged", c.Name)
		}
	}
	isDense := func(c Column) bool { return c.Categories != nil && !c.Embedded }
	if s.Embeds() && slices.ContainsFunc(s.Inputs, isDense) {
		return errors.New("the preprocessing embeds only some of the categories")
	}
	if n := len(s.Origin.Profiles); n > 0 && (n != len(s.Inputs) || n > MostProfiles) {
		return errors.New("the profiles of its inputs are damaged")
	}
	classes := len(s.Targets[0].Categories)
	if classes > 0 && (len(s.Targets) > 1 || s.Loss.OfNumbers() || (s.Loss.OfSigmoids() && classes != 2)) {
		return fmt.Errorf("the loss %s does not go with %d classes", s.Loss, classes)
	}
	if err := s.validateWeighting(); err != nil {
		return err
	}
	if s.Lists != nil {
		return s.Lists.validate()
	}
	return nil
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
