package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A binding is the column of a frame for each input and target of a schema. An input at -1 is zero.
type binding struct{ inputs, targets []int }

func ownBinding(s *schema.Schema) binding {
	positions := func(columns []schema.Column) (all []int) {
		for _, c := range columns {
			all = append(all, c.Position)
		}
		return all
	}
	return binding{positions(s.Inputs), positions(s.Targets)}
}

// plan returns the planner that reads a file as the schema's was read, and fills in b.
func (b *binding) plan(s *schema.Schema, withTargets bool) planner {
	return func(h *header) (settled []bool, err error) {
		*b, err = matchColumns(s, h, withTargets)
		if err != nil {
			return nil, err
		}
		if !withTargets {
			b.targets = nil
		}
		for j := range h.columns {
			h.columns[j].kind = literal.Skipped
		}
		columns := slices.Concat(s.Inputs, s.Targets)
		for i, j := range slices.Concat(b.inputs, b.targets) {
			if j >= 0 {
				expectColumn(s, h, j, &columns[i], i < len(s.Inputs))
			}
		}
		return slices.Repeat([]bool{true}, len(h.columns)), nil
	}
}

// matchColumns finds the schema's columns in a header.
func matchColumns(s *schema.Schema, h *header, withTargets bool) (binding, error) {
	if err := checkFormat(s, h); err != nil {
		return binding{}, err
	}
	if withTargets && h.sparse && h.lacks != "" {
		return binding{}, h.lacksTargets()
	}
	if h.named && (s.Named || h.sparse) {
		return matchNames(s, h, withTargets)
	}
	return matchPositions(s, h, withTargets)
}

// expectColumn has column j of a header read as one of the schema's was.
func expectColumn(s *schema.Schema, h *header, j int, stored *schema.Column, isInput bool) {
	c := &h.columns[j]
	if c.triedTimes { // text that looks like times is read as times only if the model's was
		c.unit = ""
	}
	c.kind = literal.Numbers
	c.bound = true
	c.wide = stored.NeedsFloat64()
	c.unit = cmp.Or(s.Origin.TimeUnits[stored.Name], c.unit)
	if stored.Categories == nil {
		return
	}
	c.widened = slices.ContainsFunc(stored.Categories, isWidened)
	h.expectText(j)
	if slices.ContainsFunc(stored.Categories, isLong) {
		h.expectSpelling(j)
	}
	if isInput {
		c.known = literal.NewLookup(stored.Categories)
	}
}

func matchNames(s *schema.Schema, h *header, withTargets bool) (b binding, err error) {
	find := h.finder()
	var absent []string
	for _, c := range s.Inputs {
		j := find(c.Name)
		b.inputs = append(b.inputs, j)
		if j < 0 && (!h.sparse || literal.KindOf(c.Name, literal.NumberFormat{}) != literal.Numbers) {
			absent = append(absent, c.Name)
		}
	}
	for _, c := range s.Targets {
		j := find(c.Name)
		if h.targets != nil && len(s.Targets) == 1 {
			j = h.targets[0]
		}
		b.targets = append(b.targets, j)
		if j < 0 && withTargets {
			absent = append(absent, c.Name)
		}
	}
	if absent != nil {
		err = fmt.Errorf("%s lacks the model's %s %s; %s",
			h.source, plural(len(absent), "column"), abridged(absent), h.listing())
	}
	return b, err
}

// matchPositions takes a file laid out as the training file was, with or without its targets,
// or one of just the inputs and then the targets.
func matchPositions(s *schema.Schema, h *header, withTargets bool) (binding, error) {
	b, n := ownBinding(s), len(h.columns)-len(h.targets)
	open := h.targets == nil && h.lacks == "" // the format does not say where the targets are
	run := func(first, n int) (all []int) {
		for j := range n {
			all = append(all, first+j)
		}
		return all
	}
	switch {
	case open && n == s.Width:
	case n == s.Width-len(s.Targets) && (!open || !withTargets):
		for i, position := range b.inputs {
			b.inputs[i] -= count(b.targets, func(target int) bool { return target < position })
		}
		b.targets = h.targets
	case n == len(s.Inputs) && (!open || !withTargets):
		b = binding{run(0, n), h.targets}
	case open && n == len(s.Inputs)+len(s.Targets):
		b = binding{run(0, len(s.Inputs)), run(len(s.Inputs), len(s.Targets))}
	default:
		return b, fmt.Errorf("%s has %s, but the model has %s and %s", h.source, plural(len(h.columns), "column"),
			plural(len(s.Inputs), "input"), plural(len(s.Targets), "target"))
	}
	if withTargets && len(b.targets) != len(s.Targets) {
		return b, fmt.Errorf("%s has %s, but the model has %d",
			h.source, plural(len(b.targets), "target"), len(s.Targets))
	}
	return b, nil
}
