package data

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/kernels"
)

// chooseTargets returns the columns named by the user or the format, or else the last one.
func chooseTargets(f *frame, named []int) ([]int, error) {
	switch {
	case named != nil:
		return named, nil
	case f.lacks != "":
		return nil, f.lacksTargets()
	case f.targets != nil:
		return f.targets, nil
	}
	for j, c := range slices.Backward(f.columns) {
		if c.kind == skipped || c.index || c.partition {
			continue
		}
		// A separator at the end of each line makes a last column with no name and no values.
		hasName := f.named && !strings.HasPrefix(c.name, unnamed)
		if hasName || f.any(j, func(x float64) bool { return !math.IsNaN(x) }) {
			return []int{j}, nil
		}
	}
	return nil, fmt.Errorf("%s has no column for a target", f.source)
}

func (h *header) lacksTargets() error {
	return fmt.Errorf("%s has no targets: it lacks %s", h.source, h.lacks)
}

// any reports whether some cell of a column passes the test.
func (f *frame) any(j int, test func(x float64) bool) bool {
	cell := f.cells(j)
	for i := range f.rows {
		if test(cell(i)) {
			return true
		}
	}
	return false
}

func notWhole(x float64) bool { return x != math.Trunc(x) }

// errQuantity says that long numbers seemed to be two classes only until all their digits were read.
var errQuantity = errors.New("the target is a quantity")

// chooseLoss settles the task, and turns a target that holds classes into text.
func (l *loader) chooseLoss(f *frame, targets []int, o *Options) (kernels.Loss, error) {
	if len(targets) > 1 {
		return lossOfSeveral(f, targets, o.Loss)
	}
	j, loss := targets[0], o.Loss
	c := &f.columns[j]
	if c.mixed != nil {
		return "", c.mixed
	}
	readAgain := c.spelled && !c.padded && !c.asked && c.kind == text
	if n := len(c.words); readAgain && loss == "" && n != 2 && n != o.Outputs {
		return "", errQuantity
	}
	if c.kind == numbers && c.unit != seconds && !loss.OfNumbers() {
		classes, err := l.numberedClasses(f, j, o)
		if err == nil && classes != nil {
			err = l.categorise(f, j, classes)
		}
		if err != nil {
			return "", err
		}
	}
	about := fmt.Sprintf("%s: the target %q", f.source, c.name)
	switch classes := len(c.words); {
	case c.kind == numbers && loss.OfSigmoids():
		return loss, checkProbabilities(f, targets)
	case c.kind == numbers && loss != kernels.CrossEntropy:
		return cmp.Or(loss, kernels.MSE), nil
	case c.kind == numbers:
		return "", fmt.Errorf("%s is not up to %d whole numbers, so it does not hold classes; "+
			"use --loss mse, or name it in --categorical", about, maxWords)
	case c.tooMany || classes > 100 && 2*classes > f.rows && !f.numeric:
		return "", fmt.Errorf("%s has too many different values to be classes (the limit is %d, or half the rows); choose another with --target", about, maxWords)
	case loss.OfNumbers():
		return "", fmt.Errorf("%s holds text (%s), and --loss %s needs numbers", about, abridged(c.words), loss)
	case classes < 2:
		return "", fmt.Errorf("%s has only one class, %s", about, abridged(c.words))
	case loss.OfSigmoids() && classes > 2:
		return "", fmt.Errorf("%s has %d classes, and --loss %s needs 2", about, classes, loss)
	case loss.OfSigmoids() || loss == "" && classes == 2 && o.Outputs == 1:
		return cmp.Or(loss, kernels.BinaryCrossEntropy), nil
	}
	return kernels.CrossEntropy, nil
}

// numberedClasses returns the classes that a column of numbers stands for, or nil if it is a quantity.
func (l *loader) numberedClasses(f *frame, j int, o *Options) ([]float64, error) {
	if f.any(j, notWhole) {
		return nil, nil
	}
	values, err := l.distinct(f, j)
	if len(values) == 0 {
		return nil, err
	}
	const usualClasses = 256
	n, lowest, highest := len(values), values[0], values[len(values)-1]
	upTo := func(end int) (all []float64) {
		for class := range end {
			all = append(all, float64(class))
		}
		return all
	}
	table, _ := f.locate(j)
	switch {
	case n == 1 && f.columns[j].blurs(table.Element, lowest) && !f.columns[j].spelled:
		return values, nil
	case o.Loss.OfSigmoids() && lowest >= 0 && highest <= 1:
		return upTo(2), nil
	case o.Outputs == 1 && n != 2:
		return nil, nil
	case o.Outputs > 1 && lowest >= 0 && highest < float64(o.Outputs):
		return upTo(o.Outputs), nil
	case f.columns[j].integer && lowest >= 0 && highest > 0 && (highest < usualClasses || highest < min(2*float64(n), maxWords) && 2*n <= f.rows):
		return upTo(int(highest) + 1), nil
	case o.Loss != "" || n == 2 || o.Outputs == n,
		n > 2 && (lowest == 0 || lowest == 1) && highest-lowest == float64(n-1) && n <= 100 && 2*n <= f.rows:
		return values, nil
	}
	return nil, nil
}

// lossOfSeveral takes columns of 0 and 1 for classes if each row has one 1, and else for separate labels.
func lossOfSeveral(f *frame, targets []int, loss kernels.Loss) (kernels.Loss, error) {
	binary := true
	for _, j := range targets {
		if c := &f.columns[j]; c.kind == text {
			return "", fmt.Errorf("%s: the target %q holds text; several targets must all be numbers", f.source, c.name)
		}
		binary = binary && !f.any(j, func(x float64) bool { return x != 0 && x != 1 })
	}
	oneHot, read := binary, f.reader(targets)
	for i := 0; i < f.rows && oneHot; i++ {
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
	return "", fmt.Errorf("%s: --loss xent needs one target of classes, or several of which one is 1 and the rest 0", f.source)
}

// hotColumn returns the place of the 1 among zeros, or -1 if the row is not like that.
func hotColumn(row []float64) int {
	if count(row, func(x float64) bool { return x == 0 }) != len(row)-1 {
		return -1
	}
	return slices.Index(row, 1)
}

func checkProbabilities(f *frame, targets []int) error {
	for _, j := range targets {
		if f.any(j, func(x float64) bool { return x < 0 || x > 1 }) {
			return fmt.Errorf("%s: a loss of sigmoids needs two classes, or targets from 0 to 1, and %q has others", f.source, f.columns[j].name)
		}
	}
	return nil
}
