package data

import (
	"bytes"
	"strings"
	"time"
)

// The orders of day and month in a date such as 01/02/2024.
const (
	DayFirst   = "day-first"
	MonthFirst = "month-first"
)

// A spelledTime is a date, a time of day or both, as read from text.
type spelledTime struct {
	seconds float64 // since 1970 in UTC, or since midnight if there is no date
	// order is that of the day and the month, if the spelling leaves it open and only one is possible.
	order string
	// ambiguous says that either order is possible, and that they differ.
	ambiguous bool
}

// parseTime reads one of these dates, a time of day, or both. An ambiguous date is read in the given order.
//
//	2024-01-31  2024/01/31  2024.01.31  31.01.2024  31. 1. 2024  31/01/2024  1/31/24  31-01-2024
//	31 Jan 2024  Wed, Jan 31, 2024  2024-01  01/2024  Jan 2024
//	13:05  13:05:59.25  1:05 PM  T13:05:59Z  13:05+01:00  2 days 13:05:59
func parseTime(text []byte, order string) (t spelledTime, ok bool) {
	r := timeReader{text: text}
	r.skipWeekday()
	hasDate := r.date(&t, order)
	switch {
	case !hasDate:
		r = timeReader{text: text}
		t = spelledTime{seconds: r.days()}
	case r.done():
		return t, true
	case !r.skip("T") && !r.skip(", ") && !r.skip(" "):
		return t, false
	}
	clock, ok := r.clock(hasDate)
	t.seconds += clock
	return t, ok && r.done()
}

// A timeReader consumes the parts of a time from the front of its text.
type timeReader struct{ text []byte }

func (r *timeReader) done() bool { return len(r.text) == 0 }

func (r *timeReader) skip(prefix string) bool {
	found := len(r.text) >= len(prefix) && string(r.text[:len(prefix)]) == prefix
	if found {
		r.text = r.text[len(prefix):]
	}
	return found
}

// A timePart is a run of digits, or a month's name.
type timePart struct {
	value, digits int
	isMonth       bool
}

func (r *timeReader) number() (p timePart) {
	const mostDigits = 9
	for p.digits < min(len(r.text), mostDigits) && r.text[p.digits]-'0' < 10 {
		p.value = 10*p.value + int(r.text[p.digits]-'0')
		p.digits++
	}
	r.text = r.text[p.digits:]
	return p
}

// letters counts those at the front of the text.
func (r *timeReader) letters() (n int) {
	for n < len(r.text) && (r.text[n]|0x20)-'a' < 26 {
		n++
	}
	return n
}

// skipName consumes a word that is the name, or at least its first three letters.
func (r *timeReader) skipName(name string) bool {
	n := r.letters()
	found := n >= 3 && n <= len(name) && strings.EqualFold(name[:n], string(r.text[:n]))
	if found {
		r.text = r.text[n:]
	}
	return found
}

func (r *timeReader) skipWeekday() {
	for day := time.Sunday; day <= time.Saturday && r.letters() > 0; day++ {
		if r.skipName(day.String()) {
			r.skip(",")
			r.skip(" ")
			return
		}
	}
}

func (r *timeReader) numberOrMonth() timePart {
	for month := time.January; month <= time.December && r.letters() > 0; month++ {
		if r.skipName(month.String()) {
			return timePart{value: int(month), isMonth: true}
		}
	}
	return r.number()
}

// skipSeparator consumes a date's separator, and the space that may follow a dot.
func (r *timeReader) skipSeparator(separator string) bool {
	return (separator == "." && r.skip(". ")) || r.skip(separator)
}

func (r *timeReader) date(t *spelledTime, order string) bool {
	first := r.numberOrMonth()
	if r.done() || strings.IndexByte("-/. ", r.text[0]) < 0 {
		return false
	}
	separator := string(r.text[:1])
	r.skipSeparator(separator)
	second := r.numberOrMonth()
	if r.done() {
		return t.setMonth(first, separator, second)
	}
	if first.isMonth {
		r.skip(",")
	}
	if !r.skipSeparator(separator) {
		return false
	}
	third := r.number()
	if separator == "." {
		r.skip(".")
	}
	year, month, day := third, second, first
	switch named := first.isMonth || second.isMonth; {
	case separator == " " && !named:
		return false
	case first.digits == 4:
		year, day = first, third
		if separator == "." && second.digits+third.digits < 4 { // a version, as 2024.1.3
			return false
		}
	case first.isMonth:
		month, day = first, second
	case named:
	case separator != "/" && third.digits == 2 && first.digits+second.digits < 4: // a version or code, as 1.2.10
		return false
	case separator == "." || first.value == second.value:
	case first.value > 12:
		t.order = DayFirst
	case second.value > 12:
		t.order = MonthFirst
		month, day = first, second
	default:
		t.ambiguous = true
		if order == MonthFirst {
			month, day = first, second
		}
	}
	return t.setDate(year, month, day)
}

