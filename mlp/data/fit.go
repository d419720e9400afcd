package data

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// maxCategories is the most inputs that a text column becomes. Its rarer values count as unseen.
const maxCategories = 100

// A fitting works out a schema from a frame's training rows.
type fitting struct {
	*frame
	*survey
	normalize bool
	brightest float64 // the largest input, if the inputs are bytes
	verdicts  []verdict
}

// A verdict is what became of a column.
type verdict struct{ name, kind, detail string }

func (t *fitting) say(j int, kind, format string, args ...any) {
	t.verdicts = append(t.verdicts, verdict{t.columns[j].name, kind, fmt.Sprintf(format, args...)})
}

// fit returns the schema of a reading, and binds its inputs.
func (l *loader) fit(r *reading, s *survey, rows split, o *Options) (_ *Schema, err error) {
	f, targets := r.frame, r.bound.targets
	t := &fitting{frame: f, survey: s, normalize: o.Normalize && o.Path != ""}
	schema := &Schema{Loss: r.loss, Named: f.named, Width: len(f.columns)}
	reserved := make([]bool, len(f.columns))
	for _, j := range slices.Concat(targets, f.targets) {
		reserved[j] = true
	}
	for j := 0; f.tables[0].Element == simd.Uint8 && j < f.tables[0].Columns; j++ {
		if !reserved[j] && f.columns[j].kind == numbers {
			t.brightest = max(t.brightest, s.Columns[j].Highest)
		}
	}
	for j := range f.columns {
		if reserved[j] || f.lists != "" {
			continue
		}
		switch why := t.useless(j); {
		case why != "":
			t.say(j, "ignored", "%s", why)
		case f.columns[j].mixed != nil:
			return nil, f.columns[j].mixed
		case f.columns[j].kind == text:
			schema.Inputs = append(schema.Inputs, t.category(j))
		default:
			schema.Inputs = append(schema.Inputs, t.number(j))
		}
	}
	for _, j := range targets {
		schema.Targets = append(schema.Targets, t.target(j, r.loss))
	}
	schema.Origin.TimeUnits = f.unitsOf(slices.Concat(schema.Inputs, schema.Targets))
	schema.Origin.AbsentIsZero = f.sparse && f.lists == ""
	r.bound = schema.ownBinding()
	schema.Origin.Profiles = profilesOf(f, schema, r.bound, s)
	l.report(t.verdicts)
	if f.lists != "" {
		schema.Lists, err = l.fitLists(f, rows, o)
		return schema, err
	}
	if len(schema.Inputs) == 0 {
		return nil, fmt.Errorf("%s has no usable input beside the target %q; %s", f.source, schema.Targets[0].Name, f.listing())
	}
	if o.VariantBy != "" {
		err = schema.chooseVariants(f, o.VariantBy)
	}
	return schema, err
}

func (s *Schema) chooseVariants(f *frame, name string) error {
	chosen, err := f.choose("--variant-by", []string{name})
	if err != nil {
		return err
	}
	if s.VariantBy = f.columns[chosen[0]].name; s.Variants() < 2 {
		return fmt.Errorf("%s: --variant-by: the column %q is not an input with several categories; if it holds numbers, name it in --categorical", f.source, s.VariantBy)
	}
	return nil
}

var identifierName = regexp.MustCompile(`(?i:^(id|idx|index|no|nr|row|row.?(num|number|names?)|unnamed: 0|__index_level_\d+__|\(column 1\))$|[_ .-]id$)|[a-z]I[dD]$|^rowid$`)

// useless says why a column is not an input, if it is not.
func (t *fitting) useless(j int) string {
	c, s := &t.columns[j], &t.Columns[j]
	used := count(s.Uses, func(uses int) bool { return uses > 0 })
	isIdentifierName := identifierName.MatchString(c.name)
	switch {
	case c.kind == skipped:
		return "as asked"
	case c.index && !c.asked:
		return "it is the index that pandas saved"
	case c.kind == numbers && s.Count > 0 && t.isSavedIndex(j):
		return "it numbers the rows, as the index that pandas saves does"
	case c.tooMany:
		return fmt.Sprintf("it has over %d different values, like an identifier", maxWords)
	case s.Count == 0:
		return "it has no values"
	case c.kind == text && used > fewWords && 2*used > s.Count:
		return fmt.Sprintf("it has %d different values in %d rows, like an identifier", used, s.Count)
	case c.kind == numbers && s.Count > fewWords && c.unit != seconds && isIdentifierName && t.mostlyDistinct(j):
		return "it has the name and the values of an identifier"
	}
	return ""
}

var (
	unnamedFirst = regexp.MustCompile(`^(\(column 1\)|Unnamed: 0(\.\d+)?)$`)
	resetIndex   = regexp.MustCompile(`^(index|level_0)$`)
)

