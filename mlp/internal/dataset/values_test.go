package dataset

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format/csv"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func loadText(t testing.TB, content string) *Dataset {
	t.Helper()
	return mustLoad(t, options(write(t, "a.csv", content)))
}

func refusal(t testing.TB, content string) error {
	t.Helper()
	_, err := Load(Alone{}, options(write(t, "a.csv", content)))
	return err
}

// cycling returns a table of 60 rows, whose format is given a row's number and the next of some values.
func cycling(header, format string, values ...string) string {
	return table(header, 60, func(i int) string { return fmt.Sprintf(format, i, values[i%len(values)]) })
}

// firstColumn returns the first input of some rows.
func firstColumn(rows [][]float64) (values []float64) {
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values
}

func expectPredicted(t *testing.T, s *schema.Schema, content string, want ...[]float64) {
	t.Helper()
	rows, err := apply(t, s, content, false)
	expect(t, content, []any{rows, err}, []any{want, nil})
}

func TestLabelsKeepTheirDigits(t *testing.T) {
	type row struct{ X, Y int64 }
	inRows := func(labels []string) string {
		var rows []row
		for i := range 60 {
			rows = append(rows, row{X: int64(i)})
			_, _ = fmt.Sscan(labels[i%len(labels)], &rows[i].Y)
		}
		return inParquet(rows)
	}
	for _, c := range []struct {
		labels []string
		loss   kernels.Loss
	}{
		{[]string{"38341003", "195967001"}, ""},
		{[]string{"5", "20000000", "20000001"}, kernels.CrossEntropy},
		{[]string{"1234567890123456788", "1234567890123456789"}, ""},
	} {
		for _, content := range []string{
			cycling("x,y\n", "%d,%s", c.labels...), cycling("x;y\n", "%d,5;%s", c.labels...),
			cycling("", "%[2]s 1:%[1]d", c.labels...), cycling("", "%[2]s 1:%[1]d 9000:1", c.labels...),
			inRows(c.labels),
		} {
			o := options(write(t, "a", content))
			o.Loss = c.loss
			o.Test = o.Path
			d := mustLoad(t, o)
			expect(t, "classes", d.Schema.Classes(), c.labels)
			for i := range 60 {
				class := float64(i % len(c.labels))
				expect(t, "a row's class", []float64{d.Train.Y.At(i, 0), d.Test.Y.At(i, 0)}, []float64{class, class})
			}
		}
	}
	expect(t, "padded", loadText(t, cycling("x,y\n", "%d,%s", "007", "042")).Schema.Classes(), []string{"007", "042"})
	inText := inParquet([]struct{ X, Y string }{{"a", "007"}, {"b", "042"}})
	expect(t, "padded in Parquet", loadText(t, inText).Schema.Classes(), []string{"007", "042"})
	three := loadText(t, cycling("x,y\n", "%d,%s", "5", "20000000", "20000001"))
	expect(t, "three long numbers", three.Schema.Loss, kernels.MSE)
	long := npy("<i8", "(2, 2)", false, simd.As[byte]([]int64{0, 1<<60 + 1, 1, 5}))
	expectError(t, refusal(t, long), "too long to tell apart")
}

func TestCategoriesKeepTheirSpelling(t *testing.T) {
	categoriesOf := func(values ...string) *schema.Schema {
		o := options(write(t, "a.csv", cycling("c,y\n", "%[2]s,%[1]d.5", values...)))
		o.Categorical = []string{"c"}
		return mustLoad(t, o).Schema
	}
	for _, values := range [][]string{{"3.1", "3.10"}, {"07", "7"}, {"1234567890123456788", "1234567890123456789"}} {
		s := categoriesOf(values...)
		expect(t, "categories", s.Inputs[0].Categories, values)
		expectPredicted(t, s, "c\n"+values[1]+"\n"+values[0]+"\n", []float64{0, 1}, []float64{1, 0})
	}
	s := categoriesOf("1", "1.0", "+1", "2.5")
	expect(t, "one whole number", s.Inputs[0].Categories, []string{"1", "2.5"})
	expectPredicted(t, s, "c;y\n2,50;1\n01;1\n", []float64{0, 1}, []float64{1, 0})
	s = categoriesOf("1234567890123456788", "5")
	expectPredicted(t, s, "c\n1234567890123456789\n", []float64{0, 0})
}

