package dataset

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A choice is the columns that the user named.
type choice struct {
	targets, categorical []int
	spelled              []int // the columns whose labels must be read with all their digits
	inputs               []int // those of a model, if its inputs are kept
}

// plan returns the planner that applies the user's flags, and fills in c.
func (c *choice) plan(o *Options) frame.Planner {
	return func(h *frame.Header) (settled []bool, err error) {
		if err := o.checkFlags(h); err != nil {
			return nil, err
		}
		ignored, err := h.Choose("--ignore", o.Ignore)
		if err == nil {
			c.targets, err = h.Choose("--target", o.Targets)
		}
		if err == nil {
			c.categorical, err = h.Choose("--categorical", o.Categorical)
		}
		if err != nil {
			return nil, err
		}
		settled = slices.Repeat([]bool{h.Numeric}, len(h.Columns))
		for j := range h.Columns {
			h.Columns[j].Embeddable = o.Encoding != nil || o.OnTable != nil
		}
		for _, j := range c.categorical {
			h.ExpectText(j)
			h.Columns[j].Asked, settled[j] = true, true
		}
		for _, j := range c.spelled {
			h.ExpectSpelling(j)
			settled[j] = true
		}
		for _, j := range c.targets {
			if len(c.targets) > 1 && h.Columns[j].Boolean {
				h.Columns[j].Kind, settled[j] = literal.Numbers, true
			}
		}
		for _, j := range ignored {
			if slices.Contains(c.targets, j) || (c.targets == nil && slices.Contains(h.Targets, j)) {
				return nil, fmt.Errorf("%s: the column %q is the target, so it cannot be ignored",
					h.Source, h.Columns[j].Name)
			}
			h.Columns[j].Kind = literal.Skipped
		}
		if o.Schema != nil {
			return settled, c.bindInputs(h, o, settled)
		}
		return settled, nil
	}
}

// checkFlags refuses those that the format has no use for.
func (o *Options) checkFlags(h *frame.Header) error {
	switch lists := h.Lists != ""; {
	case lists && (o.namesColumns() || (o.Sparse != nil && !*o.Sparse)):
		return fmt.Errorf("%s is read as sparse rows, which have no columns for "+
			"--target, --ignore, --categorical, --variant-by, --weight or --sparse=false", h.Source)
	case !lists && (o.Pool != "" || (o.Sparse != nil && *o.Sparse)):
		return fmt.Errorf("%s is read as columns, and --sparse and --pool are for LIBSVM and token files", h.Source)
	}
	return nil
}

func (o *Options) namesColumns() bool {
	namesOther := slices.ContainsFunc(o.Targets, func(name string) bool { return literal.Fold(name) != "label" })
	return o.Ignore != nil || o.Categorical != nil || o.VariantBy != "" || o.Weights.Column != "" || namesOther
}
