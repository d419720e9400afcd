package onnx

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// ONNX has no type for times, so they come as text, which the graph matches, cuts into fields and adds up.
// It reads those spellings of [literal.ParseTime] that have no name of a month or day.

// The patterns of a time's parts.
const (
	monthPattern    = `(0?[1-9]|1[0-2])`
	dayPattern      = `(0?[1-9]|[12]\d|3[01])`
	yearPattern     = `(\d\d|\d{4})`
	clockPattern    = `\d\d?:[0-5]\d(:[0-6]\d(\.\d+)?)?( [AP]M)?(Z| UTC|[-+]\d\d(:\d\d)?)?`
	durationPattern = `\d+ days?,? ` + clockPattern
)

const startOf1970 = "1970-01-01"

// joinedPattern matches fields that have the same one of some separators between them.
func joinedPattern(separators string, fields ...string) string {
	var all []string
	for _, separator := range separators {
		all = append(all, strings.Join(fields, regexp.QuoteMeta(string(separator))))
	}
	return strings.Join(all, "|")
}

// orderedPatterns are those of dates that may have the day or the month first, by the order of the training file.
var orderedPatterns = map[string]string{
	literal.DayFirst:   joinedPattern("-/", dayPattern, monthPattern, yearPattern),
	literal.MonthFirst: joinedPattern("-/", monthPattern, dayPattern, yearPattern),
}

// timePattern matches all that the graph can read, perhaps after a space.
func timePattern(order string) string {
	dates := []string{
		joinedPattern("-/.", `\d{4}`, monthPattern, dayPattern),
		joinedPattern("-", `\d{4}`, monthPattern),
		joinedPattern(".", dayPattern, monthPattern, yearPattern),
	}
	if ordered, known := orderedPatterns[order]; known {
		dates = append(dates, ordered)
	}
	return fmt.Sprintf(" ?((%s)([ T]%s)?|%[2]s|%s)", strings.Join(dates, "|"), clockPattern, durationPattern)
}

// readTimes declares a column of times, and returns them in a unit, with NaN for a missing one.
func (g *graph) readTimes(name string, unit literal.TimeUnit, origin *schema.Origin) value {
	written := g.input(name, texts)
	missing := g.matches(written, missingPattern(origin.Missing))
	t := g.do("Where", missing, g.words(startOf1970), written)
	isTime := g.matches(t, timePattern(origin.DateOrder))
	zero := g.zeroUnless(isTime, fmt.Sprintf("column %q has a value that is no time such as 2024-01-31 13:05:59", name))
	t = g.do("Where", isTime, t, g.words(startOf1970))
	_, trimmed := g.cut(t, " ")
	t = g.do("Where", g.matches(t, " .*"), trimmed, t)

	seconds := g.do("Add", zero, g.secondsOf(t, origin.DateOrder))
	epoch := unit.FromSeconds(0)
	x := g.do("Mul", seconds, g.numbers(float64s, 1e9/literal.TimeUnits[unit].Nanoseconds))
	x = g.do("Add", x, g.numbers(float64s, epoch))
	return g.do("Where", missing, g.numbers(float64s, math.NaN()), x)
}

func missingPattern(own []string) string {
	var quoted []string
	for _, word := range append(literal.MissingAmongNumbers(), own...) {
		quoted = append(quoted, regexp.QuoteMeta(word))
	}
	return `(?i)\s*(` + strings.Join(quoted, "|") + `)\s*`
}

// zeroUnless returns zeros, or fails if the condition does not hold for some row. ONNX has no assertion,
// but a runtime cannot cast a word to a number, and then reports the node's name.
func (g *graph) zeroUnless(condition value, complaint string) value {
	return g.add(node{
		operator:   "Cast",
		name:       complaint,
		inputs:     []value{g.do("Where", condition, g.words("0"), g.words("wrong"))},
		attributes: []attribute{integer("to", int(float64s))},
	})
}

// secondsOf reads a date, a time of day, both, or a duration.
func (g *graph) secondsOf(t value, order string) value {
	dated := g.do("StringConcat", g.words(startOf1970+" "), t)
	t = g.do("Where", g.matches(t, clockPattern), dated, t)
	isDuration := g.matches(t, durationPattern)
	date, clock := g.cut(t, " ")
	dateBeforeT, clockAfterT := g.cut(t, "T")
	hasT := g.matches(t, `\S*T\d.*`)
	date = g.do("Where", hasT, dateBeforeT, date)
	clock = g.do("Where", hasT, clockAfterT, clock)
	_, afterDays := g.cut(clock, " ")
	clock = g.do("Where", isDuration, afterDays, clock)
	count := g.whole(g.do("Where", isDuration, date, g.words("")))
	date = g.do("Where", isDuration, g.words(startOf1970), date)
	days := g.do("Add", count, g.daysOf(date, order))
	return g.do("Add", g.cast(g.scaled(days, 24*60*60), float64s), g.secondsOfClock(clock))
}