func TestTruthValuesAreZeroAndOne(t *testing.T) {
	words := loadText(t, cycling("c,y\n", "%[2]s,%[1]d.5", "False", "True")).Schema
	expectPredicted(t, words, "c\n1\n0\n", []float64{0, 1}, []float64{1, 0})
	digits := loadText(t, cycling("c,y\n", "%[2]s,%[1]d.5", "0", "1")).Schema
	expectPredicted(t, digits, "c\nTRUE\nfalse\n", []float64{1}, []float64{0})
}

func TestDecimalsAndThousands(t *testing.T) {
	late := "x;y\n" + strings.Repeat("5;1\n7;2\n", csv.SampleRecords) + "1.815;3\n"
	for _, content := range []string{"x;y\n594;1\n1.815;2\n", "x\ty\n594\t1\n1.815\t2\n",
		"x;y\n2.500;1\n1.815;2\n", late} {
		expectError(t, refusal(t, content), "may mark decimals or thousands", "--decimal")
		for mark, want := range map[string]float64{input.DecimalComma: 1815, input.DecimalPoint: 1.815} {
			o := options(write(t, "a.csv", content))
			o.Decimal = mark
			o.Float64 = true
			values := firstColumn(rowsOf(mustLoad(t, o).Train))
			expect(t, mark, values[len(values)-1], want)
		}
	}
	for content, want := range map[string][]float64{
		"x;y\n594;0,5\n1.815;2\n":       {594, 1815},
		"x;y\n1.234,5;1\n1.000.000;2\n": {1234.5, 1e6},
		"x;y\n0.125;1\n1.125;2\n":       {0.125, 1.125},
		"x,y\n2.500,1\n1.125,2\n":       {2.5, 1.125},
		"x,y\n−13,1\n–0.5,2\n":          {-13, -0.5},
		"x,y\n594,0.5\n\"1,815\",2\n":   {594, 1815},
		"x\ty\n1,234.5\t1\n2,000\t2\n":  {1234.5, 2000},
	} {
		expect(t, content, firstColumn(rowsOf(loadText(t, content).Train)), want)
	}
	s := loadText(t, cycling("x,y\n", "%d.5,%s", "0.5", "2")).Schema
	expectPredicted(t, s, "x\n1,5\n2\n3,25\n", []float64{1.5}, []float64{2}, []float64{3.25})
	_, err := apply(t, s, "1,5\n2,5\n", false)
	expectError(t, err, "may mark decimals or separate two columns")
}

func TestNumbersWithUnitsAreNotCategories(t *testing.T) {
	for _, format := range []string{"%d kg,%s", "%d.5km/h,%s", "-%d °C,%s", "%d m2,%s"} {
		expectError(t, refusal(t, cycling("w,y\n", format, "a", "b")), `line 2, column "w"`, "a number with a unit")
	}
	expectError(t, refusal(t, cycling("w,y\n", "USD %d,%s", "a", "b")), `"USD 0" is not a number`)
	terms := loadText(t, cycling("term,y\n", "%[2]s,%[1]d.5", "36 months", "60 months"))
	expect(t, "a few", terms.Schema.Inputs[0].Categories, []string{"36 months", "60 months"})
}

func TestAColumnConstantUpToRoundingIsConstant(t *testing.T) {
	for values, constant := range map[[2]string]bool{
		{"0.3", "0.30000000000000004"}:   true,
		{"1", "0.99999994"}:              true,
		{"1e6", "1000000.0000000001"}:    true,
		{"0", "5.551115123125783e-17"}:   true,
		{"1700000000", "1700000001"}:     false,
		{"1700000000.1", "1700000000"}:   false,
		{"1.3e-19", "1.6e-19"}:           false,
		{"37.774900", "37.774950"}:       false,
		{"1e15", "1.000000000000001e15"}: false,
	} {
		s := loadText(t, cycling("k,y\n", "%[2]s,%[1]d.5", values[:]...)).Schema
		expect(t, fmt.Sprint(values), s.Inputs[0].Scale == 0, constant)
	}
}

