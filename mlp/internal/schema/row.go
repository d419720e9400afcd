package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A RowEncoder turns a program's own rows into samples. Several goroutines may use it at once.
type RowEncoder struct {
	schema      *Schema
	categories  []*categoryFinder // by input
	missing     literal.MissingWords
	recordWidth int
	samplesOf   func(records simd.Table) kernels.Samples
	byIndex     map[int]int // the inputs of a dense model of LIBSVM rows
}

// A categoryFinder answers at once for a word that is spelt as in the training file.
type categoryFinder struct {
	exact  map[string]int
	lookup *literal.Lookup
}

func newCategoryFinder(words []string) *categoryFinder {
	f := &categoryFinder{exact: make(map[string]int, len(words)), lookup: literal.NewLookup(words)}
	for _, word := range words {
		f.exact[word] = f.lookup.Find(strings.TrimSpace(word))
	}
	return f
}

// find returns the index of a word's category, or -1.
func (f *categoryFinder) find(word string) float64 {
	index, found := f.exact[word]
	if !found {
		index = f.lookup.Find(strings.TrimSpace(word))
	}
	return float64(index)
}

// NewRowEncoder returns an encoder for the schema.
func NewRowEncoder(s *Schema) *RowEncoder {
	e := &RowEncoder{
		schema:      s,
		categories:  make([]*categoryFinder, len(s.Inputs)),
		missing:     literal.NewMissingWords(s.Origin.Missing),
		recordWidth: s.RecordWidth(),
		samplesOf:   s.RecordSamples(),
		byIndex:     map[int]int{},
	}
	for i, c := range s.Inputs {
		if c.Categories != nil {
			e.categories[i] = newCategoryFinder(c.Categories)
		}
		if index, err := strconv.Atoi(c.Name); err == nil && e.mayLack(c.Name) {
			e.byIndex[index] = i
		}
	}
	return e
}

// isIndex reports whether a column's name may be a LIBSVM index.
func (e *RowEncoder) isIndex(name string) bool {
	return e.schema.Named && literal.KindOf(name, literal.NumberFormat{}) == literal.Numbers
}

// mayLack reports whether a column is 0 where it is not given.
func (e *RowEncoder) mayLack(name string) bool {
	return e.schema.Origin.AbsentIsZero && e.isIndex(name)
}

// Row returns the samples that are one row, in the buffer's memory.
func (e *RowEncoder) Row(b *Buffer, row map[string]any) (kernels.Samples, error) {
	if e.schema.Lists != nil {
		return e.sparseRow(b, row)
	}
	records := b.table(simd.Float64, 1, e.recordWidth)
	rest := b.records
	for i := range e.schema.Inputs {
		c := &e.schema.Inputs[i]
		value, present := row[c.Name]
		switch {
		case present:
		case e.mayLack(c.Name):
			value = 0.0
		case e.isIndex(c.Name):
			return kernels.Samples{}, fmt.Errorf("the row lacks the column %q; "+
				"give 0 for an index that a LIBSVM row leaves out, or nil for a missing value", c.Name)
		default:
			return kernels.Samples{}, fmt.Errorf("the row lacks the column %q; give nil for a missing value", c.Name)
		}
		x, err := e.cell(i, value)
		if err != nil {
			return kernels.Samples{}, err
		}
		rest = c.Put(rest, x)
	}
	return e.samplesOf(records), nil
}

// cell reads an input's value as it would read the value's text in a file, and returns what [Column.Put] takes.
// A nil value is missing.
func (e *RowEncoder) cell(input int, value any) (float64, error) {
	if value == nil {
		return math.NaN(), nil
	}
	if categories := e.categories[input]; categories != nil {
		word, isText := value.(string)
		if !isText {
			word = fmt.Sprint(value)
		}
		return categories.find(word), nil
	}
	name := e.schema.Inputs[input].Name
	x, err := e.quantity(value, e.schema.Origin.TimeUnits[name])
	if err != nil {
		return 0, fmt.Errorf("column %q: %.60q %w", name, fmt.Sprint(value), err)
	}
	if slices.Contains(e.missing.Numbers, x) {
		return math.NaN(), nil
	}
	return x, nil
}

// quantity reads a value of a column of numbers, or of times in a unit.
func (e *RowEncoder) quantity(value any, unit literal.TimeUnit) (float64, error) {
	x, ok := value.(float64)
	if whole, isWhole := value.(int); isWhole && unit == "" {
		return float64(whole), nil
	}
	if instant, isTime := value.(time.Time); isTime && unit != "" {
		return unit.FromSeconds(float64(instant.Unix()) + float64(instant.Nanosecond())/1e9), nil
	}
	if length, isDuration := value.(time.Duration); isDuration && unit != "" {
		return unit.FromSeconds(length.Seconds()), nil
	}
	if !ok {
		word := strings.TrimSpace(fmt.Sprint(value))
		if e.missing.Has(word, literal.Numbers) {
			return math.NaN(), nil
		}
		order := e.schema.Origin.DateOrder
		if t, isTime := literal.ParseTime([]byte(word), order); isTime && unit != "" {
			if t.Ambiguous && order == "" {
				return 0, errors.New("may have the day or the month first; give a time.Time")
			}
			return unit.FromSeconds(t.Seconds), nil
		}
		x, ok = literal.NumberFormat{}.Parse([]byte(word))
		if !ok {
			x, ok = literal.TruthValue(word)
		}
	}
	if !ok || math.Abs(x) > math.MaxFloat32 {
		return 0, errors.New("is not a finite number")
	}
	return x, nil
}
