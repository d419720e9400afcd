package csv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// findTable drops the records above the table, and reports whether the first that is left is a header.
func findTable(env *input.Env, records []Record, width int, format literal.NumberFormat) (table []Record, named bool) {
	mayBeNamed := env.Header == nil || *env.Header
	if mayBeNamed && lacksRowNamesHeading(records, width, format) {
		records[0].Fields = slices.Insert(records[0].Fields, 0, "")
		return records, true
	}
	table = skipTitles(records, width, format)
	if env.Schema != nil && env.Header == nil {
		// What a model knows of its columns outweighs the guesses, down to the first row of the table.
		for i, r := range records[:len(records)-len(table)+1] {
			if isHeaderOf(env.Schema, r.Fields) {
				return records[i:], true
			}
			if len(r.Fields) == width && isRowOf(env.Schema, r.Fields, format) {
				return records[i:], false
			}
		}
	}
	if env.Header != nil {
		return table, *env.Header
	}
	return table, isHeader(table, width, format) || (!env.LegacyRules && isSeriesHeader(table, format))
}

// isHeaderOf reports whether fields have the names of all the schema's inputs.
func isHeaderOf(s *schema.Schema, fields []string) bool {
	if !s.Named || s.Origin.AbsentIsZero || len(s.Inputs) == 0 {
		return false
	}
	names := map[string]bool{}
	for _, field := range fields {
		names[literal.Fold(field)] = true
	}
	return !slices.ContainsFunc(s.Inputs, func(c schema.Column) bool { return !names[literal.Fold(c.Name)] })
}

// isRowOf reports whether at least half of the words among fields are categories of the schema,
// and none is a column's name.
func isRowOf(s *schema.Schema, fields []string, format literal.NumberFormat) bool {
	categories, names := map[string]bool{}, map[string]bool{}
	for _, c := range slices.Concat(s.Inputs, s.Targets) {
		names[literal.KeyOf(c.Name)] = true
		for _, category := range c.Categories {
			categories[literal.KeyOf(category)] = true
		}
	}
	words, known := 0, 0
	for _, field := range fields {
		switch key := literal.KeyOf(field); {
		case literal.KindOf(field, format) != literal.Text:
		case categories[key]:
			words++
			known++
		case names[key]:
			return false
		default:
			words++
		}
	}
	return known > 0 && 2*known >= words
}

// isSeriesHeader reports whether the first record names columns by numbers, as country,2019,2020 or id,400,410,420
// do. Those are near years or a longer run of equal steps, and the records below have nothing like them.
func isSeriesHeader(records []Record, format literal.NumberFormat) bool {
	var places []int
	for j, field := range records[0].Fields {
		if literal.KindOf(field, format) == literal.Numbers {
			places = append(places, j)
		}
	}
	numbersOf := func(r Record) (values []float64) {
		for _, j := range places {
			if j < len(r.Fields) {
				if x, ok := format.Parse([]byte(r.Fields[j])); ok {
					values = append(values, x)
				}
			}
		}
		return values
	}
	first, body := numbersOf(records[0]), records[1:]
	if len(first) == 0 || len(body) == 0 {
		return false
	}
	aboveYears := 2*frame.Count(body, func(r Record) bool { return areYears(numbersOf(r)) }) >= len(body)
	if len(first) == 1 {
		return areYears(first) && !aboveYears && headsCategories(records, format)
	}
	steps := stepsOf(first)
	least, most := slices.Min(steps), slices.Max(steps)
	if least*most <= 0 {
		return false
	}
	isEven := len(first) >= 3 && least == most
	if areYears(first) && (isEven || !aboveYears) && headsCategories(records, format) {
		return true
	}
	if areYears(first) && max(most, -least) <= 10 {
		return !aboveYears
	}
	if !isEven {
		return false
	}
	// A short run is chance, unless it is whole numbers above rows that have fractions.
	fractions := frame.Count(body, func(r Record) bool { return slices.ContainsFunc(numbersOf(r), literal.NotWhole) })
	aboveFractions := !slices.ContainsFunc(first, literal.NotWhole) && 10*fractions > 9*len(body)
	runs := frame.Count(body, func(r Record) bool {
		steps := stepsOf(numbersOf(r))
		return len(steps) > 1 && steps[0] != 0 && slices.Min(steps) == slices.Max(steps)
	})
	return (len(first) >= 6 || aboveFractions) && 20*runs < len(body)
}

func stepsOf(values []float64) (steps []float64) {
	for i := 1; i < len(values); i++ {
		steps = append(steps, values[i]-values[i-1])
	}
	return steps
}

func areYears(values []float64) bool {
	return len(values) > 0 && frame.Count(values, literal.IsYear) == len(values)
}

// headsCategories reports whether the first record has a word that never recurs, above a few that do.
func headsCategories(records []Record, format literal.NumberFormat) bool {
	const leastUses = 10 // of a category, on average
	for j, field := range records[0].Fields {
		uses := map[string]int{}
		for _, r := range records {
			if j < len(r.Fields) {
				uses[r.Fields[j]]++
			}
		}
		if literal.KindOf(field, format) == literal.Text && uses[field] == 1 && leastUses*len(uses) <= len(records) {
			return true
		}
	}
	return false
}

