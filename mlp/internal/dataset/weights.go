package dataset

import (
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Weights say how much each row counts in training.
type Weights struct {
	Column string // of the rows' given weights
	// Balanced gives all classes the same total weight.
	Balanced bool
}

// withWeightColumn extends a plan for training, to read the column that the user named for weights.
func (o *Options) withWeightColumn(plan frame.Planner) frame.Planner {
	return func(h *frame.Header) ([]bool, error) {
		settled, err := plan(h)
		if err != nil || o.Weights.Column == "" {
			return settled, err
		}
		chosen, err := h.Choose("--weight", []string{o.Weights.Column})
		if err != nil {
			return nil, err
		}
		j := chosen[0]
		targets, _ := h.Choose("--target", o.Targets) // which the plan has checked
		if c := &h.Columns[j]; c.Bound || c.Asked || slices.Contains(slices.Concat(targets, h.Targets), j) {
			return nil, fmt.Errorf("%s: --weight names %q, which is an input or a target", h.Source, c.Name)
		}
		expectWeights(h, j, settled)
		return settled, nil
	}
}

// withStoredWeightColumn extends a plan for scoring, to read the schema's column of weights if the file has it.
func withStoredWeightColumn(s *schema.Schema, plan frame.Planner) frame.Planner {
	return func(h *frame.Header) ([]bool, error) {
		settled, err := plan(h)
		if err != nil || s.Weighting == nil || s.Weighting.Column == "" {
			return settled, err
		}
		j := -1
		if h.Named && s.Named {
			j = h.Finder()(s.Weighting.Column)
		} else if len(h.Columns) == s.Width {
			j = s.Weighting.Position
		}
		if j >= 0 && !h.Columns[j].Bound {
			expectWeights(h, j, settled)
		}
		return settled, nil
	}
}

func expectWeights(h *frame.Header, j int, settled []bool) {
	c := &h.Columns[j]
	c.Weights = true
	c.Kind = literal.Numbers
	c.Unit = ""
	settled[j] = true
}

// weightColumn returns the frame's column of weights, or -1.
func weightColumn(f *frame.Frame) int {
	return slices.IndexFunc(f.Columns, func(c frame.Column) bool { return c.Weights })
}

// newWeights returns an array, which the group shares, with a weight for each row of a frame.
func (l *loader) newWeights(f *frame.Frame, weight func(row int) (float64, error)) ([]float32, error) {
	array, err := l.NewArray(f.Source, simd.Float32, f.Rows)
	if err != nil {
		return nil, err
	}
	weights := simd.As[float32](array.Bytes)[:f.Rows]
	_, err = frame.EachBlock(l, f, func(lo, hi int) (bool, error) {
		for row := lo; row < hi; row++ {
			x, err := weight(row)
			if err != nil {
				return false, err
			}
			weights[row] = float32(x)
		}
		return true, nil
	})
	return weights, err
}

// givenWeights copies the frame's column of weights, if it has one, before the frame is encoded.
func (l *loader) givenWeights(f *frame.Frame) ([]float32, error) {
	j := weightColumn(f)
	if j < 0 {
		return nil, nil
	}
	cell := f.Cells(j)
	return l.newWeights(f, func(row int) (float64, error) {
		x := cell(row)
		if x >= 0 && x <= math.MaxFloat32 {
			return x, nil
		}
		fault := fmt.Sprintf("is %.7g, not a number from 0 up", x)
		if math.IsNaN(x) {
			fault = "is missing; give 0 for a row that should not count"
		}
		return 0, fmt.Errorf("%s, row %d: the weight in column %q %s",
			f.Source, f.Original(row)+1, f.Columns[j].Name, fault)
	})
}

// weighTraining gives a schema the weighting that the options ask for, and the samples their weights.
func (l *loader) weighTraining(
	f *frame.Frame, s *schema.Schema, samples *kernels.Samples, rows sampler.Split, asked Weights,
) error {
	s.Weighting = nil // that of a model which training starts from
	if asked == (Weights{}) {
		return nil
	}
	if asked.Balanced && s.Classes() == nil {
		return fmt.Errorf("%s: --class-weight needs a target of classes, and %q is not one",
			f.Source, s.Targets[0].Name)
	}
	s.Weighting = &schema.Weighting{}
	if j := weightColumn(f); j >= 0 {
		s.Weighting.Column = f.Columns[j].Name
		s.Weighting.Position = j
	}
	var total, held float64
	byClass := make([]float64, len(s.Classes()))
	err := l.Busy(func() error {
		for row := range f.Rows {
			weight := samples.GivenWeight(row)
			if rows.IsHeld(row) {
				held += weight
				continue
			}
			total += weight
			if asked.Balanced {
				byClass[int(samples.Y.At(row, 0))] += weight
			}
		}
		return nil
	})
	switch {
	case err != nil:
		return err
	case total == 0:
		return fmt.Errorf("%s: the weights in column %q are 0 in all training rows", f.Source, s.Weighting.Column)
	case held == 0 && rows.Held > 0:
		return fmt.Errorf("%s: the weights in column %q are 0 in all %d validation rows; "+
			"raise --val-split, or give --val", f.Source, s.Weighting.Column, rows.Held)
	}
	s.Weighting.Scale = float64(f.Rows-rows.Held) / total
	if s.Weighting.Column != "" {
		l.Notef("column %q: weights of the rows (mean %.4g)", s.Weighting.Column, 1/s.Weighting.Scale)
	}
	if asked.Balanced {
		s.Weighting.Classes = balance(byClass, total)
		l.Notef("the classes' weights are from %.4g to %.4g",
			slices.Min(s.Weighting.Classes), slices.Max(s.Weighting.Classes))
	}
	return l.weigh(f, s, samples)
}

// balance returns the factors that give each class an equal share of the total. A class with no weight gets 1.
func balance(byClass []float64, total float64) []float64 {
	present := frame.Count(byClass, isPositive)
	factors := slices.Repeat([]float64{1}, len(byClass))
	for class, weight := range byClass {
		if weight > 0 {
			factors[class] = total / (float64(present) * weight)
		}
	}
	return factors
}

// weighScored gives their weights to samples that are to be scored.
func (l *loader) weighScored(f *frame.Frame, s *schema.Schema, samples *kernels.Samples) error {
	if s.Weighting == nil || l.EveryRow {
		return nil
	}
	if s.Weighting.Column != "" && samples.GivenWeights == nil {
		l.Warnf("%s lacks the column %q, whose weights the model was trained with, so its rows count alike",
			f.Source, s.Weighting.Column)
	}
	isZero := samples.GivenWeights != nil && !slices.ContainsFunc(samples.GivenWeights, isPositive)
	if isZero && l.Parts == nil { // a part of a file may well have only zeros
		return fmt.Errorf("%s: the weights in column %q are all 0", f.Source, s.Weighting.Column)
	}
	return l.weigh(f, s, samples)
}

func isPositive[T simd.Float](weight T) bool { return weight > 0 }

func (l *loader) weigh(f *frame.Frame, s *schema.Schema, samples *kernels.Samples) (err error) {
	w := s.Weighting
	samples.Weights, err = l.newWeights(f, func(row int) (float64, error) {
		weight := 1.0
		if samples.GivenWeights != nil {
			weight = w.Scale * samples.GivenWeight(row)
		}
		if w.Classes != nil {
			weight *= w.Classes[int(samples.Y.At(row, 0))]
		}
		return weight, nil
	})
	return err
}
