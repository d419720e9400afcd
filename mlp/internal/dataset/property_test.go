package dataset

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp/internal/format/lines"
	"github.com/convoy/convoy/mlp/internal/literal"
)

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{
		"0", "-1.5", "1e-07", ".5", "5.", "9007199254740993", "0.000000000000000000001234", "1e+308", "-", "1.2.3",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseFloat(text, 64)
		if strings.Trim(text, "0123456789+-.eE") != "" || math.IsInf(want, 0) {
			return
		}
		exact, ok := literal.NumberFormat{}.Parse([]byte(text))
		rough, _ := literal.NumberFormat{Rough: true}.Parse([]byte(text))
		wanted := err == nil && !strings.ContainsAny(text, "_xX")
		if ok != wanted || (ok && (exact != want || math.Abs(rough-want) > 1e-15*math.Abs(want))) {
			t.Errorf("%q reads as %v (%v) and roughly as %v, not as %v (%v)", text, exact, ok, rough, want, err)
		}
	})
}

// fuzzReader checks that any file either loads into finite samples, or gives an error that names it.
func fuzzReader(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	path := write(f, "fuzzed", "")
	f.Fuzz(func(t *testing.T, content []byte) {
		defer func(old int64) { lines.ChunkBytes = old }(lines.ChunkBytes)
		lines.ChunkBytes = 64
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		o := options(path)
		if strings.HasPrefix(string(content), "PAR1") {
			o.Ignore = []string{"4"}
		}
		d, err := Load(Alone{}, o)
		if err != nil {
			expectError(t, err, "fuzzed")
			return
		}
		defer d.Close()
		for _, row := range rowsOf(d.Train) {
			if slices.ContainsFunc(row, func(x float64) bool { return !(math.Abs(x) <= math.MaxFloat32) }) {
				t.Fatalf("a row is %v", row)
			}
		}
		if err := d.Schema.Validate(); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzCSV(f *testing.F) {
	fuzzReader(f, clean, "title\n\"a\";\"b\"\"\"\r\n1,5;\"x\ny\"\r\n2;z", "1 2 0\n3\t4 1\n", gzipped(clean),
		zipped("a", clean), inZstd(clean), "d;y\n01/02/2024 1:05 PM;1.234,5\n13/02/2024;−2\nTotal;1.232,5\n")
}

func FuzzLIBSVM(f *testing.F) {
	fuzzReader(f, "+1 qid:3 1:0.5 3:2 # note\n-1 0:-1e3\n", "1:2 1:5\n0:1 2:1\n")
}

func FuzzArrays(f *testing.F) {
	x := npy("<f2", "(2, 2)", true, []byte{0, 60, 0, 64, 0, 0, 0, 60})
	fuzzReader(f, x, npz("x", x, "y", x), idx([]uint32{2, 2}, 1, 0, 2, 1))
}

func FuzzParquet(f *testing.F) { fuzzReader(f, animalsInParquet()) }
