package data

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
)

// A RowEncoder turns single rows of a program's own into a network's inputs, before scaling.
// Several goroutines may use it at once.
type RowEncoder struct {
	schema     *Schema
	categories []*lookup
	missing    missingWords
}

// NewRowEncoder returns an encoder for the schema.
func NewRowEncoder(s *Schema) *RowEncoder {
	e := &RowEncoder{schema: s, missing: newMissingWords(s.Origin.Missing)}
	for _, c := range s.Inputs {
		var categories *lookup
		if c.Categories != nil {
			categories = newLookup(c.Categories)
		}
		e.categories = append(e.categories, categories)
	}
	return e
}

// Impute replaces the NaNs in whole rows of inputs by what stands for a missing value.
func (e *RowEncoder) Impute(inputs []float32) error {
	for row := 1; len(inputs) > 0; row++ {
		for i := range e.schema.Inputs {
			c := &e.schema.Inputs[i]
			for j, x := range inputs[:c.width()] {
				if math.IsNaN(float64(x)) {
					inputs[j] = float32(c.Mean)
				} else if math.IsInf(float64(x), 0) {
					return fmt.Errorf("row %d, column %q: %v is not a finite number", row, c.Name, x)
				}
			}
			inputs = inputs[c.width():]
		}
	}
	return nil
}

// Encode reads each input column from row, as it would read the value's text in a file. A nil value is missing.
func (e *RowEncoder) Encode(dst []float64, row map[string]any) error {
	for i := range e.schema.Inputs {
		c := &e.schema.Inputs[i]
		value, present := row[c.Name]
		switch {
		case present:
		case kindOf(c.Name, numberFormat{}) != numbers || !e.schema.Named:
			return fmt.Errorf("the row lacks the column %q; give nil for a missing value", c.Name)
		case !e.schema.Origin.AbsentIsZero:
			return fmt.Errorf("the row lacks the column %q; give 0 for an index that a LIBSVM row leaves out, or nil for a missing value", c.Name)
		default:
			value = 0.0
		}
		x := math.NaN()
		var err error
		if value != nil && c.Categories != nil {
			x = float64(e.categories[i].find(strings.TrimSpace(fmt.Sprint(value))))
		} else if value != nil {
			x, err = e.quantity(value, e.schema.Origin.TimeUnits[c.Name])
		}
		if err != nil {
			return fmt.Errorf("column %q: %.60q %w", c.Name, fmt.Sprint(value), err)
		}
		if slices.Contains(e.missing.numbers, x) && c.Categories == nil {
			x = math.NaN()
		}
		dst = c.put(dst, x)
	}
	return nil
}

// quantity reads a value of a column of numbers, or of times in a unit.
func (e *RowEncoder) quantity(value any, unit timeUnit) (float64, error) {
	x, ok := value.(float64)
	if instant, isTime := value.(time.Time); isTime && unit != "" {
		return unit.fromSeconds(float64(instant.Unix()) + float64(instant.Nanosecond())/1e9), nil
	}
	if length, isDuration := value.(time.Duration); isDuration && unit != "" {
		return unit.fromSeconds(length.Seconds()), nil
	}
	if !ok {
		word := strings.TrimSpace(fmt.Sprint(value))
		if e.missing.has(word, numbers) {
			return math.NaN(), nil
		}
		order := e.schema.Origin.DateOrder
		if t, isTime := parseTime([]byte(word), order); isTime && unit != "" {
			if t.ambiguous && order == "" {
				return 0, errors.New("may have the day or the month first; give a time.Time")
			}
			return unit.fromSeconds(t.seconds), nil
		}
		x, ok = numberFormat{}.parse([]byte(word))
		if !ok {
			x, ok = truthValue(word)
		}
	}
	if !ok || math.Abs(x) > math.MaxFloat32 {
		return 0, errors.New("is not a finite number")
	}
	return x, nil
}

// EncodeLists returns the samples that are one row of a sparse model: {"fen": text} for chess,
// {"tokens": []int} for tokens, and otherwise values by their indices in a file.
func (e *RowEncoder) EncodeLists(row map[string]any) (kernels.Samples, error) {
	s, x := e.schema.Lists, simd.NewTable(simd.Uint8, 1, positionBytes)
	if s.Format == Chess {
		fen, _ := row["fen"].(string)
		if err := positionAt(&x, 0).Parse([]byte(fen)); err != nil {
			return kernels.Samples{}, fmt.Errorf(`"fen" is %.100q: %w`, fen, err)
		}
		return e.schema.positionSamples(x), nil
	}
	pairs, err := s.pairsOf(row)
	list := &entries{values: simd.NewTable(simd.Float64, len(pairs), 1)}
	for k, p := range pairs {
		list.index = append(list.index, int32(min(max(p.index, -1), maxIndex+1)))
		list.values.Set(k, 0, p.value)
	}
	n := s.encode(list, 0, len(pairs))
	sparse := s.sparse(list, func(int) (int, int) { return 0, n })
	sparse.Longest, sparse.Total = n, n
	return kernels.Samples{X: x, Sparse: sparse}, err
}

func (s *Lists) pairsOf(row map[string]any) (pairs []pair, err error) {
	if s.Format == Tokens {
		tokens, ok := row["tokens"].([]int)
		if !ok || len(tokens) > maxLength {
			return nil, fmt.Errorf(`the row needs "tokens", a []int of up to %d`, maxLength)
		}
		for _, token := range tokens {
			pairs = append(pairs, pair{index: token, value: 1})
		}
		return pairs, nil
	}
	for name, value := range row {
		index, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		x, ok := (numberFormat{}).parse(fmt.Append(nil, value))
		if !ok || math.Abs(x) > math.MaxFloat32 {
			return nil, fmt.Errorf("column %q: %.60q is not a finite number", name, fmt.Sprint(value))
		}
		pairs = append(pairs, pair{index: index, value: x})
	}
	return pairs, checkDistinct(pairs)
}
