package simd

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var decimalPattern = regexp.MustCompile(`^-?(\d+\.?\d*|\.\d+)$`)

// valueOf returns that of a field, if it is a short or a long decimal. Only a rough one may differ from strconv's.
func valueOf(field string, rough bool) (float64, bool) {
	x, _ := strconv.ParseFloat(field, 64)
	if len(field) < decimalBytes || !decimalPattern.MatchString(field) {
		return x, decimalPattern.MatchString(field)
	}
	before, after, hasMark := strings.Cut(strings.TrimPrefix(field, "-"), ".")
	whole, err := strconv.ParseInt(before+after, 10, 64)
	switch {
	case !hasMark || len(before+after) > longDigits || err != nil || whole >= 922e16:
		return 0, false
	case whole < 1<<53:
		return x, true
	}
	return math.Copysign(float64(whole)/math.Pow10(len(after)), x), rough
}

// checkDecimals checks that each scanner reads just the decimals that start a line.
func checkDecimals(t rapid.TB, line string, room int, rough bool) {
	line, _, _ = strings.Cut(line, "\n")
	margin := strings.Repeat("7,", decimalBytes)
	var want []float64
	wantNext := len(margin)
	for field := range strings.SplitSeq(line, ",") {
		x, isDecimal := valueOf(field, rough)
		if len(want) == room || !isDecimal {
			break
		}
		want = append(want, x)
		wantNext += len(field) + 1
	}
	text := []byte(margin + line + "\n" + margin)
	for _, isa := range Available() {
		got := make([]float64, room)
		n, next := NewDecimalScanner(isa, ',', '\n', '.', rough).Scan(got, text, len(margin))
		if isa == Portable && n == 0 && next == len(margin) {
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

func TestDecimalsAreReadExactly(t *testing.T) {
	decimal := rapid.StringMatching(`-?[0-9]{0,9}\.?[0-9]{1,9}`)
	long := rapid.StringMatching(`-?([0-9]{0,3}\.0{0,2}[0-9]{14,19}|[0-9]{12,18}\.?[0-9]{0,4})`)
	field := rapid.OneOf(decimal, decimal, long, long, rapid.StringMatching(`[-.0-9/:e ]{0,4}`))
	rapid.Check(t, func(r *rapid.T) {
		fields := rapid.SliceOf(field).Draw(r, "fields")
		room := rapid.IntRange(0, 8).Draw(r, "room")
		for i := range fields {
			checkDecimals(r, strings.Join(fields[i:], ","), room, i%2 == 0)
		}
	})
}

func FuzzDecimals(f *testing.F) {
	for _, seed := range []string{"999999999999999,-0,.5,5.,.00000000000001", "1234567890123456", "1.2.3", "-", "1-"} {
		f.Add(seed)
	}
	f.Add("9.219999999999999999,-.00000000000000000001,9.220000000000000000")
	f.Fuzz(func(t *testing.T, line string) { checkDecimals(t, line, 8, true) })
}

func TestDecimalsAreNotLoadedPastTheText(t *testing.T) {
	text := []byte(strings.Repeat("1,", 20))
	for _, isa := range Available() {
		if _, next := NewDecimalScanner(isa, ',', '\n', '.', true).Scan(make([]float64, 20), text[:18], 0); next > 4 {
			t.Errorf("%s reads on to %d", isa, next)
		}
		long := []byte(strings.Repeat("0.123456789012345,", 3))
		for _, at := range []int{0, 36} { // too near the start, and the end
			if n, _ := NewDecimalScanner(isa, ',', '\n', '.', true).Scan(make([]float64, 3), long, at); n > 0 {
				t.Errorf("%s reads a long decimal at %d", isa, at)
			}
		}
	}
}