func TestTheUserSaysWhichWordsAreMissing(t *testing.T) {
	content := "x,y\n1,EU\n-999,NA\nNA,EU\n3,none\n3,NA\n"
	expectNote(t, loadText(t, content), "--missing")
	o := options(write(t, "a.csv", content))
	o.Missing = []string{"None", "-999"}
	d := mustLoad(t, o)
	expect(t, "classes", d.Schema.Classes(), []string{"EU", "NA"})
	expect(t, "rows", rowsOf(d.Train), [][]float64{{1, 0}, {2, 1}, {2, 0}, {3, 1}})
	expectPredicted(t, d.Schema, "x\n-999\n5\n", []float64{2}, []float64{5})
}

func TestIdentifiersOfNumbersAndWordsAreLeftOut(t *testing.T) {
	tickets := func(distinct int) string {
		return table("ticket,x,y\n", 200, func(i int) string {
			prefix := ""
			if i%4 == 0 {
				prefix = "PC "
			}
			return fmt.Sprintf("%s%d,%d.5,%d", prefix, 1000+i%distinct, i, i%2)
		})
	}
	expect(t, "columns", namesOf(loadText(t, tickets(200)).Schema), []string{"x", "y"})
	expectError(t, refusal(t, tickets(60)), `"PC 1000" is not a number`)
}

var timeLayouts = []string{
	time.DateOnly, "2006/01/02", "2006.01.02", "02.01.2006", "2.1.2006", "02/01/2006", "1/2/2006", "01/02/06",
	"02-01-2006",
	"2 Jan 2006", "02-Jan-06", "January 2, 2006", time.DateTime, time.RFC3339, "2006-01-02 15:04:05.000-07:00",
	"1/2/2006 3:04 PM", "02.01.2006, 15:04", "2006-01-02 15:04:05 MST",
	"2. 1. 2006", "2006.01.02. 15:04", "02.01.2006 15.04.05", time.RFC1123, "Monday, January 2, 2006",
	"2006-01-02 15:04:05 -0700 MST",
}

func TestDatesAreTimes(t *testing.T) {
	day := func(i int) time.Time { return time.Date(2024, 1, 1+3*i, 0, 0, 0, 0, time.UTC) }
	var want []float64
	for i := range 40 {
		want = append(want, float64(day(i).Unix()))
	}
	type inText struct {
		Day string
		Y   float64
	}
	for _, layout := range timeLayouts {
		var rows []inText
		body := table("", 40, func(i int) string {
			rows = append(rows, inText{day(i).Format(layout), float64(i) + 0.5})
			return fmt.Sprintf("%q,%v", rows[i].Day, rows[i].Y)
		})
		for _, content := range []string{"Day,Y\n" + body, body, inParquet(rows)} {
			expect(t, layout, firstColumn(rowsOf(loadText(t, content).Train)), want)
		}
	}
	type stored struct {
		Day int32 `parquet:"Day,date"`
		Y   float64
	}
	inDays := inParquet([]stored{{19723, 0.5}, {19730, 1.5}})
	expectPredicted(t, loadText(t, inDays).Schema, "Day\n2024-01-02 12:00\n", []float64{19724.5})
	fromText := loadText(t, "Day,Y\n2024-01-01,0.5\n2024-06-01,1.5\n").Schema
	expectPredicted(t, fromText, inDays, []float64{want[0]}, []float64{want[0] + 7*86400})

	for _, value := range []any{day(1), "4 Jan 2024"} {
		row, err := schema.NewRowEncoder(fromText).Row(&schema.Buffer{}, map[string]any{"Day": value})
		expect(t, "a program's row", []any{row.X.At(0, 0), err}, []any{want[1], nil})
	}
	expectPredicted(t, fromText, "Day\n2024-01\n01/2024\nJan 2024\n", want[:1], want[:1], want[:1])
	clocks := loadText(t, "t,y\n01:02:03.5,0.5\n1 days 00:00:01,1.5\n\"1 day, 0:00:02\",2.5\n")
	expect(t, "clocks and durations", firstColumn(rowsOf(clocks.Train)), []float64{3723.5, 86401, 86402})
	versions := loadText(t, cycling("v,y\n", "%[2]s,%[1]d.5", "1.2.10", "2024.1.3"))
	expect(t, "versions", versions.Schema.Inputs[0].Categories, []string{"1.2.10", "2024.1.3"})
}

