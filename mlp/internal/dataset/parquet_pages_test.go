package dataset

import (
	"fmt"
	"math"
	"testing"

	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"

	parquetformat "github.com/convoy/convoy/mlp/internal/format/parquet"
)

// A mixedRow has a column for each way in which pages are read.
type mixedRow struct {
	Plain    float32
	Optional *float64
	Indexed  *int32  `parquet:"Indexed,dict"`
	Word     *string `parquet:"Word,dict"`
	Text     string  `parquet:"Text,plain"`
	Unsigned uint32
	Truth    bool
	Y        float64
}

func drawMixedRow(r *rapid.T) mixedRow {
	word := rapid.SampledFrom([]string{"red", "green", "blue", "NA"})
	quarter := rapid.Map(rapid.IntRange(-99, 99), func(n int) float64 { return float64(n) / 4 })
	return mixedRow{
		Plain:    float32(quarter.Draw(r, "plain")),
		Optional: rapid.Ptr(quarter, true).Draw(r, "optional"),
		Indexed:  rapid.Ptr(rapid.Int32Range(-5, 5), true).Draw(r, "indexed"),
		Word:     rapid.Ptr(word, true).Draw(r, "word"),
		Text:     word.Draw(r, "text"),
		Unsigned: rapid.Uint32Range(0, 999).Draw(r, "unsigned"),
		Truth:    rapid.Bool().Draw(r, "truth"),
		Y:        quarter.Draw(r, "y"),
	}
}

func orEmpty[T any](value *T) string {
	if value == nil {
		return ""
	}
	return fmt.Sprint(*value)
}

func mixedCSV(rows []mixedRow) string {
	return table("Plain,Optional,Indexed,Word,Text,Unsigned,Truth,Y\n", len(rows), func(i int) string {
		r := rows[i]
		return fmt.Sprintf("%v,%s,%s,%s,%s,%v,%v,%v",
			r.Plain, orEmpty(r.Optional), orEmpty(r.Indexed), orEmpty(r.Word), r.Text, r.Unsigned, r.Truth, r.Y)
	})
}

func TestParquetGivesTheRowsOfCSVHoweverItIsCut(t *testing.T) {
	defer func(old int64) { parquetformat.ChunkRows = old }(parquetformat.ChunkRows)
	full := mixedRow{Optional: new(0.5), Indexed: new(int32(1)), Word: new("red"), Text: "red", Y: 0.25}
	rapid.Check(t, func(r *rapid.T) {
		rows := append(rapid.SliceOfN(rapid.Custom(drawMixedRow), 1, 200).Draw(r, "rows"), full)
		parquetformat.ChunkRows = rapid.Int64Range(1, 200).Draw(r, "chunk")
		o := options(write(t, "a", inParquet(rows,
			parquet.PageBufferSize(rapid.IntRange(1, 400).Draw(r, "page")),
			parquet.MaxRowsPerRowGroup(rapid.Int64Range(1, 300).Draw(r, "group")),
			parquet.DataPageVersion(rapid.IntRange(1, 2).Draw(r, "version")))))
		o.Float64 = rapid.Bool().Draw(r, "float64")
		o.Ignore = rapid.SampledFrom([][]string{nil, {"Plain", "Word"}}).Draw(r, "ignore")
		text := *o
		text.Path = write(t, "a", mixedCSV(rows))
		got, want := mustLoad(t, o), mustLoad(t, &text)
		expect(t, "inputs", got.Schema.Inputs, want.Schema.Inputs)
		expect(t, "rows", rowsOf(got.Train), rowsOf(want.Train))
		expect(t, "copies", copiesOf(t, want.Schema, o.Path, "Word", "Optional"),
			copiesOf(t, want.Schema, text.Path, "Word", "Optional"))
	})
}

type pair struct{ X, Y float32 }

// pairs returns enough rows for several tiles and pages.
func pairs() []pair {
	rows := make([]pair, 20_000)
	for i := range rows {
		rows[i] = pair{X: float32(i % 7), Y: float32(i%5) + 0.5}
	}
	return rows
}

func TestParquetTotalsAreLeftOut(t *testing.T) {
	var sum pair
	var want [][]float64
	for _, row := range pairs() {
		sum = pair{X: sum.X + row.X, Y: sum.Y + row.Y}
		want = append(want, []float64{float64(row.X), float64(row.Y)})
	}
	for line, rows := range map[int][]pair{1: append([]pair{sum}, pairs()...), 20_001: append(pairs(), sum)} {
		d := loadText(t, inParquet(rows, parquet.PageBufferSize(1<<12)))
		expectNote(t, d, fmt.Sprintf("row %d holds the columns' sums", line))
		expect(t, "rows", rowsOf(d.Train), want)
	}
}

func TestAnInfinityInParquetIsLocated(t *testing.T) {
	rows := pairs()
	rows[12_344].Y = float32(math.Inf(-1))
	expectError(t, refusal(t, inParquet(rows)), `row 12345, column "Y": -Inf is too large`)
}