// daysOf returns the days from the start of 1970 to a date.
func (g *graph) daysOf(date value, order string) value {
	first, rest := g.cutAtAny(date, "-", "/", ".")
	second, third := g.cutAtAny(rest, "-", "/", ".")
	isYearFirst := g.matches(first, `\d{4}`)
	year := g.do("Where", isYearFirst, first, third)
	month := second
	day := g.do("Where", isYearFirst, third, first)
	if order == literal.MonthFirst {
		isMonthFirst := g.matches(date, orderedPatterns[order])
		month = g.do("Where", isMonthFirst, first, month)
		day = g.do("Where", isMonthFirst, second, day)
	}
	y := g.whole(year)
	from1969To2068 := g.plus(g.do("Mod", g.plus(y, 31), g.integers(100)), 1969)
	y = g.do("Where", g.matches(year, `\d\d`), from1969To2068, y)

	// Years are counted from March, so that a leap day comes last. Every five months from then have 153 days.
	const daysBefore1970 = 719469
	months := g.plus(g.do("Add", g.scaled(y, 12), g.whole(month)), -3)
	years := g.over(months, 12)
	leapDays := g.do("Sub", g.do("Add", g.over(years, 4), g.over(years, 400)), g.over(years, 100))
	inYear := g.over(g.plus(g.scaled(g.do("Mod", months, g.integers(12)), 153), 2), 5)
	days := g.do("Add", g.do("Add", g.scaled(years, 365), leapDays), inYear)
	return g.plus(g.do("Add", days, g.do("Max", g.whole(day), g.integers(1))), -daysBefore1970)
}

// secondsOfClock returns those from midnight in UTC to a time of day, which may be empty.
func (g *graph) secondsOfClock(written value) value {
	clock, zone := g.cutAtAny(written, "+", "-")
	clock, _ = g.cutAtAny(clock, " ", "Z")
	hour, rest := g.cut(clock, ":")
	minute, second := g.cut(rest, ":")
	hours := g.whole(hour)
	morning := g.do("Mod", hours, g.integers(12))
	hours = g.do("Where", g.matches(written, `.*AM.*`), morning, hours)
	hours = g.do("Where", g.matches(written, `.*PM.*`), g.plus(morning, 12), hours)

	zoneHour, zoneMinute := g.cut(zone, ":")
	offset := g.secondsIn(g.whole(zoneHour), zoneMinute)
	offset = g.do("Where", g.matches(written, `.*-.*`), g.scaled(offset, -1), offset)
	whole := g.do("Sub", g.secondsIn(hours, minute), offset)
	return g.do("Add", g.cast(whole, float64s), g.number(second, float64s))
}

func (g *graph) secondsIn(hours, minute value) value {
	return g.do("Add", g.scaled(hours, 60*60), g.scaled(g.whole(minute), 60))
}

func (g *graph) plus(x value, n int) value   { return g.do("Add", x, g.integers(n)) }
func (g *graph) scaled(x value, n int) value { return g.do("Mul", x, g.integers(n)) }
func (g *graph) over(x value, n int) value   { return g.do("Div", x, g.integers(n)) }

// number reads digits. With none, it is 0.
func (g *graph) number(digits value, e element) value {
	return g.cast(g.do("StringConcat", g.words("0"), digits), e)
}

func (g *graph) whole(digits value) value { return g.number(digits, int64s) }

func (g *graph) matches(t value, pattern string) value {
	return g.with(text("pattern", pattern), "RegexFullMatch", t)
}

// cut is [strings.Cut].
func (g *graph) cut(t value, separator string) (before, after value) {
	pieces := g.add(node{
		operator:   "StringSplit",
		inputs:     []value{t},
		attributes: []attribute{text("delimiter", separator), integer("maxsplit", 1)},
		spare:      1,
	})
	blank := g.do("Expand", g.words(""), g.do("Shape", t))
	padded := g.join(g.do("Flatten", pieces), blank, blank) // there are only as many pieces as some row has
	return g.pick(padded, 0), g.pick(padded, 1)
}

// cutAtAny is cut for text that has just one of some separators, or where only what comes before them matters.
func (g *graph) cutAtAny(t value, separators ...string) (before, after value) {
	before, after = g.cut(t, separators[0])
	for _, separator := range separators[1:] {
		var rest value
		before, rest = g.cut(before, separator)
		after = g.do("StringConcat", after, rest)
	}
	return before, after
}