func TestDayAndMonthInDoubt(t *testing.T) {
	const doubtful, january2, february1 = "d,y\n01/02/2024,0.5\n", 1704153600.0, 1706745600.0
	expectError(t, refusal(t, doubtful), `line 2, column "d"`, "day or the month", "--dates")
	expectError(t, refusal(t, doubtful+"13/01/2024,1\n01/13/2024,1\n"), "line 3", "line 4", "month first")
	expectError(t, refusal(t, "d,y\n2024-01-01,1\n2024-01-02,2\n2024-02-30,3\n"), `"2024-02-30" is not a date`)
	for order, want := range map[string]float64{literal.DayFirst: february1, literal.MonthFirst: january2} {
		o := options(write(t, "a.csv", doubtful+"07/07/2024,1.5\n"))
		o.DateOrder = order
		d := mustLoad(t, o)
		expect(t, order, rowsOf(d.Train)[0][0], want)
		expectPredicted(t, d.Schema, doubtful, []float64{want})
	}
	late := loadText(t, doubtful+strings.Repeat("03/04/2024,1.5\n", csv.SampleRecords)+"01/13/2024,1\n")
	expect(t, "with late proof", rowsOf(late.Train)[0][0], january2)
}

func FuzzTime(f *testing.F) {
	f.Add("1/2/24 3:04:05.25 pm +0100", uint32(1709164800))
	f.Fuzz(func(t *testing.T, text string, second uint32) {
		if parsed, ok := literal.ParseTime([]byte(text), ""); ok && !(math.Abs(parsed.Seconds) < 1e15) {
			t.Errorf("%q is %v", text, parsed.Seconds)
		}
		instant := time.Unix(int64(second/2), 0).UTC()
		for _, layout := range timeLayouts {
			order := literal.DayFirst
			if strings.HasPrefix(strings.TrimPrefix(layout, "0"), "1/") {
				order = literal.MonthFirst
			}
			spelled := instant.Format(layout)
			want, _ := time.Parse(layout, spelled)
			if got, ok := literal.ParseTime([]byte(spelled), order); !ok || got.Seconds != float64(want.Unix()) {
				t.Errorf("%q is %v, not %v", spelled, got.Seconds, want.Unix())
			}
		}
	})
}

func TestManyColumnsOfTextAreReadInJoinedChunks(t *testing.T) {
	defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
	lines.ChunkBytes = 1 << 12
	const columns, rows = 600, 60
	words := []string{`red`, `"pale blue"`, `"a ""b"""`}
	var text []byte
	for j := range columns {
		text = fmt.Appendf(text, "c%d,", j)
	}
	text = append(text, "y\n"...)
	for i := range rows {
		for j := range columns {
			text = append(text, words[(i+j)%3]+","...)
		}
		text = fmt.Appendf(text, "%d.5\n", i)
	}
	d := loadText(t, string(text))
	expect(t, "categories", d.Schema.Inputs[columns-1].Categories, []string{`a "b"`, "pale blue", "red"})
	expect(t, "rows", d.Train.Rows(), rows)
	for i, row := range rowsOf(d.Train) {
		for j := range columns {
			if row[3*j+2-(i+j)%3] != 1 {
				t.Fatalf("row %d has %v in column %d", i, row[3*j:][:3], j)
			}
		}
	}
}
