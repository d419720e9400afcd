package quality

import (
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func ofClasses(names ...string) *schema.Schema {
	return &schema.Schema{Loss: kernels.CrossEntropy, Targets: []schema.Column{{Categories: names}}}
}

func ofTargets(loss kernels.Loss, n int) *schema.Schema {
	return &schema.Schema{Loss: loss, Targets: slices.Repeat([]schema.Column{{Centre: 3, Scale: 0.5}}, n)}
}

// expectScores takes the wanted ones in the order of their fields, with NaN for nil.
func expectScores(t rapid.TB, got Scores, want ...float64) {
	t.Helper()
	for i, x := range []*float64{
		got.Accuracy, got.BalancedAccuracy, got.F1, got.AUC, got.LogLoss, got.RMSE, got.MAE, got.R2,
	} {
		if x == nil && !math.IsNaN(want[i]) {
			t.Errorf("score %d is absent, not %v", i, want[i])
		} else if x != nil && !(math.Abs(*x-want[i]) < 1e-12) {
			t.Errorf("score %d is %v, not %v", i, *x, want[i])
		}
	}
}

var none = math.NaN()

func TestTwoClasses(t *testing.T) {
	tally := New(ofClasses("no", "yes"))
	for _, row := range [][3]float64{{0.1, 0, 2}, {0.4, 0, 1}, {0.8, 0, 1}, {0.4, 1, 1}, {0.9, 1, 1}} {
		tally.Add([]float64{1 - row[0], row[0]}, row[1:2], row[2])
	}
	r := tally.Report()
	// Of the 8 pairs of a positive and a negative row, the positive is above in 6, and 1 is a tie.
	logLoss := -math.Log(0.9*0.9*0.6*0.2*0.4*0.9) / 6
	expectScores(t, r.Scores, 4.0/6, (0.75+0.5)/2, 0.5, 6.5/8, logLoss, none, none, none)
	expectScores(t, r.Constant, 4.0/6, 0.5, 0, 0.5, math.Log(3)-2*math.Ln2/3, none, none, none)
	if r.Positive != "yes" || !slices.Equal(slices.Concat(r.Confusion...), []float64{3, 1, 1, 1}) {
		t.Errorf("%+v", r)
	}
}

func TestAClassThatNoRowHasIsLeftOutOfTheMeans(t *testing.T) {
	tally := New(ofClasses("a", "b", "c"))
	tally.Add([]float64{0.5, 0.3, 0.2}, []float64{0}, 1)
	tally.Add([]float64{0.3, 0.6, 0.1}, []float64{0}, 1)
	tally.Add([]float64{0.1, 0.5, 0.4}, []float64{1}, 1)
	expectScores(t, tally.Report().Scores, 2.0/3, 0.75, 2.0/3, (1+0.5)/2, -math.Log(0.5*0.3*0.5)/3, none, none, none)
}

func TestRowsOfOneClassHaveNoAUCAndNoF1(t *testing.T) {
	tally := New(ofClasses("no", "yes"))
	tally.Add([]float64{1, 0}, []float64{0}, 1)
	expectScores(t, tally.Report().Scores, 1, 1, none, none, 0, none, none, none)
}

func TestSeveralLabels(t *testing.T) {
	tally := New(ofTargets(kernels.BinaryCrossEntropy, 2))
	tally.Add([]float64{0.9, 0.6}, []float64{1, 0}, 1)
	tally.Add([]float64{0.2, 0.3}, []float64{0, 1}, 1)
	r := tally.Report()
	expectScores(t, r.Scores, 0.5, 0.5, 0.5, 0.5, -math.Log(0.9*0.4*0.8*0.3)/4, none, none, none)
	expectScores(t, r.Constant, 0.5, 0.5, 0, 0.5, math.Ln2, none, none, none)
}

func TestNumbers(t *testing.T) {
	tally := New(ofTargets(kernels.MSE, 1))
	for _, row := range [][3]float64{{2, 1, 1}, {2, 2, 2}, {7, 11, 1}} {
		tally.Add(row[:1], row[1:2], row[2])
	}
	// The mean is 4, and the median 2.
	r := tally.Report()
	expectScores(t, r.Scores, none, none, none, none, none, math.Sqrt(17.0/4), 5.0/4, 1-17.0/66)
	expectScores(t, r.Constant, none, none, none, none, none, math.Sqrt(66.0/4), 10.0/4, 0)
}

func TestAConstantTargetHasNoR2(t *testing.T) {
	tally := New(ofTargets(kernels.MSE, 1))
	for range 3 {
		tally.Add([]float64{1.1}, []float64{0.1}, 1)
	}
	expectScores(t, tally.Report().Scores, none, none, none, none, none, 1, 1, none)
}

// The AUC of merged tallies is within the pairs that share a bin of the one that counts all pairs.
func TestTheAUCOfMergedTalliesIsThatOfAllPairs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		logits := rapid.SliceOfN(rapid.Float64Range(-20, 20), 2, 60).Draw(t, "logits")
		positives := rapid.IntRange(1, len(logits)-1).Draw(t, "positives")
		parts := [2]*Tally{New(ofClasses("no", "yes")), New(ofClasses("no", "yes"))}
		var wins, near float64
		for i, z := range logits {
			class := []float64{0}
			if i < positives {
				class[0] = 1
			}
			parts[i%2].Add([]float64{1 / (1 + math.Exp(z)), 1 / (1 + math.Exp(-z))}, class, 1)
			for _, other := range logits[positives:] {
				if i < positives && math.Abs(z-other) < 0.002 {
					near++
				} else if i < positives && z > other {
					wins++
				}
			}
		}
		parts[0].Merge(parts[1])
		got := math.Round(2**parts[0].Report().AUC*float64(positives*(len(logits)-positives))) / 2
		if got < wins || got > wins+near {
			t.Fatalf("%v pairs are won, not from %v to %v", got, wins, wins+near)
		}
	})
}

func TestATallyStaysSmall(t *testing.T) {
	for _, n := range []int{2, 3, 26, MaxConfusion, MaxConfusion + 1, MaxHistograms, MaxHistograms + 1, 10_000} {
		tally := New(ofClasses(make([]string, n)...))
		for class := range 2 {
			tally.Add(slices.Repeat([]float64{1 / float64(n)}, n), []float64{float64(class)}, 1)
		}
		r := tally.Report()
		if (r.Confusion != nil) != (n <= MaxConfusion) || (r.AUC != nil) != (n <= MaxHistograms) {
			t.Errorf("%d classes have the report %+v", n, r.Scores)
		}
		most := max(len(tally.Numbers()), len(New(ofTargets(kernels.MSE, n)).Numbers()))
		if 8*most > MostBytes {
			t.Errorf("%d classes or targets take %d numbers", n, most)
		}
	}
}

func TestAClassNameCannotDriveTheTerminal(t *testing.T) {
	tally := New(ofClasses("\x1b[2J", "a\tb\n"))
	tally.Add([]float64{0.5, 0.5}, []float64{0}, 1)
	if text := tally.Report().Describe("", "test"); strings.Contains(text, "\x1b") || strings.Count(text, "\n") != 6 {
		t.Error(text)
	}
}
