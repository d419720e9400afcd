package dataset

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func TestEveryRowIsPredicted(t *testing.T) {
	one := loadText(t, "x,y\n1,0.5\n3,1.5\n").Schema
	for _, content := range []string{"x\n1\n\"\"\n5\n", "x\r\n1\r\n\r\n5\r\n\r\n", "x,z\n1,a\n\n,\n5,b\n"} {
		expectPredicted(t, one, content, []float64{1}, []float64{2}, []float64{5})
	}
	expectPredicted(t, one, "x\n")

	cars := loadText(t, cycling("", "%[2]s,%[1]d.5", "high,big", "low,small")).Schema
	expectPredicted(t, cars, "low,big\nhigh,small\n", []float64{0, 1, 1, 0}, []float64{1, 0, 0, 1})
	expectPredicted(t, cars, "price,size\nhigh,small\n", []float64{1, 0, 0, 1})
	expectPredicted(t, cars, ",\nhigh,small\n", []float64{0, 0, 0, 0}, []float64{1, 0, 0, 1})

	towns := loadText(t, cycling("town,y\n", "%[2]s,%[1]d.5", "Le Mans", "St Malo")).Schema
	expectPredicted(t, towns, "town\nSt Malo\nLe Mans\n", []float64{0, 1}, []float64{1, 0})
	expectPredicted(t, towns, "St Malo\nLe Mans\n", []float64{0, 1}, []float64{1, 0})
}

func TestARowOfTotalsIsLeftOut(t *testing.T) {
	const header = "n,town,area,rent\n"
	body := table("", 30, func(i int) string { return fmt.Sprintf("%d,%c,%d,%d.5", i%3, 'a'+i%2, 10+i, i) })
	want := loadText(t, header+body)
	for _, content := range []string{
		header + body + ",Total,735,450\n",
		header + body + "Total,,735,450\n",
		header + body + ",,735,450\n\n",
		header + body + ",Summe,,450\n",
		header + body + ",Total,735,450\n,Average,24.5,15\n\nSource: the land registry,,,\n",
		header + body + "Mean,,24.5,15\nSum,,735,450\n",
		header + "30,all,735,450\n" + body,
	} {
		d := loadText(t, content)
		expect(t, "rows", rowsOf(d.Train), rowsOf(want.Train))
		expect(t, "schema", d.Schema, want.Schema)
		expectNote(t, d, "holds the columns' sums")
	}
	profits := loadText(t, "town,profit\na,500.5\nb,-450\na,20\nTotal,70.5\n")
	expect(t, "terms of both signs", profits.Train.Rows(), 3)
	sizes := loadText(t, "size,gain\nall,5.5\nsmall,-2\nlarge,1\nall,4.5\n")
	expect(t, "a category named all", sizes.Train.Rows(), 4)
	expect(t, "a town named Total", loadText(t, header+body+"1,Total,999,999\n").Train.Rows(), 31)
	rows, err := apply(t, want.Schema, header+body+",Total,735,450\n", false)
	expect(t, "predicted rows", []any{len(rows), err}, []any{31, nil})
}

func TestHeadersOfNumbers(t *testing.T) {
	for _, c := range []struct{ first, row, names string }{
		{"country,2019,2020,2021", "FR,%d,5,%d", "country 2019 2020 2021"},
		{"Sales,,,\ncountry,2019,2020,2021", "FR,%d,5,%d", "country 2019 2020 2021"},
		{"2020,2015,2010", "%d,5,%d", "2020 2015 2010"},
		{"kind,400,410,420", "a,%d.5,5,%d", "kind 400 410 420"},
		{"country,2020", "FR,%d.%d", "country 2020"},
		{"country,1950,1975,2000", "FR,19%02d,2010,198%d", "country 1950 1975 2000"},
		{"FR,2020", "FR,%d.%d", "1 2"},
		{"DE,1960", "FR,19%02[1]d", "1 2"},
		{"FR,1960,1965", "FR,19%02d,198%d", "1 2 3"},
		{"1,2,3", "%d,5,%d", "1 2 3"},
	} {
		d := loadText(t, table(c.first+"\n", 60, func(i int) string { return fmt.Sprintf(c.row, i, i%2) }))
		expect(t, c.first, strings.Join(namesOf(d.Schema), " "), c.names)
	}
}

func TestAnIndexThatRestartsIsLeftOut(t *testing.T) {
	for _, name := range []string{"", "Unnamed: 0", "index"} {
		d := loadText(t, table(name+",x,y\n", 60,
			func(i int) string { return fmt.Sprintf("%d,%d.5,%d", i%15, i, i%2) }))
		expect(t, name, namesOf(d.Schema), []string{"x", "y"})
	}
}

func copiesOf(t testing.TB, s *schema.Schema, path string, keep ...string) (cells []string) {
	t.Helper()
	d, err := ForPredicting(Alone{}, options(path).Source, s, keep)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	for row := range d.Test.Rows() {
		for k := range keep {
			cells = append(cells, string(d.Copies.Cell(row, k)))
		}
	}
	return cells
}

