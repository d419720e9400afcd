package dataset

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// dropUntargeted removes and counts the rows that lack a target.
func (l *loader) dropUntargeted(f *frame.Frame, targets []int) error {
	if len(targets) == 0 {
		return nil
	}
	n, err := l.DropRows(f, targets, func(cells []float64) bool { return slices.ContainsFunc(cells, math.IsNaN) })
	if err != nil || n == 0 {
		return err
	}
	target := &f.Columns[targets[0]]
	if f.Rows == 0 && l.Arena != nil {
		return input.ErrNoRows
	}
	if f.Rows == 0 {
		return fmt.Errorf("%s: no row has a value for the target %q", f.Source, target.Name)
	}
	remedy := ""
	if target.Kind == literal.Text && !f.Missing.Given {
		remedy = "; if a word such as NA is a class, say in --missing which words are not"
	}
	first := ""
	if l.Parts == nil {
		first = fmt.Sprintf(" (the first is data row %d)", f.Dropped[0]+1)
	}
	l.Warnf("%s: %s without a target left out%s%s", f.Source, frame.Plural(n, "row"), first, remedy)
	return nil
}

// dropUnknownClasses removes and counts the rows whose class a model lacks. In a block that is to be trained on, such
// rows are a [NewClassesError].
func (l *loader) dropUnknownClasses(f *frame.Frame, s *schema.Schema, targets []int) (int, error) {
	if targets == nil || s.Targets[0].Categories == nil {
		return 0, nil
	}
	classes := recodings(f, s.Targets, targets)[0]
	var unknown []string
	for i, class := range classes {
		if class < 0 {
			unknown = append(unknown, f.Columns[targets[0]].Words[i])
		}
	}
	if unknown == nil {
		return 0, nil
	}
	if l.trains {
		return 0, cmp.Or(strayClass(f, s, targets[0]), error(&NewClassesError{unknown}))
	}
	n, err := l.DropRows(f, targets, func(cells []float64) bool { return classes[int(cells[0])] < 0 })
	if err == nil && f.Rows == 0 && l.Arena == nil {
		err = fmt.Errorf("%s: none of the classes %s is one of the model's: %s",
			f.Source, frame.Abridged(unknown), frame.Abridged(s.Classes()))
	}
	l.Warnf("%s: %s of classes that the model lacks (%s) count as wrong, and are not in the loss",
		f.Source, frame.Plural(n, "row"), frame.Abridged(unknown))
	return n, err
}

// distinct returns a numeric column's values in order, or nil if there are more than it may have.
func (l *loader) distinct(f *frame.Frame, j int) ([]float64, error) {
	var overflowed atomic.Bool
	most := f.Columns[j].MostWords()
	blocks, err := frame.EachBlock(l, f, func(lo, hi int) ([]float64, error) {
		values := map[float64]bool{}
		var small [256]bool // says which of the usual classes are in values
		for _, cells := range f.Scan([]int{j}, lo, hi) {
			x := cells[0]
			isSmall := x == float64(uint8(x))
			if math.IsNaN(x) || (isSmall && small[uint8(x)]) {
				continue
			}
			if isSmall {
				small[uint8(x)] = true
			}
			values[x] = true
			if len(values) > most {
				overflowed.Store(true)
			}
			if overflowed.Load() {
				break
			}
		}
		return slices.Collect(maps.Keys(values)), nil
	})
	values := append([]float64{}, slices.Concat(blocks...)...) // not nil, even if empty
	slices.Sort(values)
	values = slices.Compact(values)
	if len(values) > most {
		return nil, err
	}
	return values, err
}

// categorise turns a column of numbers into text. Its values are found unless they are given.
func (l *loader) categorise(f *frame.Frame, j int, values []float64) (err error) {
	c := &f.Columns[j]
	if c.Kind != literal.Numbers {
		return nil
	}
	if values == nil {
		if values, err = l.distinct(f, j); err != nil {
			return err
		}
	}
	table, at := f.Locate(j)
	blurred := slices.ContainsFunc(values, func(x float64) bool { return c.Blurs(table.Element, x) })
	if blurred || (c.Padded && !l.LegacyRules) {
		return frame.BlurError{Source: f.Source, Name: c.Name, Column: j}
	}
	c.Kind = literal.Text
	c.TooMany = values == nil
	for _, x := range values {
		c.Words = append(c.Words, frame.FormatStored(x, table.Element))
	}
	if c.TooMany {
		return nil
	}
	_, err = frame.EachBlock(l, f, func(lo, hi int) (bool, error) {
		for i, cells := range f.Scan([]int{j}, lo, hi) {
			x := cells[0]
			isOwnCode := !math.Signbit(x) && x < float64(len(values)) && values[int(x)] == x && x == float64(int(x))
			if isOwnCode {
				continue
			}
			if code, found := slices.BinarySearch(values, x); found {
				table.Set(i, at, float64(code))
			}
		}
		return true, nil
	})
	return err
}
