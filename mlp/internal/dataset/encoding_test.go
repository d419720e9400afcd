package dataset

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"pgregory.net/rapid"

	"github.com/convoy/convoy/mlp/internal/frame"
)

// encoded loads a table whose rows a function writes, with the full encoding.
func encoded(t *testing.T, header string, rows, bins int, row func(i int) string) *Dataset {
	t.Helper()
	text := []byte(header + ",y\n")
	for i := range rows {
		text = fmt.Appendf(text, "%s,%d.5\n", row(i), i%7)
	}
	o := options(write(t, "a.csv", string(text)))
	o.Encoding = &Encoding{Bins: bins}
	d := mustLoad(t, o)
	expect(t, "validity", d.Schema.Validate(), nil)
	return d
}

func TestATypoInTrainingChangesNoScale(t *testing.T) {
	d := encoded(t, "x", 1000, 4, func(i int) string {
		if i == 500 {
			return "1e9"
		}
		return fmt.Sprint(i % 100)
	})
	c := d.Schema.Inputs[0]
	expect(t, "clip", c.Clip, []float64{0, 99})
	expect(t, "edges", c.Edges, []float64{0, 25, 50, 75, 99, 148})
	expect(t, "deviation", math.Round(1/c.Scale), 29.0)
	expect(t, "stored columns", d.Train.X.Columns, 1)
}

func TestMostlyZerosKeepBinsForTheRest(t *testing.T) {
	d := encoded(t, "x", 2000, 8, func(i int) string { return fmt.Sprint(max(i-1900, 0)) })
	expect(t, "bins", d.Schema.Inputs[0].Bins(), 8)
}

func TestOnlyColumnsWithGapsHaveIndicators(t *testing.T) {
	d := encoded(t, "whole,gappy,ticked", 4, 0, func(i int) string {
		return []string{"1,5,1", "2,,1", "3,6,", "4,9,1"}[i]
	})
	expect(t, "rows", rowsOf(d.Train)[1:3], [][]float64{{2, 6, 1, 1, 0, 1.5}, {3, 6, 0, 1, 1, 2.5}})
}

func TestTimesGetTheCyclesThatTheyShow(t *testing.T) {
	for want, step := range map[string]time.Duration{
		"(trend)":                      time.Minute,
		"(trend, hour)":                time.Hour,
		"(trend, hour, weekday)":       5 * time.Hour,
		"(trend, weekday)":             24 * time.Hour,
		"(trend, month)":               7 * 24 * time.Hour,
		"(trend, hour, weekday, month": 101 * time.Hour,
	} {
		expectNote(t, encoded(t, "when", 200, 0, func(i int) string {
			return time.Unix(1.6e9, 0).UTC().Add(time.Duration(i) * step).Format(time.DateTime)
		}), want)
	}
}

func TestManyCategoriesAreStoredAsIndices(t *testing.T) {
	d := encoded(t, "shop,size,order", 3000, 0, func(i int) string { return fmt.Sprintf("s%d,z%d,o%d", i%900, i%3, i) })
	expect(t, "inputs", d.Schema.InputWidth(), 903)
	expect(t, "stored columns", d.Train.X.Columns, 2)
	expect(t, "entries of a row", d.Train.Sparse.Longest, 2)
	expectNote(t, d, "like an identifier")
}

func TestVariantsKeepToTheCommonestCategories(t *testing.T) {
	text := "shop,y\n"
	for i := range 600 {
		text += fmt.Sprintf("s%d,%d.5\n", i%150, i%7)
	}
	o := options(write(t, "a.csv", text))
	o.Encoding = &Encoding{}
	o.VariantBy = "shop"
	expect(t, "variants", mustLoad(t, o).Schema.Variants(), maxCategories)
}

func TestHeldOutRowsChooseNoEdge(t *testing.T) {
	text := "x,y\n"
	for i := range 200 {
		text += fmt.Sprintf("%d,%d.5\n", i, i%7)
	}
	o := options(write(t, "a.csv", text))
	o.Encoding = &Encoding{Bins: 2}
	o.Validation = Validation{Share: func(bool) float64 { return 0.5 }, Last: true}
	expect(t, "edges", mustLoad(t, o).Schema.Inputs[0].Edges, []float64{0, 49, 99})
}

func TestAnySpreadIsSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.Map(rapid.Float32(), func(x float32) float64 { return float64(x) })
		sorted := rapid.SliceOfN(rapid.OneOf(number, rapid.Just(0.0)), 2, 300).Draw(t, "numbers")
		slices.Sort(sorted)
		bins := rapid.IntRange(0, 40).Draw(t, "bins")
		s := spreadOf(sorted, bins)
		inRange := frame.Count(sorted, func(x float64) bool { return x >= s.Low && x <= s.High })
		ascend := slices.IsSorted(s.Edges) && len(slices.Compact(slices.Clone(s.Edges))) == len(s.Edges)
		if !ascend || len(s.Edges) > bins+3 || inRange != len(sorted) || !(s.Deviation >= 0) {
			t.Fatalf("%+v", s)
		}
	})
}

func TestColumnsThatTellOfTheTargetWeighMore(t *testing.T) {
	d := encoded(t, "telling,idle,kind,other", 700, 24, func(i int) string {
		return fmt.Sprintf("%d,%d,k%d,k%d", i%7, i%10, i%7, i%5)
	})
	in := d.Schema.Inputs
	got := []float64{in[0].BinHeight, in[1].BinHeight, in[2].Scale, in[3].Scale}
	if want := []float64{1, 0.15, 1, 0.15}; !floats.EqualApprox(got, want, 0.02) {
		t.Errorf("the heights are %v, not %v", got, want)
	}
}

func TestAnEmbeddingTakesMoreValuesThanPlainInputsDo(t *testing.T) {
	const users = frame.MaxWords + 500
	path := write(t, "a.csv", table("user,x,y\n", 3*users, func(i int) string {
		return fmt.Sprintf("u%d,%d,%d", i%users, i%7, i%2)
	}))
	expectNote(t, mustLoad(t, options(path)), `column "user": ignored`)
	o := options(path)
	o.Encoding = new(Encoding)
	s := mustLoad(t, o).Schema
	expect(t, "categories", len(s.Inputs[0].Categories), users)
	scored, err := ForScoring(frame.Alone{}, o.Source, s)
	if err != nil {
		t.Fatal(err)
	}
	defer scored.Close()
	expect(t, "the last row's user", s.Inputs[0].Categories[int(scored.Test.X.At(3*users-1, 0))], fmt.Sprint("u", users-1))
}

func TestBandsAreCategoriesThoughMostRowsLookLikeAmounts(t *testing.T) {
	bands := []string{"0%", "0%", "0%", "0%", "1 - 10%", "11 - 20%"}
	path := write(t, "a.csv", table("share,y\n", 60, func(i int) string { return fmt.Sprint(bands[i%6], ",", i%2) }))
	expect(t, "categories", len(mustLoad(t, options(path)).Schema.Inputs[0].Categories), 3)
}

func TestAFlagIsScaledByWhatItExplains(t *testing.T) {
	o := options(write(t, "a.csv", table("telling,idle,y\n", 400, func(i int) string {
		return fmt.Sprint(10*(i%2), ",", 10*(i/2%2), ",", i%2)
	})))
	o.Encoding = new(Encoding)
	inputs := mustLoad(t, o).Schema.Inputs
	if got := []float64{inputs[0].Scale, inputs[1].Scale}; !floats.EqualApprox(got, []float64{0.1, 0.03}, 1e-9) {
		t.Errorf("the scales are %v", got)
	}
}