func TestKeptColumnsAreAsWritten(t *testing.T) {
	type row struct {
		X   float32
		ID  uint64
		At  int64 `parquet:"At,timestamp(millisecond)"`
		Fee int64 `parquet:"Fee,decimal(2:18)"`
	}
	s := loadText(t, "X,y\n1,0.5\n3,1.5\n").Schema
	for _, c := range []struct {
		content    string
		keep, want []string
	}{
		{"id,X\r\n007,1.50\r\n,\r\n\" a,b \",NA\r\n", []string{"X", "id"},
			[]string{"1.50", "007", "", "", "NA", " a,b "}},
		{
			inParquet([]row{{0.1, 1<<63 + 1, 1704067200500, -150}}), []string{"X", "ID", "At", "Fee"},
			[]string{"0.1", "9223372036854775809", "2024-01-01T00:00:00.5Z", "-1.50"},
		},
		{npy("<f4", "(2, 1)", false, simd.As[byte]([]float32{0.1, 7})), []string{"1"}, []string{"0.1", "7"}},
	} {
		expect(t, "copies", copiesOf(t, s, write(t, "a", c.content), c.keep...), c.want)
	}
	libsvm := write(t, "a", "+1 1:2\n-1 2:0.5\n")
	copies := copiesOf(t, mustLoad(t, options(libsvm)).Schema, libsvm, "label", "2")
	expect(t, "of LIBSVM", copies, []string{"+1", "0", "-1", "0.5"})
	chess := chessOptions(t, "game,fen\ng1,@w\n")
	expect(t, "of chess", copiesOf(t, chess.Schema, chess.Path, "game", "fen"), []string{"g1", kings + "w"})
}

func TestChunksEndWhereRecordsDo(t *testing.T) {
	defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
	s := loadText(t, "x,y\n1,0.5\n3,1.5\n").Schema
	meanings := map[string]string{
		`5" nail`: `5" nail`, `2""`: `2""`, "\"a\nb\"": "a\nb", `""`: "",
		`""""`: `"`, ` "a,""b"`: `a,"b`, "\"\n,\"": "\n,",
	}
	cells := []string{`5" nail`, `2""`, "\"a\nb\"", `""`, `""""`, ` "a,""b"`, "\"\n,\""}
	rapid.Check(t, func(r *rapid.T) {
		lines.ChunkBytes = rapid.Int64Range(1, 80).Draw(r, "chunk")
		content := "note,x\n"
		var want []string
		for _, cell := range rapid.SliceOfN(rapid.SampledFrom(cells), 1, 30).Draw(r, "cells") {
			content += cell + ",1\n"
			want = append(want, meanings[cell])
		}
		if got := copiesOf(t, s, write(t, "a", content), "note"); fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}

// expectWarning checks that new rows get one warning, which has a phrase, or none if the phrase is empty.
func expectWarning(t *testing.T, s *schema.Schema, content string, withTargets bool, phrase string) {
	t.Helper()
	d, err := applyTo(write(t, "a.csv", content), s, withTargets)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	expect(t, "warnings", len(d.Warnings), min(len(phrase), 1))
	expectNote(t, d, phrase)
}

func TestDriftIsNamedByColumn(t *testing.T) {
	rows := func(a, b, c string) string {
		return table("a,b,c,y\n", 200, func(i int) string {
			if i%2 == 0 {
				return fmt.Sprintf("%s,%s,%s,%d.5", a, b, c, i)
			}
			return fmt.Sprintf("%d,red,%d,%d.5", i, i, i)
		})
	}
	s := loadText(t, rows("1", "blue", "")).Schema
	for content, want := range map[string]string{
		rows("2", "blue", ""):    "",
		rows("", "blue", "1"):    `column "a": 100 of 200 values missing`,
		rows("9000", "blue", ""): `column "a": 100 of 200 values far out of the range`,
		rows("1", "green", ""):   `column "b": 100 of 200 values unseen`,
	} {
		for _, withTargets := range []bool{false, true} {
			expectWarning(t, s, content, withTargets, want)
		}
	}
}

func TestAModelWithoutProfilesWarnsOnlyOfColumnsWithNoValues(t *testing.T) {
	content := cycling("x,pool,y\n", "%d,%s,0.5", "", "", "", "heated")
	s := loadText(t, content).Schema
	s.Origin.Profiles = nil
	for rows, want := range map[string]string{content: "", "x,pool\n1,\n2,\n": `"pool": 2 of 2 values missing`} {
		expectWarning(t, s, rows, false, want)
	}
}

func TestAClassThatOnlyTheTestSetHasIsCounted(t *testing.T) {
	o := options(write(t, "a.csv", clean))
	o.Test = write(t, "b.csv", strings.Replace(clean, "2.5,", "9,red,9,\n9,red,9,bird\n2.5,", 1))
	d := mustLoad(t, o)
	expect(t, "rows", []any{rowsOf(d.Test), d.Test.UnknownClass}, []any{cleanRows, 1})
	expectNote(t, d, `"bird"`)
}