// setMonth takes 2024-01, 01/2024 or Jan 2024 as the month's first day.
func (t *spelledTime) setMonth(first timePart, separator string, second timePart) bool {
	day := timePart{value: 1, digits: 1}
	if first.digits == 4 {
		return separator == "-" && second.digits == 2 && t.setDate(first, second, day)
	}
	return (first.isMonth || separator == "/") && isYear(float64(second.value)) && t.setDate(second, first, day)
}

func (t *spelledTime) setDate(year, month, day timePart) bool {
	if year.digits == 2 { // from 1969 to 2068, as in POSIX
		year.value = 1969 + (year.value+31)%100
	} else if year.digits != 4 {
		return false
	}
	if month.value < 1 || month.value > 12 || month.digits > 2 || day.digits < 1 || day.digits > 2 {
		return false
	}
	midnight := time.Date(year.value, time.Month(month.value), day.value, 0, 0, 0, 0, time.UTC)
	t.seconds = float64(midnight.Unix())
	return midnight.Day() == day.value
}

// days reads the start of a duration as Python writes it, such as "-1 days +" or "1 day, ", and returns its seconds.
func (r *timeReader) days() float64 {
	rest := *r
	seconds := 86400.0
	if rest.skip("-") {
		seconds = -seconds
	}
	n := rest.number()
	if n.digits == 0 || !rest.skip(" day") {
		return 0
	}
	rest.skip("s")
	rest.skip(",")
	rest.skip(" ")
	rest.skip("+")
	*r = rest
	return seconds * float64(n.value)
}

// clock reads a time of day with any zone, and returns the seconds since midnight in UTC.
// After a date, dots may stand for its colons.
func (r *timeReader) clock(afterDate bool) (seconds float64, ok bool) {
	hour := r.number()
	separator := ":"
	if afterDate && !r.done() && r.text[0] == '.' {
		separator = "."
	}
	if hour.digits < 1 || hour.digits > 2 || !r.skip(separator) {
		return 0, false
	}
	minute := r.number()
	second := timePart{digits: 2}
	if r.skip(separator) {
		second = r.number()
		if r.skip(".") || r.skip(",") {
			fraction := r.number()
			seconds = float64(fraction.value) / powersOfTen[fraction.digits]
		}
	}
	if minute.digits != 2 || minute.value > 59 || second.digits != 2 || second.value > 60 {
		return 0, false
	}
	r.skip(" ")
	if len(r.text) >= 2 && r.text[1]|0x20 == 'm' && bytes.IndexByte([]byte("aApP"), r.text[0]) >= 0 {
		hour.value %= 12
		if r.text[0]|0x20 == 'p' {
			hour.value += 12
		}
		r.text = r.text[2:]
		r.skip(" ")
	}
	offset, ok := r.zone()
	return seconds + float64(3600*hour.value+60*minute.value+second.value-offset), ok
}

// zone reads any zone, and returns its seconds east of UTC.
func (r *timeReader) zone() (offset int, ok bool) {
	if r.done() || r.skip("Z") || r.skip("UTC") || r.skip("GMT") {
		return 0, true
	}
	sign := 1
	if r.skip("-") {
		sign = -1
	} else if !r.skip("+") {
		return 0, false
	}
	hours := r.number()
	minutes := timePart{digits: 2}
	if hours.digits == 4 {
		minutes.value = hours.value % 100
		hours = timePart{value: hours.value / 100, digits: 2}
	} else if r.skip(":") {
		minutes = r.number()
	}
	if r.skip(" ") { // the zone's name, which adds nothing to its offset
		r.text = r.text[r.letters():]
	}
	return sign * (3600*hours.value + 60*minutes.value), hours.digits == 2 && hours.value <= 14 && minutes.digits == 2
}
