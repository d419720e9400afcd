package dataset

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// maxCategories is the most dense inputs that a text column becomes.
// Without an embedding, its rarer values count as unseen.
const maxCategories = 100

// A fitting works out a schema from a frame's training rows.
type fitting struct {
	*frame.Frame
	*survey
	normalize bool
	brightest float64 // the largest input, if the inputs are bytes
	encoding  *Encoding
	spreads   map[int]spread // by column, with an encoding
	variantBy []int          // the column that chooses a variant, if one does
	verdicts  []verdict
}

// A verdict is what became of a column.
type verdict struct{ name, kind, detail string }

func (t *fitting) say(j int, kind, format string, args ...any) {
	t.verdicts = append(t.verdicts, verdict{t.Columns[j].Name, kind, fmt.Sprintf(format, args...)})
}

// fit returns the schema of a reading, and binds its inputs.
func (l *loader) fit(r *reading, s *survey, rows sampler.Split, o *Options) (_ *schema.Schema, err error) {
	f, targets := r.Frame, r.bound.targets
	t := &fitting{Frame: f, survey: s, normalize: o.Normalize && o.Path != ""}
	schema := &schema.Schema{Loss: r.loss, Named: f.Named, Width: len(f.Columns)}
	reserved := make([]bool, len(f.Columns))
	for _, j := range slices.Concat(targets, f.Targets) {
		reserved[j] = true
	}
	if j := weightColumn(f); j >= 0 {
		reserved[j] = true
	}
	for j := 0; f.Tables[0].Element == simd.Uint8 && j < f.Tables[0].Columns; j++ {
		if !reserved[j] && f.Columns[j].Kind == literal.Numbers {
			t.brightest = max(t.brightest, s.Summaries[j].Highest)
		}
	}
	if t.normalize && isTable(f) {
		t.encoding = o.Encoding
	} else if o.Encoding != nil && o.Encoding.Bins > 0 {
		return nil, fmt.Errorf("--bins is for a table's columns, and not for those of %s",
			cmp.Or(f.Source, "the sine set"))
	}
	if o.VariantBy != "" {
		t.variantBy, err = f.Choose("--variant-by", []string{o.VariantBy})
		if err != nil {
			return nil, err
		}
	}
	schema.Inputs, err = t.inputs(l, reserved, rows, o.Seed)
	if err != nil {
		return nil, err
	}
	if t.encoding != nil && len(targets) == 1 {
		if err := t.weighByRelevance(l, schema.Inputs, targets[0], sampleRows(f, rows, o.Seed)); err != nil {
			return nil, err
		}
	}
	for _, j := range targets {
		schema.Targets = append(schema.Targets, t.target(j, r.loss))
	}
	schema.Origin.TimeUnits = f.UnitsOf(slices.Concat(schema.Inputs, schema.Targets))
	schema.Origin.AbsentIsZero = f.Sparse && f.Lists == ""
	r.bound = ownBinding(schema)
	schema.Origin.Profiles = profilesOf(f, schema, r.bound, s)
	l.report(t.verdicts)
	if f.Lists != "" {
		schema.Lists, err = l.fitLists(f, rows, o)
		return schema, err
	}
	if len(schema.Inputs) == 0 {
		return nil, fmt.Errorf("%s has no usable input beside the target %q; %s",
			f.Source, schema.Targets[0].Name, f.Listing())
	}
	if o.VariantBy != "" {
		err = chooseVariants(schema, f, t.variantBy[0])
	}
	return schema, err
}

// inputs fits the columns that are not reserved. It is collective.
func (t *fitting) inputs(g Group, reserved []bool, rows sampler.Split, seed uint64) (all []schema.Column, _ error) {
	var used []int
	whyNot := make([]string, len(t.Columns))
	for j := range t.Columns {
		if reserved[j] || t.Lists != "" {
			continue
		}
		whyNot[j] = t.useless(j)
		if whyNot[j] == "" {
			used = append(used, j)
		}
	}
	if t.encoding != nil {
		if err := t.measureSpreads(g, used, rows, seed); err != nil {
			return nil, err
		}
	}
	for j := range t.Columns {
		s, hasSpread := t.spreads[j]
		switch {
		case reserved[j] || t.Lists != "":
		case whyNot[j] != "":
			t.say(j, "ignored", "%s", whyNot[j])
		case t.Columns[j].Mixed != nil:
			return nil, t.Columns[j].Mixed
		case t.Columns[j].Kind == literal.Text:
			all = append(all, t.category(j))
		case hasSpread:
			all = append(all, t.encodedNumber(j, s))
		default:
			all = append(all, t.number(j))
		}
	}
	if t.encoding != nil {
		encodeCategories(all)
	}
	return all, nil
}

func chooseVariants(s *schema.Schema, f *frame.Frame, column int) error {
	s.VariantBy = f.Columns[column].Name
	if s.Variants() < 2 {
		return fmt.Errorf("%s: --variant-by: the column %q is not an input with several categories; "+
			"if it holds numbers, name it in --categorical", f.Source, s.VariantBy)
	}
	return nil
}

var identifierName = regexp.MustCompile(
	`(?i:^(id|idx|index|no|nr|row|row.?(num|number|names?)|unnamed: 0|__index_level_\d+__|\(column 1\))$` +
		`|[_ .-]id$)|[a-z]I[dD]$|^rowid$`)