// lacksRowNamesHeading recognises what R's write.table saves: a header one field
// short, above rows that each start with a name or whole number of their own.
func lacksRowNamesHeading(records []Record, width int, format literal.NumberFormat) bool {
	first := records[0].Fields
	if width < 3 || len(first) != width-1 || len(records) < 2 || strings.HasPrefix(first[0], "#") ||
		slices.ContainsFunc(first, func(field string) bool { return literal.KindOf(field, format) != literal.Text }) {
		return false
	}
	seen := map[string]bool{}
	for _, r := range records[1:] {
		if len(r.Fields) != width || seen[r.Fields[0]] || isFraction(r.Fields[0], format) {
			return false
		}
		seen[r.Fields[0]] = true
	}
	return !isHeader(records[1:], width, format)
}

func isFraction(field string, format literal.NumberFormat) bool {
	x, ok := format.Parse([]byte(field))
	return ok && literal.NotWhole(x)
}

// skipTitles drops what stands above the table: rows with another number of
// fields, and rows that a spreadsheet has padded with empty ones.
func skipTitles(records []Record, width int, format literal.NumberFormat) []Record {
	for i, r := range records {
		filled := len(r.Fields) - frame.Count(r.Fields, func(field string) bool { return field == "" })
		isNumber := func(field string) bool { return literal.KindOf(field, format) == literal.Numbers }
		numeric := frame.Count(r.Fields, isNumber)
		padded := 2*filled <= width && isHeaderSoon(records[i+1:], width, format)
		comment := r.Fields[0] != "" && r.Fields[0][0] == '#' && isHeaderSoon(records[i+1:], width, format)
		// A short row of numbers is a fault to report, not a title.
		if (len(r.Fields) == width && !padded && !comment) || (2*numeric > len(r.Fields) && filled > 1) {
			return records[i:]
		}
	}
	return records
}

// isHeaderSoon reports whether a full header follows, perhaps after more title lines.
func isHeaderSoon(records []Record, width int, format literal.NumberFormat) bool {
	for i, r := range records[:min(len(records), 10)] {
		empty := frame.Count(r.Fields, func(field string) bool { return field == "" })
		if len(r.Fields) == width && 2*empty < width {
			isNumber := func(field string) bool { return literal.KindOf(field, format) == literal.Numbers }
			if slices.ContainsFunc(r.Fields, isNumber) {
				return isSeriesHeader(records[i:], format)
			}
			return isHeader(records[i:], width, format)
		}
	}
	return false
}

// isHeader reports whether the first record names the columns: it has words above
// columns of numbers, or else its words do not recur below, or it counts from 0.
func isHeader(records []Record, width int, format literal.NumberFormat) bool {
	first, body := records[0].Fields, records[1:]
	words := 0
	digits := 0
	recurring := 0
	for j, field := range first {
		var c frame.Column
		c.Guess(cellsOf(body, j), format)
		repeats := func(r Record) bool { return j < len(r.Fields) && r.Fields[j] == field }
		switch kind := literal.KindOf(field, format); {
		case c.Kind == literal.Numbers && kind == literal.Text:
			words++
		case c.Kind == literal.Numbers && kind == literal.Numbers, c.Kind == literal.Text && frame.IsTime(field):
			digits++
		case c.Kind == literal.Text && slices.ContainsFunc(body, repeats):
			recurring++
		}
	}
	if words+digits == 0 {
		return 2*recurring < len(first)
	}
	// Just "0,1" may well be data, unless it is above fractions or beside a word above numbers.
	n := countsFromZero(first, format)
	hasFraction := func(r Record) bool {
		return slices.ContainsFunc(r.Fields, func(field string) bool { return isFraction(field, format) })
	}
	convincing := n > 2 || (n == 2 && (words > 0 || slices.ContainsFunc(body, hasFraction)))
	counting := convincing && width > 2 && (recurring == 0 || n == width)
	return counting || words >= digits || words > 1
}

// countsFromZero returns how many columns have pandas' default names 0, 1, and so on.
// It is 0 unless only an index's empty name comes before them, and only words after.
func countsFromZero(fields []string, format literal.NumberFormat) (n int) {
	if fields[0] == "" {
		fields = fields[1:]
	}
	for n < len(fields) && fields[n] == strconv.Itoa(n) {
		n++
	}
	isNotText := func(field string) bool { return literal.KindOf(field, format) != literal.Text }
	if slices.ContainsFunc(fields[n:], isNotText) {
		return 0
	}
	return n
}

func nameColumns(h *frame.Header, r Record) error {
	for len(r.Fields) > len(h.Columns) && r.Fields[len(r.Fields)-1] == "" {
		r.Fields = r.Fields[:len(r.Fields)-1]
	}
	seen := map[string]int{}
	for j, name := range r.Fields[:min(len(r.Fields), len(h.Columns))] {
		if name == "" {
			name = fmt.Sprintf("%s%d)", frame.Unnamed, j+1)
		}
		if seen[name] > 0 {
			return fmt.Errorf("%s, line %d: columns %d and %d are both named %q",
				h.Source, r.Line, seen[name], j+1, name)
		}
		h.Columns[j].Name, seen[name] = name, j+1
	}
	if len(r.Fields) != len(h.Columns) {
		return fmt.Errorf("%s, line %d: the header has %d fields, but most rows have %d",
			h.Source, r.Line, len(r.Fields), len(h.Columns))
	}
	return nil
}
