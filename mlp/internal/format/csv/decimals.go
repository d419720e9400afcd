package csv

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/shard"
	"github.com/convoy/convoy/mlp/internal/literal"
)

var (
	commaNumber = regexp.MustCompile(`^[-+−–]?\d*,\d+([eE][-+]?\d+)?$`)
	// A comma before three digits may mark thousands.
	commaThousands = regexp.MustCompile(`^[-+−–]?[1-9]\d{0,2},\d{3}$`)
)

// A markTally counts the numbers in a sample that have one mark, a point or a comma.
type markTally struct {
	sure, doubtful int    // it must mark decimals; it may mark thousands
	line, column   int    // of the first doubtful number
	field          string // that number
}

func (t *markTally) add(r *Record, j int, isDoubtful bool) {
	if !isDoubtful {
		t.sure++
		return
	}
	if t.doubtful == 0 {
		t.line, t.column = r.Line, j
		t.field = r.Fields[j]
	}
	t.doubtful++
}

// chooseDecimalMark takes the mark that the user named, or else the one that most numbers have.
// Numbers with the other are then errors, unless it surely groups their thousands.
func (f *File) chooseDecimalMark(records []Record, width int, named string) error {
	if named != "" {
		f.format = literal.NumberFormat{Comma: named == input.DecimalComma, Grouped: true}
		return nil
	}
	var commas, points markTally
	for i := range records {
		r := &records[i]
		for j, field := range r.Fields {
			switch {
			case !strings.Contains(field, ","):
				_, decimals, _ := strings.Cut(field, ".")
				if decimals != "" && literal.KindOf(field, literal.NumberFormat{}) == literal.Numbers {
					points.add(r, j, len(decimals) == 3 && shard.PointThousands.MatchString(field))
				}
			case commaNumber.MatchString(field):
				commas.add(r, j, commaThousands.MatchString(field))
			case literal.GroupedByPoints.MatchString(field):
				commas.sure++
			case literal.GroupedByCommas.MatchString(field):
				points.sure++
			}
		}
	}
	// Spreadsheets separate by semicolons where the comma marks decimals.
	semicolons := f.Separator == ';' && width > 1
	doubt := func(t *markTally) error {
		return shard.MarkInDoubt(fmt.Sprintf("%s, line %d, column %d", f.Name, t.line, t.column+1), t.field)
	}
	switch {
	case commas.sure > 0 && points.sure == 0:
		f.format = literal.NumberFormat{Comma: true, Grouped: true}
	case points.sure > 0 && commas.sure == 0 && !semicolons:
		f.format.Grouped = true
	case commas.sure+commas.doubtful > points.sure+points.doubtful:
		f.format.Comma = true
		if commas.sure == 0 && !semicolons {
			return doubt(&commas)
		}
	case points.sure > 0:
	case points.doubtful == 0:
		f.unmarked = f.Separator != ','
	case semicolons || standsAmongHundreds(records, points.column):
		return doubt(&points)
	}
	return nil
}

var hundreds = regexp.MustCompile(`^[-+−–]?[1-9]\d\d$`)

// standsAmongHundreds reports whether column j has whole numbers just below a thousand, as one of 594 and 1.815 has.
func standsAmongHundreds(records []Record, j int) bool {
	return slices.ContainsFunc(cellsOf(records, j), hundreds.MatchString)
}
