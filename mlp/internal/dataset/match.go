package dataset

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/frame"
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
func (b *binding) plan(s *schema.Schema, withTargets bool) frame.Planner {
	return func(h *frame.Header) (settled []bool, err error) {
		*b, err = matchColumns(s, h, withTargets)
		if err != nil {
			return nil, err
		}
		if !withTargets {
			b.targets = nil
		}
		for j := range h.Columns {
			h.Columns[j].Kind = literal.Skipped
		}
		columns := slices.Concat(s.Inputs, s.Targets)
		for i, j := range slices.Concat(b.inputs, b.targets) {
			if j >= 0 {
				expectColumn(s, h, j, &columns[i], i < len(s.Inputs))
			}
		}
		return slices.Repeat([]bool{true}, len(h.Columns)), nil
	}
}

// matchColumns finds the schema's columns in a header.
func matchColumns(s *schema.Schema, h *frame.Header, withTargets bool) (binding, error) {
	if err := checkFormat(s, h); err != nil {
		return binding{}, err
	}
	if withTargets && h.Sparse && h.Lacks != "" {
		return binding{}, h.LacksTargets()
	}
	if h.Named && (s.Named || h.Sparse) {
		return matchNames(s, h, withTargets)
	}
	return matchPositions(s, h, withTargets)
}

// expectColumn has column j of a header read as one of the schema's was.
func expectColumn(s *schema.Schema, h *frame.Header, j int, stored *schema.Column, isInput bool) {
	c := &h.Columns[j]
	if c.TriedTimes { // text that looks like times is read as times only if the model's was
		c.Unit = ""
	}
	c.Kind = literal.Numbers
	c.Bound = true
	c.Wide = stored.NeedsFloat64()
	c.Unit = cmp.Or(s.Origin.TimeUnits[stored.Name], c.Unit)
	if stored.Categories == nil {
		return
	}
	c.Embeddable = stored.Embedded
	c.Widened = slices.ContainsFunc(stored.Categories, frame.IsWidened)
	h.ExpectText(j)
	if slices.ContainsFunc(stored.Categories, frame.IsLong) {
		h.ExpectSpelling(j)
	}
	if isInput {
		c.Known = literal.NewLookup(stored.Categories)
	}
}

func matchNames(s *schema.Schema, h *frame.Header, withTargets bool) (b binding, err error) {
	find := h.Finder()
	var absent []string
	for _, c := range s.Inputs {
		j := find(c.Name)
		b.inputs = append(b.inputs, j)
		if j < 0 && (!h.Sparse || literal.KindOf(c.Name, literal.NumberFormat{}) != literal.Numbers) {
			absent = append(absent, c.Name)
		}
	}
	for _, c := range s.Targets {
		j := find(c.Name)
		if h.Targets != nil && len(s.Targets) == 1 {
			j = h.Targets[0]
		}
		b.targets = append(b.targets, j)
		if j < 0 && withTargets {
			absent = append(absent, c.Name)
		}
	}
	if absent != nil {
		err = fmt.Errorf("%s lacks the model's %s %s; %s",
			h.Source, frame.Plural(len(absent), "column"), frame.Abridged(absent), h.Listing())
	}
	return b, err
}

// matchPositions takes a file laid out as the training file was, with or without its targets,
// or one of just the inputs and then the targets.
func matchPositions(s *schema.Schema, h *frame.Header, withTargets bool) (binding, error) {
	b, n := ownBinding(s), len(h.Columns)-len(h.Targets)
	open := h.Targets == nil && h.Lacks == "" // the format does not say where the targets are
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
			b.inputs[i] -= frame.Count(b.targets, func(target int) bool { return target < position })
		}
		b.targets = h.Targets
	case n == len(s.Inputs) && (!open || !withTargets):
		b = binding{run(0, n), h.Targets}
	case open && n == len(s.Inputs)+len(s.Targets):
		b = binding{run(0, len(s.Inputs)), run(len(s.Inputs), len(s.Targets))}
	default:
		return b, fmt.Errorf("%s has %s, but the model has %s and %s", h.Source, frame.Plural(len(h.Columns), "column"),
			frame.Plural(len(s.Inputs), "input"), frame.Plural(len(s.Targets), "target"))
	}
	if withTargets && len(b.targets) != len(s.Targets) {
		return b, fmt.Errorf("%s has %s, but the model has %d",
			h.Source, frame.Plural(len(b.targets), "target"), len(s.Targets))
	}
	return b, nil
}
