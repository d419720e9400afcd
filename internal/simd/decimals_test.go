package simd

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var shortDecimal = regexp.MustCompile(`^-?(\d+\.?\d*|\.\d+)$`)

// checkDecimals checks that each scanner reads just the short decimals that start a line, and as strconv does.
func checkDecimals(t rapid.TB, line string, room int) {
	line, _, _ = strings.Cut(line, "\n")
	var want []float64
	wantNext := 0
	for field := range strings.SplitSeq(line, ",") {
		if len(want) == room || len(field) >= decimalBytes || !shortDecimal.MatchString(field) {
			break
		}
		x, _ := strconv.ParseFloat(field, 64)
		want = append(want, x)
		wantNext += len(field) + 1
	}
	text := []byte(line + "\n" + strings.Repeat("7,", decimalBytes))
	for _, isa := range Available() {
		got := make([]float64, room)
		n, next := NewDecimalScanner(isa, ',', '\n', '.').Scan(got, text, 0)
		if isa == Portable && n == 0 && next == 0 {
			continue
		}
		if n != len(want) || next != wantNext {
			t.Fatalf("%s reads %d fields of %q up to %d, not %d up to %d", isa, n, line, next, len(want), wantNext)
		}
		for i := range want {
			if math.Float64bits(got[i]) != math.Float64bits(want[i]) {
				t.Fatalf("%s reads field %d of %q as %v", isa, i, line, got[i])
			}
		}
	}
}

func TestShortDecimalsAreReadExactly(t *testing.T) {
	decimal := rapid.StringMatching(`-?[0-9]{0,9}\.?[0-9]{1,9}`)
	field := rapid.OneOf(decimal, decimal, decimal, rapid.StringMatching(`[-.0-9/:e ]{0,4}`))
	rapid.Check(t, func(r *rapid.T) {
		fields := rapid.SliceOf(field).Draw(r, "fields")
		room := rapid.IntRange(0, 8).Draw(r, "room")
		for i := range fields {
			checkDecimals(r, strings.Join(fields[i:], ","), room)
		}
	})
}

func FuzzDecimals(f *testing.F) {
	for _, seed := range []string{"999999999999999,-0,.5,5.,.00000000000001", "1234567890123456", "1.2.3", "-", "1-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) { checkDecimals(t, line, 8) })
}

func TestDecimalsAreNotLoadedPastTheText(t *testing.T) {
	text := []byte(strings.Repeat("1,", 20))
	for _, isa := range Available() {
		if _, next := NewDecimalScanner(isa, ',', '\n', '.').Scan(make([]float64, 20), text[:18], 0); next > 4 {
			t.Errorf("%s reads on to %d", isa, next)
		}
	}
}
