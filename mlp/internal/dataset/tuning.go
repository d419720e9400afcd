package dataset

import (
	"fmt"
	"maps"
	"slices"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Training that starts from a model keeps the model's inputs, and finds them in the new data by name.

// readForTuning reads a frame with a model's inputs and targets.
func (l *loader) readForTuning(o *Options) (*reading, error) {
	r := &reading{}
	bind := r.bound.plan(o.Schema, true)
	plan := func(h *frame.Header) ([]bool, error) {
		settled, err := bind(h)
		if err != nil {
			return nil, err
		}
		named, err := h.Choose("--target", o.Targets)
		if err != nil {
			return nil, err
		}
		if named != nil && !slices.Equal(named, r.bound.targets) {
			return nil, fmt.Errorf("--target is %s, but the model of --init predicts %q; "+
				"for another target, name the last layer in --reinit",
				frame.Abridged(o.Targets), o.Schema.Targets[0].Name)
		}
		columns := slices.Concat(o.Schema.Inputs, o.Schema.Targets)
		return settled, o.checkKept(h, columns, slices.Concat(r.bound.inputs, r.bound.targets))
	}
	var err error
	r.Frame, err = l.readAs(o.Schema, &r.bound, &input.Request{Path: o.Path, Plan: o.withWeightColumn(plan)})
	return r, err
}

// checkKept refuses the flags that would change columns which a model has fixed.
// Sources has where the header has those.
func (o *Options) checkKept(h *frame.Header, columns []schema.Column, sources []int) error {
	if err := o.checkFlags(h); err != nil {
		return err
	}
	ignored, err := h.Choose("--ignore", o.Ignore)
	if err != nil {
		return err
	}
	categorical, err := h.Choose("--categorical", o.Categorical)
	if err != nil {
		return err
	}
	for i, j := range sources {
		switch c := &columns[i]; {
		case slices.Contains(ignored, j):
			return fmt.Errorf("--ignore names %q, but the model of --init uses that column", c.Name)
		case slices.Contains(categorical, j) && c.Categories == nil:
			return fmt.Errorf("--categorical names %q, but the model of --init takes that column as numbers", c.Name)
		case !o.Normalize && (c.Centre != 0 || c.Scale != 1):
			return fmt.Errorf("--normalize is false, but the model of --init scales the column %q", c.Name)
		}
	}
	if lists := o.Schema.Lists; !o.Normalize && lists != nil && lists.Exponents != nil {
		return fmt.Errorf("--normalize is false, but the model of --init scales the inputs of %s", h.Source)
	}
	return nil
}

// bindInputs is the part of a plan that keeps a model's inputs beside new targets.
func (c *choice) bindInputs(h *frame.Header, o *Options, settled []bool) error {
	s := o.Schema
	b, err := matchColumns(s, h, false)
	if err != nil {
		return err
	}
	if c.targets == nil && !slices.Contains(b.targets, -1) {
		c.targets = b.targets
	}
	c.inputs = b.inputs
	c.categorical = slices.DeleteFunc(c.categorical, func(j int) bool { return slices.Contains(b.inputs, j) })
	for i, j := range b.inputs {
		if j < 0 {
			continue
		}
		expectColumn(s, h, j, &s.Inputs[i], true)
		settled[j] = true
		if s.Inputs[i].Categories != nil {
			c.categorical = append(c.categorical, j)
		}
	}
	return o.checkKept(h, s.Inputs, b.inputs)
}

// adapt gives the data set the schema of the model that training starts from, as far as the new data changes it.
func (l *loader) adapt(d *Dataset, r *reading, found *survey, o *Options) error {
	s := new(*o.Schema)
	s.Inputs = slices.Clone(s.Inputs)
	d.Schema = s
	t := &fitting{Frame: r.Frame, survey: found, normalize: o.Normalize}
	if o.NewTargets {
		if err := t.replaceTargets(s, r); err != nil {
			return err
		}
	}
	s.Origin.Profiles = slices.Clone(s.Origin.Profiles)
	profiles := profilesOf(r.Frame, s, r.bound, found)
	first := 0
	for i, j := range r.bound.inputs {
		c := &s.Inputs[i]
		if c.Scale == 0 && j >= 0 && !found.Summaries[j].constant() && !o.FixedInputs && !l.LegacyRules {
			fitted := t.number(j)
			c.Mean = fitted.Mean
			c.Centre = fitted.Centre
			c.Scale = fitted.Scale
			d.Revived = append(d.Revived, first)
			if i < len(s.Origin.Profiles) {
				s.Origin.Profiles[i] = profiles[i]
			}
		}
		first += c.Width()
	}
	l.report(t.verdicts)
	l.noteUnused(r, o)
	if err := l.warnOfDrift(r.Frame, s, r.bound, found); err != nil {
		return err
	}
	// The model will have seen both sets.
	for i, old := range s.Origin.Profiles {
		p := &profiles[i]
		p.Lowest = min(p.Lowest, old.Lowest)
		p.Highest = max(p.Highest, old.Highest)
	}
	s.Origin.Profiles = profiles
	return nil
}

// replaceTargets fits the reading's targets, and lays the schema's columns out as the reading has them.
func (t *fitting) replaceTargets(s *schema.Schema, r *reading) error {
	s.Loss = r.loss
	s.Named = s.Named && r.Named
	s.Width = len(r.Columns)
	for i, j := range r.bound.inputs {
		if slices.Contains(r.bound.targets, j) {
			return fmt.Errorf("%s: the column %q cannot be the target, as it is an input of the model of --init",
				r.Source, r.Columns[j].Name)
		}
		s.Inputs[i].Position = max(j, 0)
	}
	s.Targets = nil
	for _, j := range r.bound.targets {
		s.Targets = append(s.Targets, t.target(j, r.loss))
	}
	units := map[string]literal.TimeUnit{}
	maps.Copy(units, s.Origin.TimeUnits)
	maps.Copy(units, r.UnitsOf(s.Targets))
	s.Origin.TimeUnits = units
	return nil
}

// noteUnused lists the columns that the model has no input for.
func (l *loader) noteUnused(r *reading, o *Options) {
	used := make([]bool, len(r.Columns))
	for _, j := range slices.Concat(r.bound.inputs, r.bound.targets) {
		if j >= 0 {
			used[j] = true
		}
	}
	var names []string
	for j, c := range r.Columns {
		if !used[j] && !c.Weights {
			names = append(names, c.Name)
		}
	}
	if names != nil && o.Schema.Lists == nil {
		l.Notef("%s: the model of --init has no input for %s", r.Source, frame.Abridged(names))
	}
}
