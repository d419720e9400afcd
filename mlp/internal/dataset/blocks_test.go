package dataset

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

func openBlocks(o *Options, window int) (*Blocks, *Dataset, error) {
	b, err := OpenBlocks(frame.Alone{}, o.Source, Streaming{Use: new(true), Window: window}, o.FirstRows)
	if err != nil {
		return nil, nil, err
	}
	d, err := b.Load(frame.Alone{}, o)
	return b, d, err
}

func mustOpenBlocks(t *testing.T, o *Options, window int) (*Blocks, *Dataset) {
	t.Helper()
	b, d, err := openBlocks(o, window)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return b, d
}

// textsOf spells each row of a set with its list, if it has one.
func textsOf(s *sampler.Set) (texts []string) {
	if s == nil {
		return nil
	}
	for row, values := range rowsOf(s) {
		if s.Sparse != nil {
			index := make([]int32, s.Sparse.Length(row))
			values = make([]float64, len(index))
			s.Sparse.Expand(row, index, values)
			texts = append(texts, fmt.Sprint(index, values, s.Y.At(row, 0)))
		} else {
			texts = append(texts, fmt.Sprint(values))
		}
	}
	return texts
}

// numberedSources has 3,000 different rows in each format.
func numberedSources(t *testing.T) map[string]string {
	const rows = 3000
	var pairs []pair
	var byRow, byColumn []float32
	for i := range rows {
		pairs = append(pairs, pair{float32(i), float32(i%7) / 2})
		byRow = append(byRow, pairs[i].X, pairs[i].Y)
	}
	for column := range 2 {
		for i := range rows {
			byColumn = append(byColumn, byRow[2*i+column])
		}
	}
	shards := map[string]string{}
	for k := range 30 {
		text := table("x,y\n", rows/30, func(i int) string { return fmt.Sprint(100*k+i, ",", i%7, ".5") })
		if k%2 == 0 {
			text = gzipped(text)
		}
		shards[fmt.Sprint("part-", k)] = text
	}
	notes := []string{"plain", `"two` + "\n" + `lines, ""quoted"""`, `5" nail`, `"ends,` + "\n" + `"`}
	noted := func(i int) string { return fmt.Sprint(i, ",", notes[i*i%11%4], ",", i%7, ".5") }
	listed := func(i int) string { return fmt.Sprint(i%3, " ", i%50, ":", i+1, " 900:2") }
	return map[string]string{
		"CSV":         write(t, "a", strings.TrimSpace(table("title\n\nx,note,y\n", rows, noted))),
		"shards":      writeFolder(t, shards),
		"LIBSVM":      write(t, "a", table("", rows, listed)),
		"tokens":      write(t, "a", table("", rows, func(i int) string { return fmt.Sprint(i%3, " | 4 ", i, " 9") })),
		"npy":         write(t, "a", npy("<f4", "(3000, 2)", false, simd.As[byte](byRow))),
		"Fortran npy": write(t, "a", npy("<f4", "(3000, 2)", true, simd.As[byte](byColumn))),
		"Parquet":     write(t, "a", inParquet(pairs, parquet.MaxRowsPerRowGroup(170), parquet.PageBufferSize(256))),
	}
}

func TestBlocksAndValidationHaveEachRowOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, path := range numberedSources(t) {
		for _, last := range []bool{false, true} {
			o := options(path)
			o.Validation = Validation{Share: aFifth, Last: last}
			b, d := mustOpenBlocks(t, o, 1<<20)
			whole, err := ForScoring(frame.Alone{}, o.Source, d.Schema)
			if err != nil {
				t.Fatal(err)
			}
			got := textsOf(d.Validation)
			if len(got) < 500 || len(got) > 700 || math.Abs(float64(b.Rows+len(got)-3000)) > 30 {
				t.Errorf("%s: %d rows are held out, and about %d are not", name, len(got), b.Rows)
			}
			var arena frame.Arena
			size := 1 + random.Int64N(b.Bytes/8)
			for start := int64(0); start < b.Bytes; start += size {
				arena.Reset()
				block, err := b.Read([]input.Span{{Start: start, End: min(start+size, b.Bytes)}}, size/2, &arena)
				if err != nil {
					t.Fatalf("%s: %v", name, err)
				}
				got = append(got, textsOf(block.Set)...)
			}
			want := textsOf(whole.Test)
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Errorf("%s in blocks of %d bytes has %d rows, which are not its %d", name, size, len(got), len(want))
			}
			whole.Close()
		}
	}
}

