package data

import (
	"fmt"
	"math"
	"strings"
)

// A RowEncoder turns single rows of a program's own into a network's inputs, before scaling.
// Several goroutines may use it at once.
type RowEncoder struct {
	schema     *Schema
	categories []*lookup
}

// NewRowEncoder returns an encoder for the schema.
func NewRowEncoder(s *Schema) *RowEncoder {
	e := &RowEncoder{schema: s}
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
		if !present {
			return fmt.Errorf("the row lacks the column %q; give nil for a missing value", c.Name)
		}
		x, ok := value.(float64)
		switch {
		case value == nil:
			x, ok = math.NaN(), true
		case c.Categories != nil:
			x, ok = float64(e.categories[i].find(strings.TrimSpace(fmt.Sprint(value)))), true
		case !ok:
			word := strings.TrimSpace(fmt.Sprint(value))
			if x, ok = (numberFormat{}).parse([]byte(word)); isMissing(word, numbers) {
				x, ok = math.NaN(), true
			}
		}
		if !ok || math.Abs(x) > math.MaxFloat32 {
			return fmt.Errorf("column %q: %.60q is not a finite number", c.Name, fmt.Sprint(value))
		}
		dst = c.put(dst, x)
	}
	return nil
}