// useless says why a column is not an input, if it is not.
func (t *fitting) useless(j int) string {
	c, s := &t.Columns[j], &t.Summaries[j]
	used := frame.Count(s.Uses, func(uses int) bool { return uses > 0 })
	isIdentifierName := identifierName.MatchString(c.Name)
	switch {
	case c.Kind == literal.Skipped:
		return "as asked"
	case c.Index && !c.Asked:
		return "it is the index that pandas saved"
	case c.Kind == literal.Numbers && s.Count > 0 && t.isSavedIndex(j):
		return "it numbers the rows, as the index that pandas saves does"
	case c.TooMany:
		return fmt.Sprintf("it has over %d different values, like an identifier", c.MostWords())
	case s.Count == 0:
		return "it has no values"
	case c.Kind == literal.Text && used > frame.FewWords && 2*used > s.Count:
		return fmt.Sprintf("it has %d different values in %d rows, like an identifier", used, s.Count)
	case c.Kind == literal.Numbers && s.Count > frame.FewWords && c.Unit != literal.Seconds &&
		isIdentifierName && t.mostlyDistinct(j):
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
	name := t.Columns[j].Name
	if !unnamedFirst.MatchString(name) && !resetIndex.MatchString(name) {
		return false
	}
	if t.Columns[j].Unit != "" || t.Summaries[j].Lowest < 0 || t.Any(j, literal.NotWhole) {
		return false
	}
	steps, cell := 0, t.Cells(j)
	for row := 1; row < t.Rows; row++ {
		if cell(row) == cell(row-1)+1 {
			steps++
		}
	}
	return t.Rows > frame.FewWords && (unnamedFirst.MatchString(name) || 2*steps > t.Rows)
}

// mostlyDistinct reports whether a column is whole numbers that seldom repeat.
func (t *fitting) mostlyDistinct(j int) bool {
	if t.Any(j, literal.NotWhole) {
		return false
	}
	seen := map[float64]bool{}
	return t.Any(j, func(x float64) bool {
		seen[x] = true
		return len(seen) > min(t.Rows/2, frame.MaxWords)
	})
}

func (t *fitting) missing(j int, become string) string {
	if n := t.Summaries[j].Missing; n > 0 {
		return fmt.Sprintf("; %d missing, taken as %s", n, become)
	}
	return ""
}

func (t *fitting) quantity(j int) string {
	if unit := t.Columns[j].Unit; unit != "" {
		return "time in " + string(unit)
	}
	return "number"
}

func (t *fitting) number(j int) schema.Column {
	s := &t.Summaries[j]
	c, missing := schema.Column{Name: t.Columns[j].Name, Position: j, Mean: s.Mean, Scale: 1}, t.missing(j, "the mean")
	switch {
	case !t.normalize:
		t.say(j, t.quantity(j)+", unscaled", "from %.4g to %.4g%s", s.Lowest, s.Highest, missing)
	case t.brightest > 0:
		c.Scale = 1 / t.brightest
		t.say(j, fmt.Sprintf("byte, divided by %g", t.brightest), "mean %.4g", s.Mean)
	case s.constant() && t.encoding != nil && s.Missing > 0:
		c.Centre, c.Scale = s.Mean, 0
		c.Indicator = true
		t.say(j, "constant, so only its absence counts", "%.4g; %d missing", s.Mean, s.Missing)
	case s.constant():
		c.Centre, c.Scale = s.Mean, 0
		t.say(j, "constant, so it has no effect", "%.4g%s", s.Mean, missing)
	default:
		c.Centre, c.Scale = s.Mean, 1/s.deviation()
		t.say(j, t.quantity(j)+", standardised", "mean %.4g, deviation %.4g%s", s.Mean, s.deviation(), missing)
	}
	return c
}

func (t *fitting) category(j int) schema.Column {
	uses, words := t.Summaries[j].Uses, t.Columns[j].Words
	var kept []int
	for i := range words {
		if uses[i] > 0 {
			kept = append(kept, i)
		}
	}
	kind, detail := "category", ""
	if len(kept) > maxCategories && t.encoding != nil && !slices.Contains(t.variantBy, j) {
		kind = "category, embedded"
	} else if len(kept) > maxCategories {
		detail = fmt.Sprintf("the commonest of %d: ", len(kept))
		slices.SortStableFunc(kept, func(a, b int) int { return cmp.Compare(uses[b], uses[a]) })
		kept = kept[:maxCategories]
	}
	c := schema.Column{Name: t.Columns[j].Name, Position: j, Scale: 1}
	for _, i := range kept {
		c.Categories = append(c.Categories, words[i])
	}
	t.say(j, kind, "%s%s%s", detail, frame.Abridged(c.Categories), t.missing(j, "none of them"))
	return c
}

func (t *fitting) target(j int, loss kernels.Loss) schema.Column {
	s := &t.Summaries[j]
	c := schema.Column{Name: t.Columns[j].Name, Position: j, Categories: t.Columns[j].Words, Scale: 1}
	switch {
	case c.Categories != nil:
		t.say(j, fmt.Sprintf("target, %d classes", len(c.Categories)), "%s", frame.Abridged(c.Categories))
	case !loss.OfNumbers():
		t.say(j, "target, a probability", "mean %.4g", s.Mean)
	case !t.normalize:
		t.say(j, "target, a number, unscaled", "from %.4g to %.4g", s.Lowest, s.Highest)
	default:
		c.Centre = s.Mean
		if !s.constant() {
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
			l.Notef("column %q: %s (%s)", v.name, v.kind, strings.TrimSpace(v.detail))
		} else if !told[v.kind] {
			l.Notef("%d columns from %q to %q: %s", len(alike), alike[0], alike[len(alike)-1], v.kind)
			told[v.kind] = true
		}
	}
}
