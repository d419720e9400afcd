package data

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

func TestAnEpochUsesEachRowOnce(t *testing.T) {
	defer func(window, block int) { windowBytes, blockBytes = window, block }(windowBytes, blockBytes)
	windowBytes, blockBytes = 96, 8
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 600).Draw(t, "rows")
		rows := split{rows: n, seed: rapid.Uint64().Draw(t, "seed")}
		if rapid.Bool().Draw(t, "listed") {
			for row, isHeld := range rapid.SliceOfN(rapid.Bool(), n-1, n-1).Draw(t, "held rows") {
				if isHeld {
					rows.hold(row, row+1)
				}
			}
		} else {
			rows.held = rapid.IntRange(0, n-1).Draw(t, "held")
		}
		samples, all := kernels.Samples{X: simd.NewTable(simd.Uint8, n, 1)}, make([]int, n)
		kept := (&Set{Samples: samples, split: rows}).Shuffled(rows.seed, 3)
		held := (&Set{Samples: samples, split: rows, heldOut: true}).InOrder()
		kept.Rows(all[rows.held:], 0)
		held.Rows(all[:rows.held], 0)
		for i, row := range all {
			if rows.isHeld(row) != (i < rows.held) {
				t.Fatalf("isHeld is wrong about row %d", row)
			}
		}
		if slices.Sort(all); len(slices.Compact(all)) != n || all[0] != 0 || all[n-1] != n-1 {
			t.Fatalf("the rows are %v", all)
		}
	})
}

func TestShufflingIsEven(t *testing.T) {
	for _, n := range []int{5, 100, 5000} {
		const epochs, bins = 20000, 5
		var pairs [bins][bins]float64
		for epoch := range epochs {
			key := mix(1, uint64(epoch))
			two := []int{0, 1}
			permute(two, n, key)
			pairs[two[0]*bins/n][two[1]*bins/n]++
		}
		for i := range bins * bins {
			others := float64(n / bins)
			if i/bins == i%bins {
				others--
			}
			if got, want := pairs[i/bins][i%bins], epochs*others/float64(n-1)/bins; math.Abs(got-want) > 0.2*want {
				t.Errorf("of %d rows, the first two fall in parts %d and %d %v times, not about %v", n, i/bins, i%bins, got, want)
			}
		}
	}
}

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"0", "-1.5", "1e-07", ".5", "5.", "9007199254740993", "0.000000000000000000001234", "1e+308", "-", "1.2.3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseFloat(text, 64)
		if strings.Trim(text, "0123456789+-.eE") != "" || math.IsInf(want, 0) {
			return
		}
		exact, ok := numberFormat{}.parse([]byte(text))
		rough, _ := numberFormat{rough: true}.parse([]byte(text))
		if wanted := err == nil && !strings.ContainsAny(text, "_xX"); ok != wanted || ok && (exact != want || math.Abs(rough-want) > 1e-15*math.Abs(want)) {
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
		defer func(old int64) { chunkBytes = old }(chunkBytes)
		chunkBytes = 64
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