// isSavedIndex reports whether a column is a data frame's row numbers, which start again where frames were joined.
func (t *fitting) isSavedIndex(j int) bool {
	name := t.columns[j].name
	if !unnamedFirst.MatchString(name) && !resetIndex.MatchString(name) {
		return false
	}
	if t.columns[j].unit != "" || t.Columns[j].Lowest < 0 || t.any(j, notWhole) {
		return false
	}
	steps, cell := 0, t.cells(j)
	for row := 1; row < t.rows; row++ {
		if cell(row) == cell(row-1)+1 {
			steps++
		}
	}
	return t.rows > fewWords && (unnamedFirst.MatchString(name) || 2*steps > t.rows)
}

// mostlyDistinct reports whether a column is whole numbers that seldom repeat.
func (t *fitting) mostlyDistinct(j int) bool {
	if t.any(j, notWhole) {
		return false
	}
	seen := map[float64]bool{}
	return t.any(j, func(x float64) bool {
		seen[x] = true
		return len(seen) > min(t.rows/2, maxWords)
	})
}

func (t *fitting) missing(j int, become string) string {
	if n := t.Columns[j].Missing; n > 0 {
		return fmt.Sprintf("; %d missing, taken as %s", n, become)
	}
	return ""
}

func (t *fitting) quantity(j int) string {
	if unit := t.columns[j].unit; unit != "" {
		return "time in " + string(unit)
	}
	return "number"
}

func (t *fitting) number(j int) Column {
	s := &t.Columns[j]
	c, missing := Column{Name: t.columns[j].name, Position: j, Mean: s.Mean, Scale: 1}, t.missing(j, "the mean")
	switch {
	case !t.normalize:
		t.say(j, t.quantity(j)+", unscaled", "from %.4g to %.4g%s", s.Lowest, s.Highest, missing)
	case t.brightest > 0:
		c.Scale = 1 / t.brightest
		t.say(j, fmt.Sprintf("byte, divided by %g", t.brightest), "mean %.4g", s.Mean)
	case s.constant():
		c.Centre, c.Scale = s.Mean, 0
		t.say(j, "constant, so it has no effect", "%.4g%s", s.Mean, missing)
	default:
		c.Centre, c.Scale = s.Mean, 1/s.deviation()
		t.say(j, t.quantity(j)+", standardised", "mean %.4g, deviation %.4g%s", s.Mean, s.deviation(), missing)
	}
	return c
}

func (t *fitting) category(j int) Column {
	uses, words := t.Columns[j].Uses, t.columns[j].words
	var kept []int
	for i := range words {
		if uses[i] > 0 {
			kept = append(kept, i)
		}
	}
	detail := ""
	if len(kept) > maxCategories {
		detail = fmt.Sprintf("the commonest of %d: ", len(kept))
		slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(uses[b], uses[a]) })
		kept = kept[:maxCategories]
	}
	c := Column{Name: t.columns[j].name, Position: j, Scale: 1}
	for _, i := range kept {
		c.Categories = append(c.Categories, words[i])
	}
	t.say(j, "category", "%s%s%s", detail, abridged(c.Categories), t.missing(j, "none of them"))
	return c
}

func (t *fitting) target(j int, loss kernels.Loss) Column {
	s := &t.Columns[j]
	c := Column{Name: t.columns[j].name, Position: j, Categories: t.columns[j].words, Scale: 1}
	switch {
	case c.Categories != nil:
		t.say(j, fmt.Sprintf("target, %d classes", len(c.Categories)), "%s", abridged(c.Categories))
	case !loss.OfNumbers():
		t.say(j, "target, a probability", "mean %.4g", s.Mean)
	case !t.normalize:
		t.say(j, "target, a number, unscaled", "from %.4g to %.4g", s.Lowest, s.Highest)
	default:
		if c.Centre = s.Mean; !s.constant() {
			c.Scale = 1 / s.deviation()
		}
		t.say(j, "target, a "+t.quantity(j)+", standardised", "mean %.4g, deviation %.4g", s.Mean, s.deviation())
	}
	return c
}

// report gives each column a line, except that many of one kind share one.
func (l *loader) report(verdicts []verdict) {
	const mostLines = 40
	names, told := map[string][]string{}, map[string]bool{}
	for _, v := range verdicts {
		names[v.kind] = append(names[v.kind], v.name)
	}
	for _, v := range verdicts {
		if alike := names[v.kind]; len(alike) <= mostLines {
			l.notef("column %q: %s (%s)", v.name, v.kind, strings.TrimSpace(v.detail))
		} else if !told[v.kind] {
			l.notef("%d columns from %q to %q: %s", len(alike), alike[0], alike[len(alike)-1], v.kind)
			told[v.kind] = true
		}
	}
}
