package data

import (
	"fmt"
	"regexp"
	"strings"
)

// The marks of decimals that a user can name.
const (
	DecimalPoint = "point"
	DecimalComma = "comma"
)

var (
	commaNumber = regexp.MustCompile(`^[-+−–]?\d*,\d+([eE][-+]?\d+)?$`)
	// Either mark may be followed by a group of thousands.
	commaThousands = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2},\d{3}$`)
	pointThousands = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2}\.\d{3}$`)
	// These have both marks, or one twice.
	groupedByPoints = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$`)
	groupedByCommas = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
)

// A markTally counts the numbers in a sample that have one mark, a point or a comma.
type markTally struct {
	sure, doubtful int    // it must mark decimals; it may mark thousands
	line, column   int    // of the first doubtful number
	field          string // that number
}

func (t *markTally) add(r *record, j int, isDoubtful bool) {
	if !isDoubtful {
		t.sure++
		return
	}
	if t.doubtful == 0 {
		t.line, t.column = r.line, j
		t.field = r.fields[j]
	}
	t.doubtful++
}

func markInDoubt(where, number string) error {
	mark := "point"
	if strings.Contains(number, ",") {
		mark = "comma"
	}
	return fmt.Errorf("%s: the %s in %q may mark decimals or thousands; say --decimal point or --decimal comma",
		where, mark, number)
}

// chooseDecimalMark takes the mark that the user named, or else the one that most numbers have.
// Numbers with the other are then errors, unless it surely groups their thousands.
func (f *csvFile) chooseDecimalMark(records []record, width int, named string) error {
	if named != "" {
		f.format = numberFormat{comma: named == DecimalComma, grouped: true}
		return nil
	}
	var commas, points markTally
	for i := range records {
		r := &records[i]
		for j, field := range r.fields {
			switch {
			case !strings.Contains(field, ","):
				_, decimals, _ := strings.Cut(field, ".")
				if decimals != "" && kindOf(field, numberFormat{}) == numbers {
					points.add(r, j, len(decimals) == 3 && pointThousands.MatchString(field))
				}
			case commaNumber.MatchString(field):
				commas.add(r, j, commaThousands.MatchString(field))
			case groupedByPoints.MatchString(field):
				commas.sure++
			case groupedByCommas.MatchString(field):
				points.sure++
			}
		}
	}
	// Spreadsheets separate by semicolons where the comma marks decimals.
	semicolons := f.separator == ';' && width > 1
	doubt := func(t *markTally) error {
		return markInDoubt(fmt.Sprintf("%s, line %d, column %d", f.name, t.line, t.column+1), t.field)
	}
	switch {
	case commas.sure > 0 && points.sure == 0:
		f.format = numberFormat{comma: true, grouped: true}
	case points.sure > 0 && commas.sure == 0 && !semicolons:
		f.format.grouped = true
	case commas.sure+commas.doubtful > points.sure+points.doubtful:
		f.format.comma = true
		if commas.sure == 0 && !semicolons {
			return doubt(&commas)
		}
	case points.sure > 0:
	case points.doubtful == 0:
		f.unmarked = f.separator != ','
	case semicolons || standsAmongHundreds(records, points.column):
		return doubt(&points)
	}
	return nil
}

var hundreds = regexp.MustCompile(`^[-+−–]?[1-9]\d\d$`)

// standsAmongHundreds reports whether column j has whole numbers just below a thousand, as one of 594 and 1.815 has.
func standsAmongHundreds(records []record, j int) bool {
	return count(records, func(r record) bool { return j < len(r.fields) && hundreds.MatchString(r.fields[j]) }) > 0
}
