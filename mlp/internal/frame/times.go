package frame

import (
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// UnitsOf returns the units of those of a schema's columns that hold times in h.
func (h *Header) UnitsOf(columns []schema.Column) (units map[string]literal.TimeUnit) {
	for _, c := range columns {
		if unit := h.Columns[c.Position].Unit; unit != "" {
			if units == nil {
				units = map[string]literal.TimeUnit{}
			}
			units[c.Name] = unit
		}
	}
	return units
}

// ExpectTimes has a column's text read as times.
func (c *Column) ExpectTimes() {
	c.Kind = literal.Numbers
	c.Unit = literal.Seconds
	c.TriedTimes = true
}

// IsTime reports whether a word is a date or a time.
func IsTime(word string) bool {
	_, ok := literal.ParseTime([]byte(word), "")
	return ok
}
