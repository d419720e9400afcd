package dataset

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/deprecated"
)

func inParquet[T any](rows []T, options ...parquet.WriterOption) string {
	var b bytes.Buffer
	_ = parquet.Write(&b, rows, options...)
	return b.String()
}

func TestTimesAreReadInTheTrainingFilesUnit(t *testing.T) {
	type micros struct {
		T int64 `parquet:"T,timestamp(microsecond)"`
		Y float64
	}
	type nanos struct {
		T int64 `parquet:"T,timestamp(nanosecond)"`
		Y float64
	}
	type date struct {
		T int32 `parquet:"T,date"`
		Y float64
	}
	type int96 struct {
		T deprecated.Int96
		Y float64
	}
	const day, second = 19723, 19723 * 86400
	first := write(t, "a.parquet", inParquet([]micros{{second * 1e6, 0.5}, {(second + 1) * 1e6, 1.5}}))
	s, want := mustLoad(t, options(first)).Schema, []float64{second * 1e6, 0.5}
	for unit, content := range map[string]string{
		"ns": inParquet([]nanos{{second * 1e9, 0.5}}), "days": inParquet([]date{{day, 0.5}}),
		"INT96": inParquet([]int96{{deprecated.Int96{0, 0, 2440588 + day}, 0.5}}),
	} {
		rows, err := apply(t, s, content, true)
		expect(t, unit, []any{rows, err}, []any{[][]float64{want}, nil})
		if err := os.WriteFile(filepath.Join(filepath.Dir(first), "b.parquet"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, unit+" in a folder", rowsOf(mustLoad(t, options(filepath.Dir(first))).Train)[2], want)
	}
}

func TestAPandasIndexIsNotUsed(t *testing.T) {
	type row struct {
		X, Y, Day float64
		Index     int64 `parquet:"__index_level_0__"`
	}
	rows := []row{{1, 0.5, 1, 4}, {2, 1.5, 2, 9}}
	plain := mustLoad(t, options(write(t, "a", inParquet(rows))))
	expect(t, "columns", namesOf(plain.Schema), []string{"X", "Y", "Day"})
	indexed := parquet.KeyValueMetadata("pandas", `{"index_columns": [{"kind": "range"}, "Day"]}`)
	o := options(write(t, "a", inParquet(rows, indexed)))
	expect(t, "with a named index", namesOf(mustLoad(t, o).Schema), []string{"X", "Y"})
	o.Categorical = []string{"Day"}
	expect(t, "with it asked for", namesOf(mustLoad(t, o).Schema), []string{"X", "Day", "Y"})
}

func TestParquetWithoutStatisticsKeepsItsDigits(t *testing.T) {
	content := inParquet([]struct{ T, Y int64 }{{1704067201, 0}, {1704067202, 1}}, parquet.SkipPageBounds("T"))
	loaded := mustLoad(t, options(write(t, "a", content)))
	expect(t, "rows", rowsOf(loaded.Train), [][]float64{{1704067201, 0}, {1704067202, 1}})
}

func TestFloatCategoriesAreSpeltShort(t *testing.T) {
	content := inParquet([]struct{ C, Y float32 }{{0.1, 0}, {0.2, 1}})
	o := options(write(t, "a", content))
	o.Categorical = []string{"C"}
	s := mustLoad(t, o).Schema
	expect(t, "categories", s.Inputs[0].Categories, []string{"0.1", "0.2"})
	for _, s.Inputs[0].Categories = range [][]string{{"0.1", "0.2"}, {"0.10000000149011612", "0.20000000298023224"}} {
		rows, err := apply(t, s, content, false)
		expect(t, s.Inputs[0].Categories[0], []any{rows, err}, []any{[][]float64{{1, 0}, {0, 1}}, nil})
	}
}

func TestSeveralBooleanTargets(t *testing.T) {
	type row struct {
		X    float64
		P, Q bool
	}
	content := inParquet([]row{{1, true, true}, {2, false, true}})
	o := options(write(t, "a", content))
	o.Targets, o.Test = []string{"P", "Q"}, o.Path
	d, want := mustLoad(t, o), [][]float64{{1, 1, 1}, {2, 0, 1}}
	expect(t, "rows", [][][]float64{rowsOf(d.Train), rowsOf(d.Test)}, [][][]float64{want, want})
}

// withArrowSchema is the metadata with which Arrow's writers mark the column T as durations.
func withArrowSchema(unit arrow.TimeUnit) parquet.WriterOption {
	schema := arrow.NewSchema([]arrow.Field{{Name: "T", Type: &arrow.DurationType{Unit: unit}}}, nil)
	var b bytes.Buffer
	_ = ipc.NewWriter(&b, ipc.WithSchema(schema)).Close()
	return parquet.KeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(b.Bytes()))
}

func TestDurationsKeepTheirUnit(t *testing.T) {
	type row struct {
		T int64
		Y float64
	}
	s := loadText(t, inParquet([]row{{1000, 0.5}, {90000, 1.5}}, withArrowSchema(arrow.Millisecond))).Schema
	for _, content := range []string{
		inParquet([]row{{61, 0}}, withArrowSchema(arrow.Second)),
		inParquet([]row{{61e9, 0}}, withArrowSchema(arrow.Nanosecond)),
		"T\n0 days 00:01:01\n",
	} {
		expectPredicted(t, s, content, []float64{61000})
	}
}

// pyarrow wrote the file.
func TestFloat16ColumnsAreNumbers(t *testing.T) {
	d := mustLoad(t, options("testdata/float16.parquet"))
	expect(t, "rows", rowsOf(d.Train), [][]float64{{1.5, 0.5}, {-2, 3}})
}

// emptyPages writes a page of nulls as no bytes at all.
type emptyPages struct{ compress.Codec }

func (c emptyPages) Encode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Encode(dst, src)
}

func TestAPageOfNullsMayHaveNoBytes(t *testing.T) {
	content := inParquet([]struct{ X *float64 }{{nil}}, parquet.Compression(emptyPages{&parquet.Snappy}))
	expectPredicted(t, loadText(t, "X,y\n1,0.5\n3,1.5\n").Schema, content, []float64{2})
}
