package data

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// findTable drops the records above the table, and reports whether the first that is left is a header.
func (l *loader) findTable(records []record, width int, format numberFormat) (table []record, named bool) {
	mayBeNamed := l.Header == nil || *l.Header
	if mayBeNamed && lacksRowNamesHeading(records, width, format) {
		records[0].fields = slices.Insert(records[0].fields, 0, "")
		return records, true
	}
	table = skipTitles(records, width, format)
	if l.schema != nil && l.Header == nil {
		// What a model knows of its columns outweighs the guesses, down to the first row of the table.
		for i, r := range records[:len(records)-len(table)+1] {
			if l.schema.isHeader(r.fields) {
				return records[i:], true
			}
			if len(r.fields) == width && l.schema.isRow(r.fields, format) {
				return records[i:], false
			}
		}
	}
	if l.Header != nil {
		return table, *l.Header
	}
	return table, isHeader(table, width, format) || (!l.LegacyRules && isSeriesHeader(table, format))
}

// isHeader reports whether fields have the names of all the schema's inputs.
func (s *Schema) isHeader(fields []string) bool {
	if !s.Named || s.Origin.AbsentIsZero || len(s.Inputs) == 0 {
		return false
	}
	names := map[string]bool{}
	for _, field := range fields {
		names[fold(field)] = true
	}
	return !slices.ContainsFunc(s.Inputs, func(c Column) bool { return !names[fold(c.Name)] })
}

