package data

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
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
func (l *loader) settleKinds(f *frame, settled []bool, tallies []chunkTally) (changed bool, err error) {
	all, totals := sumTallies(len(f.columns), tallies)
	for j := range totals {
		// A column on the very edge between two kinds might otherwise change for ever.
		const mostChanges = 4
		c := &f.columns[j]
		if c.kind != skipped && !settled[j] && c.changes < mostChanges && l.settleKind(c, &totals[j], all.Rows) {
			c.changes++
			changed = true
		}
	}
	if changed {
		return true, nil
	}
	for j := range totals {
		c, total := &f.columns[j], &totals[j]
		switch {
		case c.kind == numbers && total.Words > 0:
			return false, strayWord(c, total.First, settled[j])
		case c.kind == text && !settled[j] && areMeasures(total.Sample):
			return false, fmt.Errorf("%s: %.60q is a number with a unit; save the numbers alone, "+
				"or name the column in --categorical or --ignore", total.First.Where, total.First.Word)
		}
	}
	if all.PointInDoubt.Where != "" && !all.PointIsSure {
		return false, markInDoubt(all.PointInDoubt.Where, all.PointInDoubt.Word)
	}
	changed, err = l.settleDateOrder(f, &all)
	if all.EmptyRows > 0 && !changed {
		l.warnf("%s: %s of empty fields, taken as missing values", f.source, plural(all.EmptyRows, "row"))
	}
	return changed, err
}

// settleKind makes a column text if it has at least as many words as numbers, and times if most of those words are.
// It reports whether the column changed.
func (l *loader) settleKind(c *column, total *tally, rows int) bool {
	c.padded = c.padded || total.Padded
	values := rows - total.Missing
	areWords := total.Words > 0 && 2*total.Formatted <= total.Words
	mostlyWords := total.TooMany || 2*total.Words >= values
	want := numbers
	switch {
	case c.mixed != nil:
		want = text
	case !areWords:
	case mostlyWords && !c.triedTimes && !l.LegacyRules && areTimes(total.Sample):
		c.expectTimes()
		c.wide = true
		return true
	case mostlyWords:
		want = text
	case c.unit == "" && !c.fractions && 20*total.Words >= values && areCodes(total.Sample):
		c.mixed = strayWord(c, total.First, false)
		want = text
	}
	if want == c.kind {
		return false
	}
	c.kind = want
	c.unit = ""
	return true
}

// expectTimes has a column's text read as times.
func (c *column) expectTimes() {
	c.kind = numbers
	c.unit = seconds
	c.triedTimes = true
}

func strayWord(c *column, first sighting, settled bool) error {
	what := "a number"
	if c.unit != "" {
		what = "a date or time"
	}
	remedy := "; correct it, or name the column in --categorical or --ignore, or the word in --missing"
	if settled {
		remedy = ""
	}
	return fmt.Errorf("%s: %.60q is not %s%s", first.Where, first.Word, what, remedy)
}

// settleDateOrder takes the order that the user named, or that some date proves, or that the training file had.
func (l *loader) settleDateOrder(f *frame, all *chunkTally) (changed bool, err error) {
	dayFirst, monthFirst := all.DayFirst, all.MonthFirst
	order := l.DateOrder
	switch {
	case dayFirst.Where != "" && monthFirst.Where != "":
		return false, fmt.Errorf("%s: %q has the day first, but %s: %q has the month first",
			dayFirst.Where, dayFirst.Word, monthFirst.Where, monthFirst.Word)
	case dayFirst.Where != "":
		order = DayFirst
	case monthFirst.Where != "":
		order = MonthFirst
	case order == "" && l.schema != nil:
		order = l.schema.Origin.DateOrder
	}
	if proof := cmp.Or(dayFirst, monthFirst); l.DateOrder != "" && l.DateOrder != order {
		return false, fmt.Errorf("%s: %q is not %s, as --dates says", proof.Where, proof.Word, l.DateOrder)
	}
	inDoubt := all.EitherOrder.Where != ""
	if inDoubt && order == "" {
		return false, fmt.Errorf("%s: %q may have the day or the month first, and no other date tells; "+
			"say --dates %s or --dates %s", all.EitherOrder.Where, all.EitherOrder.Word, DayFirst, MonthFirst)
	}
	changed = inDoubt && order != cmp.Or(f.dateOrder, DayFirst)
	f.dateOrder = order
	return changed, nil
}

func isTime(word string) bool {
	_, ok := parseTime([]byte(word), "")
	return ok
}

func areTimes(words []string) bool { return 2*count(words, isTime) > len(words) }

var (
	amount = regexp.MustCompile(
		`^[-+−–(]?(\p{Sc}|USD|EUR|GBP|CHF)? ?[-+−–]?\d[\d,.'\x{a0}\x{202f} ]*(%| ?\p{Sc})?[-)]?$`)
	// dotted matches dates, versions and addresses, whose dots do not group thousands.
	dotted = regexp.MustCompile(`^\d+(\.\d+){3}$|^\d+\.\d{1,2}\.\d+$`)
	// measure matches a number and its unit, which is the submatch.
	measure = regexp.MustCompile(`^[-+−–]?\d[\d.,]*[ \x{a0}\x{202f}]?([\pL°%][\pL°%/²³. ]{0,11}[23]?)$`)
)

// isAmount reports whether a word is a number as a spreadsheet may format it, such as $1,200.
func isAmount(word string) bool {
	return amount.MatchString(word) && !dotted.MatchString(word) && !isTime(word)
}

// fewWords is the most different values that are surely categories.
const fewWords = 10

// areMeasures reports whether words are many numbers with a few units, as 12 kg is.
// A few, as 36 and 60 months, are not.
func areMeasures(words []string) bool {
	const mostUnits = 3
	units := map[string]bool{}
	measures := 0
	for _, word := range words {
		if parts := measure.FindStringSubmatch(word); parts != nil {
			units[strings.TrimSuffix(fold(parts[1]), "s")] = true
			measures++
		}
	}
	return measures > fewWords && 10*measures >= 9*len(words) && len(units) <= mostUnits
}

// areCodes reports whether words are many, and like the parts of identifiers, as PC 17599 is.
func areCodes(words []string) bool {
	isCode := func(word string) bool { return strings.ToUpper(word) != strings.ToLower(word) }
	return count(words, isCode) > fewWords && !areMeasures(words)
}
