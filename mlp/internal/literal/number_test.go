package literal

import (
	"math"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestScanAgreesWithStrconvWhateverFollows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`-?[0-9]{1,3}\.0{0,3}[0-9]{0,27}`).Draw(t, "word")
		f := NumberFormat{Rough: rapid.Bool().Draw(t, "rough")}
		want, _ := strconv.ParseFloat(word, 64)
		alone, _, isRead := f.Scan([]byte(word), 0)
		x, end, ok := f.Scan([]byte(word+strings.Repeat(",1234567", 4)), 0)
		if ok != isRead || x != alone || (ok && end != len(word)) || (!ok && len(word) < 16) {
			t.Fatalf("it is %v, %v alone, and %v, %v up to %d among others", alone, isRead, x, ok, end)
		}
		isNear := f.Rough && math.Abs(x-want) <= 0x1p-52*math.Abs(want)
		if ok && x != want && !isNear {
			t.Fatalf("it is read as %v", x)
		}
	})
}