// isRow reports whether at least half of the words among fields are categories of the schema,
// and none is a column's name.
func (s *Schema) isRow(fields []string, format numberFormat) bool {
	categories, names := map[string]bool{}, map[string]bool{}
	for _, c := range slices.Concat(s.Inputs, s.Targets) {
		names[keyOf(c.Name)] = true
		for _, category := range c.Categories {
			categories[keyOf(category)] = true
		}
	}
	words, known := 0, 0
	for _, field := range fields {
		switch key := keyOf(field); {
		case kindOf(field, format) != text:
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
func isSeriesHeader(records []record, format numberFormat) bool {
	var places []int
	for j, field := range records[0].fields {
		if kindOf(field, format) == numbers {
			places = append(places, j)
		}
	}
	numbersOf := func(r record) (values []float64) {
		for _, j := range places {
			if j < len(r.fields) {
				if x, ok := format.parse([]byte(r.fields[j])); ok {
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
	aboveYears := 2*count(body, func(r record) bool { return areYears(numbersOf(r)) }) >= len(body)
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
	fractions := count(body, func(r record) bool { return slices.ContainsFunc(numbersOf(r), notWhole) })
	aboveFractions := !slices.ContainsFunc(first, notWhole) && 10*fractions > 9*len(body)
	runs := count(body, func(r record) bool {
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
	return len(values) > 0 && count(values, isYear) == len(values)
}

func isYear(x float64) bool { return x >= 1700 && x <= 2200 && !notWhole(x) }

// headsCategories reports whether the first record has a word that never recurs, above a few that do.
func headsCategories(records []record, format numberFormat) bool {
	const leastUses = 10 // of a category, on average
	for j, field := range records[0].fields {
		uses := map[string]int{}
		for _, r := range records {
			if j < len(r.fields) {
				uses[r.fields[j]]++
			}
		}
		if kindOf(field, format) == text && uses[field] == 1 && leastUses*len(uses) <= len(records) {
			return true
		}
	}
	return false
}

// lacksRowNamesHeading recognises what R's write.table saves: a header one field
// short, above rows that each start with a name or whole number of their own.
func lacksRowNamesHeading(records []record, width int, format numberFormat) bool {
	first := records[0].fields
	if width < 3 || len(first) != width-1 || len(records) < 2 || strings.HasPrefix(first[0], "#") ||
		slices.ContainsFunc(first, func(field string) bool { return kindOf(field, format) != text }) {
		return false
	}
	seen := map[string]bool{}
	for _, r := range records[1:] {
		if len(r.fields) != width || seen[r.fields[0]] || isFraction(r.fields[0], format) {
			return false
		}
		seen[r.fields[0]] = true
	}
	return !isHeader(records[1:], width, format)
}

func isFraction(field string, format numberFormat) bool {
	x, ok := format.parse([]byte(field))
	return ok && notWhole(x)
}

// skipTitles drops what stands above the table: rows with another number of
// fields, and rows that a spreadsheet has padded with empty ones.
func skipTitles(records []record, width int, format numberFormat) []record {
	for i, r := range records {
		filled := len(r.fields) - count(r.fields, func(field string) bool { return field == "" })
		numeric := count(r.fields, func(field string) bool { return kindOf(field, format) == numbers })
		padded := 2*filled <= width && isHeaderSoon(records[i+1:], width, format)
		comment := r.fields[0] != "" && r.fields[0][0] == '#' && isHeaderSoon(records[i+1:], width, format)
		// A short row of numbers is a fault to report, not a title.
		if len(r.fields) == width && !padded && !comment || 2*numeric > len(r.fields) && filled > 1 {
			return records[i:]
		}
	}
	return records
}

// isHeaderSoon reports whether a full header follows, perhaps after more title lines.
func isHeaderSoon(records []record, width int, format numberFormat) bool {
	for i, r := range records[:min(len(records), 10)] {
		empty := count(r.fields, func(field string) bool { return field == "" })
		if len(r.fields) == width && 2*empty < width {
			isNumber := func(field string) bool { return kindOf(field, format) == numbers }
			if slices.ContainsFunc(r.fields, isNumber) {
				return isSeriesHeader(records[i:], format)
			}
			return isHeader(records[i:], width, format)
		}
	}
	return false
}

func count[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}

// kindOf is skipped for a missing value.
func kindOf(field string, format numberFormat) kind {
	if _, ok := format.parse([]byte(field)); ok {
		return numbers
	} else if isMissing(field, numbers) {
		return skipped
	}
	return text
}

// isHeader reports whether the first record names the columns: it has words above
// columns of numbers, or else its words do not recur below, or it counts from 0.
func isHeader(records []record, width int, format numberFormat) bool {
	first, body := records[0].fields, records[1:]
	words, digits, recurring := 0, 0, 0
	for j, field := range first {
		var c column
		c.guess(body, j, format)
		repeats := func(r record) bool { return j < len(r.fields) && r.fields[j] == field }
		switch kind := kindOf(field, format); {
		case c.kind == numbers && kind == text:
			words++
		case c.kind == numbers && kind == numbers, c.kind == text && isTime(field):
			digits++
		case c.kind == text && slices.ContainsFunc(body, repeats):
			recurring++
		}
	}
	if words+digits == 0 {
		return 2*recurring < len(first)
	}
	// Just "0,1" may well be data, unless it is above fractions or beside a word above numbers.
	n := countsFromZero(first, format)
	hasFraction := func(r record) bool {
		return slices.ContainsFunc(r.fields, func(field string) bool { return isFraction(field, format) })
	}
	convincing := n > 2 || (n == 2 && (words > 0 || slices.ContainsFunc(body, hasFraction)))
	counting := convincing && width > 2 && (recurring == 0 || n == width)
	return counting || words >= digits || words > 1
}

// countsFromZero returns how many columns have pandas' default names 0, 1, and so on.
// It is 0 unless only an index's empty name comes before them, and only words after.
func countsFromZero(fields []string, format numberFormat) (n int) {
	if fields[0] == "" {
		fields = fields[1:]
	}
	for n < len(fields) && fields[n] == strconv.Itoa(n) {
		n++
	}
	if slices.ContainsFunc(fields[n:], func(field string) bool { return kindOf(field, format) != text }) {
		return 0
	}
	return n
}

func (h *header) nameColumns(r record) error {
	for len(r.fields) > len(h.columns) && r.fields[len(r.fields)-1] == "" {
		r.fields = r.fields[:len(r.fields)-1]
	}
	seen := map[string]int{}
	for j, name := range r.fields[:min(len(r.fields), len(h.columns))] {
		if name == "" {
			name = fmt.Sprintf("%s%d)", unnamed, j+1)
		}
		if seen[name] > 0 {
			return fmt.Errorf("%s, line %d: columns %d and %d are both named %q",
				h.source, r.line, seen[name], j+1, name)
		}
		h.columns[j].name, seen[name] = name, j+1
	}
	if len(r.fields) != len(h.columns) {
		return fmt.Errorf("%s, line %d: the header has %d fields, but most rows have %d",
			h.source, r.line, len(r.fields), len(h.columns))
	}
	return nil
}

// unnamed starts the name of a column whose header is empty.
const unnamed = "(column "
