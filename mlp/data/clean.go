package data

import (
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
)

// dropRows removes the rows whose cells in some columns pass a test, and returns their number.
func (l *loader) dropRows(f *frame, columns []int, test func(cells []float64) bool) (int, error) {
	blocks, err := eachBlock(l, f, func(lo, hi int) (rows []int, _ error) {
		read := f.reader(columns)
		for i := lo; i < hi; i++ {
			if test(read(i)) {
				rows = append(rows, i)
			}
		}
		return rows, nil
	})
	rows := slices.Concat(blocks...)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	err = do(l, 1, func(int, *worker) error {
		ends := append(slices.Clone(rows[1:]), f.rows)
		for k, row := range rows {
			f.moveRows(row-k, row+1, ends[k]-row-1)
		}
		return nil
	})
	var originals []int
	for row, original := range f.originalRows() {
		if len(originals) < len(rows) && row == rows[len(originals)] {
			originals = append(originals, original)
		}
	}
	f.dropped = append(f.dropped, originals...)
	slices.Sort(f.dropped)
	f.truncate(f.rows - len(rows))
	return len(rows), err
}

// dropUntargeted removes and counts the rows that lack a target.
func (l *loader) dropUntargeted(f *frame, targets []int) error {
	if len(targets) == 0 {
		return nil
	}
	n, err := l.dropRows(f, targets, func(cells []float64) bool { return slices.ContainsFunc(cells, math.IsNaN) })
	if err != nil || n == 0 {
		return err
	}
	target := &f.columns[targets[0]]
	if f.rows == 0 {
		return fmt.Errorf("%s: no row has a value for the target %q", f.source, target.name)
	}
	remedy := ""
	if target.kind == text && !f.missing.given {
		remedy = "; if a word such as NA is a class, say in --missing which words are not"
	}
	l.warnf("%s: %s without a target left out (the first is data row %d)%s",
		f.source, plural(n, "row"), f.dropped[0]+1, remedy)
	return nil
}

// dropUnknownClasses removes and counts the rows whose class a model lacks.
func (l *loader) dropUnknownClasses(f *frame, s *Schema, targets []int) (int, error) {
	if targets == nil || s.Targets[0].Categories == nil {
		return 0, nil
	}
	classes := recodings(f, s.Targets, targets)[0]
	var unknown []string
	for i, class := range classes {
		if class < 0 {
			unknown = append(unknown, f.columns[targets[0]].words[i])
		}
	}
	if unknown == nil {
		return 0, nil
	}
	n, err := l.dropRows(f, targets, func(cells []float64) bool { return classes[int(cells[0])] < 0 })
	if err == nil && f.rows == 0 {
		err = fmt.Errorf("%s: none of the classes %s is one of the model's: %s",
			f.source, abridged(unknown), abridged(s.Classes()))
	}
	l.warnf("%s: %s of classes that the model lacks (%s) count as wrong, and are not in the loss",
		f.source, plural(n, "row"), abridged(unknown))
	return n, err
}

// originalRows yields each row with the number that it had before any were dropped.
func (f *frame) originalRows() iter.Seq2[int, int] {
	return func(yield func(row, original int) bool) {
		before := 0
		for row := range f.rows {
			for before < len(f.dropped) && f.dropped[before] <= row+before {
				before++
			}
			if !yield(row, row+before) {
				return
			}
		}
	}
}

// original returns the number that a row had before any were dropped.
func (f *frame) original(row int) int {
	for _, dropped := range f.dropped {
		if dropped <= row {
			row++
		}
	}
	return row
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// distinct returns a numeric column's values in order, or nil if there are more than maxWords.
func (l *loader) distinct(f *frame, j int) ([]float64, error) {
	var overflowed atomic.Bool
	blocks, err := eachBlock(l, f, func(lo, hi int) ([]float64, error) {
		values, cell := map[float64]bool{}, f.cells(j)
		for i := lo; i < hi && len(values) <= maxWords && !overflowed.Load(); i++ {
			if x := cell(i); !math.IsNaN(x) && !values[x] {
				values[x] = true
			}
		}
		if len(values) > maxWords {
			overflowed.Store(true)
		}
		return slices.Collect(maps.Keys(values)), nil
	})
	values := append([]float64{}, slices.Concat(blocks...)...) // not nil, even if empty
	slices.Sort(values)
	if values = slices.Compact(values); len(values) > maxWords {
		return nil, err
	}
	return values, err
}

// A blurError says that a column's labels did not keep their digits as numbers.
type blurError struct {
	source, name string
	column       int
}

func (e blurError) Error() string {
	return fmt.Sprintf("%s: the column %q has whole numbers too long to tell apart in this format; "+
		"save them as CSV or Parquet", e.source, e.name)
}

// blurs reports whether one of the column's numbers may have been rounded to fit a table.
func (c *column) blurs(element simd.Element, x float64) bool {
	limit := float64(exactInFloat64)
	if element == simd.Float32 {
		limit = exactInFloat32
	}
	return !c.lossless && math.Abs(x) >= limit
}

// categorise turns a column of numbers into text. Its values are found unless they are given.
func (l *loader) categorise(f *frame, j int, values []float64) (err error) {
	c := &f.columns[j]
	if c.kind != numbers {
		return nil
	}
	if values == nil {
		if values, err = l.distinct(f, j); err != nil {
			return err
		}
	}
	table, at := f.locate(j)
	blurred := slices.ContainsFunc(values, func(x float64) bool { return c.blurs(table.Element, x) })
	if blurred || (c.padded && !l.LegacyRules) {
		return blurError{f.source, c.name, j}
	}
	c.kind = text
	c.tooMany = values == nil
	for _, x := range values {
		c.words = append(c.words, formatStored(x, table.Element))
	}
	_, err = eachBlock(l, f, func(lo, hi int) (bool, error) {
		for i := lo; i < hi && !c.tooMany; i++ {
			if code, found := slices.BinarySearch(values, table.At(i, at)); found {
				table.Set(i, at, float64(code))
			}
		}
		return true, nil
	})
	return err
}
