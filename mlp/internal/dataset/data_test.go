package dataset

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func write(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Alone is the group of just this process.
type Alone struct{}

func (Alone) Rank() int                       { return 0 }
func (Alone) Size() int                       { return 1 }
func (Alone) Cores() int                      { return 2 }
func (Alone) Busy(work func() error) error    { return work() }
func (Alone) Allgather(block []byte) [][]byte { return [][]byte{block} }

func options(path string) *Options {
	return &Options{Path: path, Memory: 1 << 30, Normalize: true}
}

func mustLoad(t testing.TB, o *Options) *Dataset {
	t.Helper()
	d, err := Load(Alone{}, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

// rowsOf returns each row's inputs and then its targets, before scaling.
func rowsOf(s *sampler.Set) (rows [][]float64) {
	index, order := make([]int, s.Rows()), s.InOrder()
	order.Rows(index, 0)
	for _, i := range index {
		row := make([]float64, s.X.Columns+s.Y.Columns)
		s.X.Read(row, i)
		if s.Y.Columns > 0 {
			s.Y.Read(row[s.X.Columns:], i)
		}
		rows = append(rows, row)
	}
	return rows
}

func expect(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectError(t testing.TB, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want an error with %q, got %v", phrase, err)
		}
	}
}

func expectNote(t testing.TB, d *Dataset, phrase string) {
	t.Helper()
	if notes := strings.Join(slices.Concat(d.Notes, d.Warnings), "\n"); !strings.Contains(notes, phrase) {
		t.Errorf("no note has %q:\n%s", phrase, notes)
	}
}

func gzipped(content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return b.String()
}

const clean = "length,colour,mass,kind\n1.5,red,10,cat\n2.5,blue,NA,dog\n3.5,red,30,dog\n4.5,,20,cat\n"

var cleanRows = [][]float64{{1.5, 0, 1, 10, 0}, {2.5, 1, 0, 20, 1}, {3.5, 0, 1, 30, 1}, {4.5, 0, 0, 20, 0}}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t", "\n", "\r\n"))
	_, body, _ := strings.Cut(clean, "\n")
	for name, content := range map[string]string{
		"clean": clean, "gzip": gzipped(clean), "UTF-16": utf16, "byte-order mark": "\ufeff" + clean,
		"CRLF": with("\n", "\r\n"), "CR": with("\n", "\r"), "no last line end": strings.TrimSpace(clean),
		"tabs": with(",", "\t"), "semicolons": with(",", ";"), "bars": with(",", "|"),
		"decimal commas": with(",", ";", ".", ","),
		"padding":        with(",", " , "), "closing separators": with("\n", ",\n"),
		"quotes":      `"` + strings.TrimSuffix(with(",", `","`, "\n", "\"\n\""), `"`),
		"blank rows":  "\n\n" + with("cat\n", "cat\n\n,,,\n  \n"),
		"title":       "Animals seen in May\n\n" + clean,
		"long title":  "Animals, by kind,,\nSource: the zoo,,,\n,,,\n" + clean,
		"comment":     "# exported today\n" + clean,
		"no header":   body,
		"letter case": with("3.5,red,30,dog", "3.5,RED,30,Dog", "NA", "n/a"),
		"exponents":   with("1.5", "15e-1", "30", "+3.0E+01"),
	} {
		t.Run(name, func(t *testing.T) {
			d := mustLoad(t, options(write(t, "a.csv", content)))
			expect(t, "rows", rowsOf(d.Train), cleanRows)
			expect(t, "classes", d.Schema.Classes(), []string{"cat", "dog"})
		})
	}
}

func table(header string, rows int, row func(i int) string) string {
	var b strings.Builder
	b.WriteString(header)
	for i := range rows {
		b.WriteString(row(i) + "\n")
	}
	return b.String()
}

func TestBadFilesNameTheCause(t *testing.T) {
	long := table("a,b\n", 3000, func(i int) string { return fmt.Sprintf("%d.5,%d", i, i%2) })
	for _, c := range []struct{ content, phrases string }{
		{"", "is empty"},
		{"a,b\n", "has no rows"},
		{long + "oops,1\n", `line 3002, column "a"|"oops" is not a number`},
		{long + "1,2,3\n", "line 3002|more than the expected 2"},
		{long + "1\n", "line 3002|1 fields"},
		{long + "1e99,1\n", "line 3002|too large"},
		{long + "\"1,1\n", "line 3002|quote is not closed"},
		{"a,b\n\"$1,200\",0\n\"$3,400\",1\n", `line 2|"$1,200" is not a number`},
		{"a\tb\n1,200\t0\n3,400\t1\n", "decimals or thousands"},
		{"a,a,b\n1,2,3\n", `both named "a"`},
		{"a,b\n1,x\n2,x\n", "only one class"},
		{"a,b\n1,\n2,NA\n", "no row has a value"},
		{"b\n1.5\n2.5\n", "no usable input"},
		{gzipped(long)[:500], "truncated"},
		{"1 1:2\n0 1:x\n", "line 2|is not a number"},
		{"1 1:2\n0 3\n", "line 2|does not fit the form"},
		{"1 1:2 1:3\n", "given twice"},
		{"1 99999999999:2\n", "past the limit"},
		{"\x00\x00\x08\x02\x7f\xff\xff\xff\x7f\xff\xff\xff", "truncated"},
		{npy("<f4", "(99999999999, 99999999999)", false, nil), "truncated"},
		{npy("<U8", "(1, 2)", false, make([]byte, 64)), "not a plain number"},
		{npy("<f4", "(1, 2)", false, simd.As[byte]([]float32{float32(math.Inf(1)), 0.5})),
			`row 1, column "1"|too large`},
		{"PAR1\x15 and no more", "truncated or damaged"},
	} {
		_, err := Load(Alone{}, options(write(t, "bad.csv", c.content)))
		expectError(t, err, append(strings.Split(c.phrases, "|"), "bad.csv")...)
	}
	o := options(write(t, "a.csv", clean))
	o.Targets = []string{"weight"}
	_, err := Load(Alone{}, o)
	expectError(t, err, `no column "weight"`, `"length", "colour"`)
}

func TestTheTargetChoosesTheLoss(t *testing.T) {
	for _, c := range []struct {
		values        []string
		asked, loss   kernels.Loss
		outputs, many int
	}{
		{[]string{"0.5", "1.5", "2"}, "", kernels.MSE, 1, 1},
		{[]string{"3", "5", "9"}, "", kernels.MSE, 1, 1},
		{[]string{"3", "5", "9"}, kernels.CrossEntropy, kernels.CrossEntropy, 3, 1},
		{[]string{"0", "1", "2"}, "", kernels.CrossEntropy, 3, 1},
		{[]string{"0", "1", "2"}, kernels.MSE, kernels.MSE, 1, 1},
		{[]string{"-1", "+1"}, "", kernels.CrossEntropy, 2, 1},
		{[]string{"no", "yes"}, kernels.BinaryCrossEntropy, kernels.BinaryCrossEntropy, 1, 1},
		{[]string{"0.2", "0.9"}, kernels.BinaryCrossEntropy, kernels.BinaryCrossEntropy, 1, 1},
		{[]string{"0,1", "1,0"}, "", kernels.CrossEntropy, 2, 2},
		{[]string{"0,1", "1,1"}, "", kernels.BinaryCrossEntropy, 2, 2},
		{[]string{"0,1.5", "2,1"}, "", kernels.MSE, 2, 2},
	} {
		line := func(i int) string { return fmt.Sprint(i, ".5,", c.values[i%len(c.values)]) }
		o := options(write(t, "a.csv", table("", 30, line)))
		o.Loss, o.Targets = c.asked, []string{"2", "3"}[:c.many]
		s := mustLoad(t, o).Schema
		expect(t, fmt.Sprint(c.values, c.asked), []any{s.Loss, s.OutputWidth()}, []any{c.loss, c.outputs})
	}
}

func TestIdentifiersDoNotBecomeInputs(t *testing.T) {
	defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
	lines.ChunkBytes = 1 << 16
	for _, rows := range []int{2000, 5 * frame.MaxWords} {
		d := mustLoad(t, options(write(t, "a.csv", table("id,name,town,x,y\n", rows, func(i int) string {
			return fmt.Sprintf("%d,person%d,town%d,%d,%d", i, i, i%300, i%7, i%2)
		}))))
		expect(t, "inputs", d.Schema.InputWidth(), maxCategories+1)
		expectNote(t, d, `column "id": ignored`)
		expectNote(t, d, `column "name": ignored`)
	}
}

func TestRowsWithoutATargetAreCounted(t *testing.T) {
	d := mustLoad(t, options(write(t, "a.csv", strings.Replace(clean, "2.5,", "9,red,9,\n9,red,9,NA\n2.5,", 1))))
	expect(t, "rows", rowsOf(d.Train), cleanRows)
	expectNote(t, d, "2 rows without a target")
}

func TestScalingIsFittedOnTrainingRowsOnly(t *testing.T) {
	line := func(i int) string { return fmt.Sprint(1700000000+i*i%1009, ",", float64(i)/8) }
	o := options(write(t, "a.csv", table("x,y\n", 1000, line)))
	o.Validation.Share = func(bool) float64 { return 0.3 }
	d := mustLoad(t, o)
	for j, c := range []schema.Column{d.Schema.Inputs[0], d.Schema.Targets[0]} {
		var sum, squares float64
		for _, row := range rowsOf(d.Train) {
			x := (row[j] - c.Centre) * c.Scale
			sum, squares = sum+x, squares+x*x
		}
		if math.Abs(sum) > 1e-5 || math.Abs(squares-700) > 1e-5 {
			t.Errorf("column %s has the sum %v and the sum of squares %v in 700 rows", c.Name, sum, squares)
		}
	}
}

func TestShardsChunksAndMappingChangeNothing(t *testing.T) {
	defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
	row := func(i int) string { return fmt.Sprintf("%d.25,\"two\nlines \"\"%d\"\"\",%d", i, i%5, i%3) }
	whole := mustLoad(t, options(write(t, "a.csv", table("a,b,c\n", 200, row))))

	lines.ChunkBytes = 100
	first := write(t, "part-0.csv", table("a,b,c\n", 120, row))
	second := table("C,a,b\n", 80, func(i int) string { r := row(120 + i); return r[len(r)-1:] + "," + r[:len(r)-2] })
	if err := os.WriteFile(strings.Replace(first, "-0", "-1", 1)+".gz", []byte(gzipped(second)), 0o600); err != nil {
		t.Fatal(err)
	}
	o := options(filepath.Join(filepath.Dir(first), "part-*"))
	o.Memory = 1
	parts := mustLoad(t, o)
	expect(t, "rows", rowsOf(parts.Train), rowsOf(whole.Train))
	expect(t, "schema", parts.Schema, whole.Schema)
	expect(t, "fingerprint", parts.Fingerprint, whole.Fingerprint)
	expectNote(t, parts, "mapped from a file")
}

func applyTo(path string, s *schema.Schema, withTargets bool) (*Dataset, error) {
	if withTargets {
		return ForScoring(Alone{}, options(path).Source, s)
	}
	return ForPredicting(Alone{}, options(path).Source, s, nil)
}

func apply(t *testing.T, s *schema.Schema, content string, withTargets bool) ([][]float64, error) {
	t.Helper()
	d, err := applyTo(write(t, "new.csv", content), s, withTargets)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	return rowsOf(d.Test), nil
}

func TestASchemaAppliesToNewFiles(t *testing.T) {
	s := mustLoad(t, options(write(t, "a.csv", clean))).Schema
	for _, content := range []string{
		"note,MASS,colour,length\nx,7,green,1\ny,,Red,2\n",
		"1,green,7\n2,red,\n",
		"1,green,7,\n2,red,,bird\n",
	} {
		rows, err := apply(t, s, content, false)
		expect(t, content, []any{rows, err}, []any{[][]float64{{1, 0, 0, 7}, {2, 0, 1, 20}}, nil})
	}
	_, err := apply(t, s, "length,colour\n1,red\n", false)
	expectError(t, err, `lacks the model's 1 column "mass"`)
	_, err = apply(t, s, "length,colour,mass\n1,red,heavy\n", false)
	expectError(t, err, `line 2, column "mass"`)
	_, err = apply(t, s, "length,colour,mass,kind\n1,red,2,bird\n", true)
	expectError(t, err, `none of the classes "bird" is one of the model's`)
}

func TestLIBSVM(t *testing.T) {
	defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
	lines.ChunkBytes = 16
	want := [][]float64{{0.5, 0, 2, 1}, {0, -1, 0, 0}, {0, 0, 0, 1}}
	for _, content := range []string{
		"+1 1:0.5 3:2\n-1 2:-1\n+1\n",
		"1 0:0.5 2:2\n-1 1:-1\n1\n",
		"# made by hand\r\n+1\tqid:7\t1:.5\t3:2 # first\r\n\r\n-1 qid:7 2:-1 \r\n+1 qid:8",
	} {
		expect(t, content, rowsOf(mustLoad(t, options(write(t, "a", content))).Train), want)
	}
	// Index 0 appears only in the last chunk, and then not at all in a later file.
	d := mustLoad(t, options(write(t, "a", strings.Repeat("1 1:1 2:2\n0 1:3\n", 10)+"1 0:5 2:1\n")))
	expect(t, "the first row", rowsOf(d.Train)[0], []float64{0, 1, 2, 1})
	rows, err := apply(t, d.Schema, "0 1:7 9:9\n", true)
	expect(t, "a later file", []any{rows, err}, []any{[][]float64{{0, 7, 0, 0}}, nil})
}

func TestTheSplitSuitsAFileSortedByClass(t *testing.T) {
	o := options(write(t, "a.csv", table("x,y\n", 300, func(i int) string { return fmt.Sprint(i, ".5,class", i/100) })))
	o.Validation.Share = func(bool) float64 { return 0.1 }
	d, classes := mustLoad(t, o), make([]int, 3)
	for _, row := range rowsOf(d.Validation) {
		classes[int(row[1])]++
		if slices.ContainsFunc(rowsOf(d.Train), func(other []float64) bool { return other[0] == row[0] }) {
			t.Errorf("row %v is on both sides", row)
		}
	}
	expect(t, "held-out rows by class", classes, []int{10, 10, 10})
}

func namesOf(s *schema.Schema) (names []string) {
	for _, c := range slices.Concat(s.Inputs, s.Targets) {
		names = append(names, c.Name)
	}
	return names
}

func TestHeadersThatOtherProgramsWrite(t *testing.T) {
	for _, c := range []struct{ first, row, names string }{
		{"a,tags,y", `%d.5,"red;big",%d`, "a tags y"},
		{"a,route,y", "%d.5,A|B,%d", "a route y"},
		{"Mass, by day\na;y", "%d,5;%d", "a y"},
		{",0,1,2", "%d,0.5,0.5,%d", "0 1 2"},
		{"0,1,2,target", "%d,5,5,class%d", "0 1 2 target"},
		{"0,1,target", "%d.5,5,class%d", "0 1 target"},
		{"0,1,target", "%d,5,%d", "0 1 target"},
		{"0,1,2,class0", "%d,5,5,class%d", "1 2 3 4"},
		{"0,1,rare", "%d,5,class%d", "1 2 3"},
		{`"a" "y"`, `"%d" 0.5 %d`, "a y"},
		{"Some title", "%d.5 0.5 %d", "1 2 3"},
		{"Some title\nid a y", "%d 0.5 %d", "a y"},
	} {
		line := func(i int) string { return fmt.Sprintf(c.row, i, i%2) }
		d := mustLoad(t, options(write(t, "a.csv", table(c.first+"\n", 60, line))))
		expect(t, c.first, strings.Join(namesOf(d.Schema), " "), c.names)
	}
}

func TestALIBSVMLabelWithAnExponent(t *testing.T) {
	d := mustLoad(t, options(write(t, "a", "5e-01 1:1 2:2\n1.5 2:3\n2 1:4\n")))
	expect(t, "rows", rowsOf(d.Train), [][]float64{{1, 2, 0.5}, {0, 3, 1.5}, {4, 0, 2}})
}

func TestTargetsInAnyOrder(t *testing.T) {
	o := options(write(t, "a.csv", "a,b,x,c\n1,2,3,4\n9,,9,9\n5,6,7,8\n"))
	o.Targets = []string{"c", "a", "b"}
	expect(t, "rows", rowsOf(mustLoad(t, o).Train), [][]float64{{3, 4, 1, 2}, {7, 8, 5, 6}})
}
