package dataset

import (
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// unitsOf returns the units of those of a schema's columns that hold times in h.
func (h *header) unitsOf(columns []schema.Column) (units map[string]literal.TimeUnit) {
	for _, c := range columns {
		if unit := h.columns[c.Position].unit; unit != "" {
			if units == nil {
				units = map[string]literal.TimeUnit{}
			}
			units[c.Name] = unit
		}
	}
	return units
}