// FuzzBlocks has text give the same rows in blocks as whole, unless one of the two readings refuses it.
func FuzzBlocks(f *testing.F) {
	f.Add("x,note,y\r\n1,\"a\nb\",2.5\r\n\r\n3,\"\"\"\",4\r\n5,6\" nail,7", uint8(3))
	f.Add("1 3:4\n# note\n0 1:2 7:1\n", uint8(1))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		o := options(write(t, "a", text))
		b, d, err := openBlocks(o, 1<<20)
		if err != nil || len(text) > 256 { // beyond the first look for quotes, their sides are a guess
			return
		}
		defer d.Close()
		rows := 0
		for start := int64(0); start < b.Bytes; start += 1 + int64(size) {
			span := input.Span{Start: start, End: min(start+1+int64(size), b.Bytes)}
			block, err := b.Read([]input.Span{span}, 0, new(frame.Arena))
			if err != nil {
				return
			}
			rows += len(textsOf(block.Set))
		}
		if rows != d.Train.Rows() {
			t.Errorf("the blocks have %d rows, and the sample of all has %d", rows, d.Train.Rows())
		}
	})
}

func TestSmallClassesOfSortedDataAreFound(t *testing.T) {
	const rows = 100_000
	for _, names := range [][]string{{"ant", "bee", "cat", "dog", "elk"}, {"0", "1", "2", "3", "4"}} {
		o := options(write(t, "a", table("x,y\n", rows, func(i int) string {
			class, _ := slices.BinarySearch([]int{33_333, 33_335, 77_777, 77_778}, i)
			return fmt.Sprint(i%10, ",", names[class])
		})))
		b, d := mustOpenBlocks(t, o, 1<<16)
		expect(t, "the classes", d.Schema.Classes(), names)
		if b.Runs != 5 || d.Train.Rows() > rows/10 {
			t.Errorf("%d runs, by a sample of %d rows", b.Runs, d.Train.Rows())
		}
	}
}

func TestABadRowOfABlockOrSampleHasItsLine(t *testing.T) {
	const rows = 50_000
	for bad, phrase := range map[string]string{
		"oops,1": `line 31417, column "x": "oops" is not a number`,
		"1,2,3":  "line 31417: there are more than",
		"1,oops": `"y": "oops" is not a`,
	} {
		o := options(write(t, "a.csv", table("x,y\n", rows, func(i int) string {
			if i == 31415 {
				return bad
			}
			return fmt.Sprint(i%100, ",", i%2)
		})))
		b, _ := mustOpenBlocks(t, o, 1<<12)
		spans := []input.Span{{Start: 100, End: 200}, {Start: b.Bytes / 2, End: b.Bytes}}
		_, err := b.Read(spans, 0, new(frame.Arena))
		expectError(t, b.Explain(spans, 0, err), "a.csv", "31417", phrase)
		_, _, err = openBlocks(o, 1<<24)
		expectError(t, err, "a.csv", "31417", phrase)
	}

	values := make([]float32, 2*rows)
	for i := range values {
		values[i] = float32(i%17) / 3
	}
	values[2*31415] = float32(math.Inf(1))
	o := options(write(t, "a.npy", npy("<f4", "(50000, 2)", false, simd.As[byte](values))))
	b, _ := mustOpenBlocks(t, o, 1<<12)
	spans := []input.Span{{Start: b.Bytes / 2, End: b.Bytes}}
	expectError(t, b.Explain(spans, 0, nil), "a.npy, row 31416", "too large")
	o.Validation.Share = aFifth
	_, _, err := openBlocks(o, 1<<24)
	expectError(t, err, "a.npy, row 31416", "too large")
}

func TestUnusualCellsAreSeenWhereverTheyAre(t *testing.T) {
	for _, element := range []simd.Element{simd.Float32, simd.Float64} {
		cells := simd.NewTable(element, 3, 7)
		for at := range 21 {
			for x, want := range map[float64]bool{math.NaN(): true, -1e39: true, -1e38: false, 0: false} {
				cells.Set(at/7, at%7, x)
				if hasUnusualCell(cells) != want {
					t.Fatalf("%v in cell %d of type %d is misjudged", x, at, element)
				}
			}
			cells.Set(at/7, at%7, 1)
		}
	}
}

func TestDataIsStreamedIfItDoesNotFitAndCanBeCut(t *testing.T) {
	text := table("x,y\n", 20_000, func(i int) string { return fmt.Sprint(i, ",", i%2) })
	open := func(content string, fits int) (*Blocks, error) {
		o := options(write(t, "a", content))
		return OpenBlocks(frame.Alone{}, o.Source, Streaming{Fits: fits, Window: 1 << 14}, o.FirstRows)
	}
	for fits, want := range map[int]bool{100_000: true, 400_000: false} {
		if b, err := open(text, fits); err != nil || (b != nil) != want {
			t.Errorf("with room for %d bytes: %v, %v", fits, b, err)
		}
	}
	_, err := open(gzipped(text), 1000)
	expectError(t, err, "cannot be cut", "split it")
	_, err = open(zipped("a.csv", text), 1000)
	expectError(t, err, "zip", "unpack it")
}
