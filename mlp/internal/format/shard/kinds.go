package shard

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// A column's kind is guessed from a file's first rows. The code here checks the guesses against all the rows.

// sumTallies adds up the chunks' tallies, without their dictionaries.
func sumTallies(columns int, tallies []chunkTally) (all chunkTally, totals []tally) {
	totals = make([]tally, columns)
	for _, t := range tallies {
		all.Rows += t.Rows
		all.EmptyRows += t.EmptyRows
		all.DayFirst = cmp.Or(all.DayFirst, t.DayFirst)
		all.MonthFirst = cmp.Or(all.MonthFirst, t.MonthFirst)
		all.EitherOrder = cmp.Or(all.EitherOrder, t.EitherOrder)
		all.PointInDoubt = cmp.Or(all.PointInDoubt, t.PointInDoubt)
		all.PointIsSure = all.PointIsSure || t.PointIsSure
		for j, c := range t.Columns {
			totals[j].add(c)
		}
	}
	return all, totals
}

func (t *tally) add(other *tally) {
	t.Words += other.Words
	t.Missing += other.Missing
	t.Formatted += other.Formatted
	t.TooMany = t.TooMany || other.TooMany
	t.Padded = t.Padded || other.Padded
	t.First = cmp.Or(t.First, other.First)
	for _, word := range other.Sample {
		if len(t.Sample) < sampleWords && !slices.Contains(t.Sample, word) {
			t.Sample = append(t.Sample, word)
		}
	}
}

// settleKinds corrects the columns' kinds and the order of dates, and reports whether the rows must be read again.
// It counts in changes how often each column has changed.
func settleKinds(env *input.Env, f *frame.Frame, settled []bool, changes []int, tallies []chunkTally) (bool, error) {
	changed := false
	all, totals := sumTallies(len(f.Columns), tallies)
	for j := range totals {
		// A column on the very edge between two kinds might otherwise change for ever.
		const mostChanges = 4
		c := &f.Columns[j]
		mayChange := c.Kind != literal.Skipped && !settled[j] && changes[j] < mostChanges
		if mayChange && settleKind(env, c, &totals[j], all.Rows) {
			changes[j]++
			changed = true
		}
	}
	if changed {
		return true, nil
	}
	for j := range totals {
		c, total := &f.Columns[j], &totals[j]
		switch {
		case c.Kind == literal.Numbers && total.Words > 0:
			return false, strayWord(c, total.First, settled[j])
		case c.Kind == literal.Text && !settled[j] && areMeasures(total.Sample):
			return false, fmt.Errorf("%s: %.60q is a number with a unit; save the numbers alone, "+
				"or name the column in --categorical or --ignore", total.First.Where, total.First.Word)
		}
	}
	if all.PointInDoubt.Where != "" && !all.PointIsSure {
		return false, MarkInDoubt(all.PointInDoubt.Where, all.PointInDoubt.Word)
	}
	changed, err := settleDateOrder(env, f, &all)
	if all.EmptyRows > 0 && !changed {
		env.Warnf("%s: %s of empty fields, taken as missing values", f.Source, frame.Plural(all.EmptyRows, "row"))
	}
	return changed, err
}

// settleKind makes a column text if it has at least as many words as numbers, and times if most of those words are.
// It reports whether the column changed.
func settleKind(env *input.Env, c *frame.Column, total *tally, rows int) bool {
	c.Padded = c.Padded || total.Padded
	values := rows - total.Missing
	areWords := total.Words > 0 && (2*total.Formatted <= total.Words || areBands(total.Sample))
	mostlyWords := total.TooMany || 2*total.Words >= values
	want := literal.Numbers
	switch {
	case c.Mixed != nil:
		want = literal.Text
	case !areWords:
	case mostlyWords && !c.TriedTimes && !env.LegacyRules && areTimes(total.Sample):
		c.ExpectTimes()
		c.Wide = true
		return true
	case mostlyWords:
		want = literal.Text
	case c.Unit == "" && !c.Fractions && 20*total.Words >= values && areCodes(total.Sample):
		c.Mixed = strayWord(c, total.First, false)
		want = literal.Text
	}
	if want == c.Kind {
		return false
	}
	c.Kind = want
	c.Unit = ""
	return true
}

