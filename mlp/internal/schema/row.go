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

// A RowEncoder turns single rows of a program's own into records.
// Several goroutines may use it at once.
type RowEncoder struct {
	schema     *Schema
	categories []*literal.Lookup
	missing    literal.MissingWords
}

// NewRowEncoder returns an encoder for the schema.
func NewRowEncoder(s *Schema) *RowEncoder {
	e := &RowEncoder{schema: s, missing: literal.NewMissingWords(s.Origin.Missing)}
	for _, c := range s.Inputs {
		var categories *literal.Lookup
		if c.Categories != nil {
			categories = literal.NewLookup(c.Categories)
		}
		e.categories = append(e.categories, categories)
	}
	return e
}

// Encode reads each input column from row, as it would read the value's text in a file. A nil value is missing.
func (e *RowEncoder) Encode(dst []float64, row map[string]any) error {
	for i := range e.schema.Inputs {
		c := &e.schema.Inputs[i]
		value, present := row[c.Name]
		switch {
		case present:
		case literal.KindOf(c.Name, literal.NumberFormat{}) != literal.Numbers || !e.schema.Named:
			return fmt.Errorf("the row lacks the column %q; give nil for a missing value", c.Name)
		case !e.schema.Origin.AbsentIsZero:
			return fmt.Errorf("the row lacks the column %q; "+
				"give 0 for an index that a LIBSVM row leaves out, or nil for a missing value", c.Name)
		default:
			value = 0.0
		}
		x := math.NaN()
		var err error
		if value != nil && c.Categories != nil {
			x = float64(e.categories[i].Find(strings.TrimSpace(fmt.Sprint(value))))
		} else if value != nil {
			x, err = e.quantity(value, e.schema.Origin.TimeUnits[c.Name])
		}
		if err != nil {
			return fmt.Errorf("column %q: %.60q %w", c.Name, fmt.Sprint(value), err)
		}
		if slices.Contains(e.missing.Numbers, x) && c.Categories == nil {
			x = math.NaN()
		}
		dst = c.Put(dst, x)
	}
	return nil
}

// quantity reads a value of a column of numbers, or of times in a unit.
func (e *RowEncoder) quantity(value any, unit literal.TimeUnit) (float64, error) {
	x, ok := value.(float64)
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

// EncodeLists returns the samples that are one row of a sparse model: {"fen": text} for chess,
// {"tokens": []int} for tokens, and otherwise values by their indices in a file.
func (e *RowEncoder) EncodeLists(row map[string]any) (kernels.Samples, error) {
	s, x := e.schema.Lists, simd.NewTable(simd.Uint8, 1, PositionBytes)
	if s.Format == Chess {
		fen, _ := row["fen"].(string)
		if err := PositionAt(&x, 0).Parse([]byte(fen)); err != nil {
			return kernels.Samples{}, fmt.Errorf(`"fen" is %.100q: %w`, fen, err)
		}
		s.Kings.Apply(PositionAt(&x, 0))
		return e.schema.PositionSamples(x), nil
	}
	pairs, err := s.pairsOf(row)
	list := &Entries{Values: simd.NewTable(simd.Float64, len(pairs), 1)}
	for k, p := range pairs {
		list.Index = append(list.Index, int32(min(max(p.Index, -1), MaxIndex+1)))
		list.Values.Set(k, 0, p.Value)
	}
	n := s.Encode(list, 0, len(pairs))
	sparse := s.Sparse(list, func(int) (int, int) { return 0, n })
	sparse.Longest, sparse.Total = n, n
	return kernels.Samples{X: x, Sparse: sparse}, err
}

func (s *Lists) pairsOf(row map[string]any) (pairs []Pair, err error) {
	if s.Format == Tokens {
		tokens, ok := row["tokens"].([]int)
		if !ok || len(tokens) > MaxLength {
			return nil, fmt.Errorf(`the row needs "tokens", a []int of up to %d`, MaxLength)
		}
		for _, token := range tokens {
			pairs = append(pairs, Pair{Index: token, Value: 1})
		}
		return pairs, nil
	}
	for name, value := range row {
		index, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		x, ok := (literal.NumberFormat{}).Parse(fmt.Append(nil, value))
		if !ok || math.Abs(x) > math.MaxFloat32 {
			return nil, fmt.Errorf("column %q: %.60q is not a finite number", name, fmt.Sprint(value))
		}
		pairs = append(pairs, Pair{Index: index, Value: x})
	}
	return pairs, CheckDistinct(pairs)
}
