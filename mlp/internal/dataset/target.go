package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// chooseTargets returns the columns named by the user or the format, or else the last one.
func chooseTargets(f *frame.Frame, named []int) ([]int, error) {
	switch {
	case named != nil:
		return named, nil
	case f.Lacks != "":
		return nil, f.LacksTargets()
	case f.Targets != nil:
		return f.Targets, nil
	}
	for j, c := range slices.Backward(f.Columns) {
		if c.Kind == literal.Skipped || c.Index || c.Partition || c.Weights {
			continue
		}
		// A separator at the end of each line makes a last column with no name and no values.
		hasName := f.Named && !strings.HasPrefix(c.Name, frame.Unnamed)
		if hasName || f.Any(j, func(x float64) bool { return !math.IsNaN(x) }) {
			return []int{j}, nil
		}
	}
	return nil, fmt.Errorf("%s has no column for a target", f.Source)
}

// errQuantity says that long numbers seemed to be two classes only until all their digits were read.
var errQuantity = errors.New("the target is a quantity")

// chooseLoss settles the task, and turns a target that holds classes into text.
func (l *loader) chooseLoss(f *frame.Frame, targets []int, o *Options) (kernels.Loss, error) {
	if len(targets) > 1 {
		return lossOfSeveral(f, targets, o.Loss)
	}
	j, loss := targets[0], o.Loss
	c := &f.Columns[j]
	if c.Mixed != nil {
		return "", c.Mixed
	}
	readAgain := c.Spelled && !c.Padded && !c.Asked && c.Kind == literal.Text
	if n := len(c.Words); readAgain && loss == "" && n != 2 && n != o.Outputs {
		return "", errQuantity
	}
	if c.Kind == literal.Numbers && c.Unit != literal.Seconds && !loss.OfNumbers() {
		classes, err := l.numberedClasses(f, j, o)
		if err == nil && classes != nil {
			err = l.categorise(f, j, classes)
		}
		if err != nil {
			return "", err
		}
	}
	about := fmt.Sprintf("%s: the target %q", f.Source, c.Name)
	switch classes := len(c.Words); {
	case c.Kind == literal.Numbers && loss.OfSigmoids():
		return loss, checkProbabilities(f, targets)
	case c.Kind == literal.Numbers && loss != kernels.CrossEntropy:
		return cmp.Or(loss, kernels.MSE), nil
	case c.Kind == literal.Numbers:
		return "", fmt.Errorf("%s is not up to %d whole numbers, so it does not hold classes; "+
			"use --loss mse, or name it in --categorical", about, frame.MaxWords)
	case c.TooMany || classes > frame.MaxWords || (classes > 100 && 2*classes > f.Rows && !f.Numeric):
		return "", fmt.Errorf("%s has too many different values to be classes (the limit is %d, or half the rows); "+
			"choose another with --target", about, frame.MaxWords)
	case loss.OfNumbers():
		return "", fmt.Errorf("%s holds text (%s), and --loss %s needs numbers", about, frame.Abridged(c.Words), loss)
	case classes < 2:
		return "", fmt.Errorf("%s has only one class, %s", about, frame.Abridged(c.Words))
	case loss.OfSigmoids() && classes > 2:
		return "", fmt.Errorf("%s has %d classes, and --loss %s needs 2", about, classes, loss)
	case loss.OfSigmoids() || (loss == "" && classes == 2 && o.Outputs == 1):
		return cmp.Or(loss, kernels.BinaryCrossEntropy), nil
	}
	return kernels.CrossEntropy, nil
}

// numberedClasses returns the classes that a column of numbers stands for, or nil if it is a quantity.
func (l *loader) numberedClasses(f *frame.Frame, j int, o *Options) ([]float64, error) {
	if f.Any(j, literal.NotWhole) {
		return nil, nil
	}
	values, err := l.distinct(f, j)
	if len(values) == 0 || len(values) > frame.MaxWords {
		return nil, err
	}
	const usualClasses = 256
	n := len(values)
	lowest := values[0]
	highest := values[len(values)-1]
	upTo := func(end int) (all []float64) {
		for class := range end {
			all = append(all, float64(class))
		}
		return all
	}
	table, _ := f.Locate(j)
	switch {
	case n == 1 && f.Columns[j].Blurs(table.Element, lowest) && !f.Columns[j].Spelled:
		return values, nil
	case o.Loss.OfSigmoids() && lowest >= 0 && highest <= 1:
		return upTo(2), nil
	case o.Outputs == 1 && n != 2:
		return nil, nil
	case o.Outputs > 1 && lowest >= 0 && highest < float64(o.Outputs):
		return upTo(o.Outputs), nil
	case f.Columns[j].Integer && lowest >= 0 && highest > 0 &&
		(highest < usualClasses || (highest < min(2*float64(n), frame.MaxWords) && 2*n <= f.Rows)):
		return upTo(int(highest) + 1), nil
	case o.Loss != "" || n == 2 || o.Outputs == n,
		n > 2 && (lowest == 0 || lowest == 1) && highest-lowest == float64(n-1) && n <= 100 && 2*n <= f.Rows:
		return values, nil
	}
	return nil, nil
}

// lossOfSeveral takes columns of 0 and 1 for classes if each row has one 1, and else for separate labels.
func lossOfSeveral(f *frame.Frame, targets []int, loss kernels.Loss) (kernels.Loss, error) {
	binary := true
	for _, j := range targets {
		if c := &f.Columns[j]; c.Kind == literal.Text {
			return "", fmt.Errorf("%s: the target %q holds text; several targets must all be numbers", f.Source, c.Name)
		}
		binary = binary && !f.Any(j, func(x float64) bool { return x != 0 && x != 1 })
	}
	oneHot, read := binary, f.Reader(targets)
	for i := 0; i < f.Rows && oneHot; i++ {
		oneHot = hotColumn(read(i)) >= 0
	}
	switch {
	case loss.OfSigmoids():
		return loss, checkProbabilities(f, targets)
	case loss.OfNumbers() || (loss == "" && !binary):
		return cmp.Or(loss, kernels.MSE), nil
	case oneHot:
		return kernels.CrossEntropy, nil
	case loss == "":
		return kernels.BinaryCrossEntropy, nil
	}
	return "", fmt.Errorf("%s: --loss xent needs one target of classes, "+
		"or several of which one is 1 and the rest 0", f.Source)
}

// hotColumn returns the place of the 1 among zeros, or -1 if the row is not like that.
func hotColumn(row []float64) int {
	if frame.Count(row, func(x float64) bool { return x == 0 }) != len(row)-1 {
		return -1
	}
	return slices.Index(row, 1)
}

func checkProbabilities(f *frame.Frame, targets []int) error {
	for _, j := range targets {
		if f.Any(j, func(x float64) bool { return x < 0 || x > 1 }) {
			return fmt.Errorf("%s: a loss of sigmoids needs two classes, or targets from 0 to 1, and %q has others",
				f.Source, f.Columns[j].Name)
		}
	}
	return nil
}