func strayWord(c *frame.Column, first sighting, settled bool) error {
	what := "a number"
	if c.Unit != "" {
		what = "a date or time"
	}
	remedy := "; correct it, or name the column in --categorical or --ignore, or the word in --missing"
	if settled {
		remedy = ""
	}
	return fmt.Errorf("%s: %.60q is not %s%s", first.Where, first.Word, what, remedy)
}

// settleDateOrder takes the order that the user named, or that some date proves, or that the training file had.
func settleDateOrder(env *input.Env, f *frame.Frame, all *chunkTally) (changed bool, err error) {
	dayFirst, monthFirst := all.DayFirst, all.MonthFirst
	order := env.DateOrder
	switch {
	case dayFirst.Where != "" && monthFirst.Where != "":
		return false, fmt.Errorf("%s: %q has the day first, but %s: %q has the month first",
			dayFirst.Where, dayFirst.Word, monthFirst.Where, monthFirst.Word)
	case dayFirst.Where != "":
		order = literal.DayFirst
	case monthFirst.Where != "":
		order = literal.MonthFirst
	case order == "" && env.Schema != nil:
		order = env.Schema.Origin.DateOrder
	}
	proof := cmp.Or(dayFirst, monthFirst)
	if env.DateOrder != "" && env.DateOrder != order {
		return false, fmt.Errorf("%s: %q is not %s, as --dates says", proof.Where, proof.Word, env.DateOrder)
	}
	inDoubt := all.EitherOrder.Where != ""
	if inDoubt && order == "" {
		return false, fmt.Errorf("%s: %q may have the day or the month first, and no other date tells; "+
			"say --dates %s or --dates %s",
			all.EitherOrder.Where, all.EitherOrder.Word, literal.DayFirst, literal.MonthFirst)
	}
	changed = inDoubt && order != cmp.Or(f.DateOrder, literal.DayFirst)
	f.DateOrder = order
	return changed, nil
}

func areTimes(words []string) bool { return 2*frame.Count(words, frame.IsTime) > len(words) }

var (
	amount = regexp.MustCompile(
		`^[-+−–(]?(\p{Sc}|USD|EUR|GBP|CHF)? ?[-+−–]?\d[\d,.'\x{a0}\x{202f} ]*(%| ?\p{Sc})?[-)]?$`)
	// dotted matches dates, versions and addresses, whose dots do not group thousands.
	dotted = regexp.MustCompile(`^\d+(\.\d+){3}$|^\d+\.\d{1,2}\.\d+$`)
	// measure matches a number and its unit, which is the submatch.
	measure = regexp.MustCompile(`^[-+−–]?\d[\d.,]*[ \x{a0}\x{202f}]?([\pL°%][\pL°%/²³. ]{0,11}[23]?)$`)
)

// areBands reports whether most of a column's different words are not amounts, as with 0%, 1-10% and 11-20%.
func areBands(words []string) bool { return 2*frame.Count(words, isAmount) < len(words) }

// isAmount reports whether a word is a number as a spreadsheet may format it, such as $1,200.
func isAmount(word string) bool {
	return amount.MatchString(word) && !dotted.MatchString(word) && !frame.IsTime(word)
}

// areMeasures reports whether words are many numbers with a few units, as 12 kg is.
// A few, as 36 and 60 months, are not.
func areMeasures(words []string) bool {
	const mostUnits = 3
	units := map[string]bool{}
	measures := 0
	for _, word := range words {
		if parts := measure.FindStringSubmatch(word); parts != nil {
			units[strings.TrimSuffix(literal.Fold(parts[1]), "s")] = true
			measures++
		}
	}
	return measures > frame.FewWords && 10*measures >= 9*len(words) && len(units) <= mostUnits
}

// areCodes reports whether words are many, and like the parts of identifiers, as PC 17599 is.
func areCodes(words []string) bool {
	isCode := func(word string) bool { return strings.ToUpper(word) != strings.ToLower(word) }
	return frame.Count(words, isCode) > frame.FewWords && !areMeasures(words)
}

// MarkInDoubt is the error for a number whose point or comma may mark decimals or thousands.
func MarkInDoubt(where, number string) error {
	mark := "point"
	if strings.Contains(number, ",") {
		mark = "comma"
	}
	return fmt.Errorf("%s: the %s in %q may mark decimals or thousands; say --decimal point or --decimal comma",
		where, mark, number)
}

// PointThousands matches a number whose point may mark decimals or thousands.
var PointThousands = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2}\.\d{3}$`)
