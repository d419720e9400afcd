package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

func evaluate(t *testing.T, job mpitest.Job, model, data string, flags ...string) train.Metrics {
	t.Helper()
	command := convoy("eval --json", append(flags, "--model", model, "--data", data)...)
	return decode[train.Metrics](t, job.Succeed(t, command...).Stdout)
}

func expectSameMetrics(t *testing.T, got, want train.Metrics) {
	t.Helper()
	figures := func(m train.Metrics) []float64 {
		q := m.TestQuality
		all := []float64{*m.TestLoss, *m.TestAccuracy, *q.Accuracy, *q.AUC, *q.F1, *q.LogLoss, *q.Constant.LogLoss}
		return slices.Concat(append(q.Confusion, all)...)
	}
	if !slices.EqualFunc(figures(got), figures(want), func(a, b float64) bool { return math.Abs(a-b) < 1e-6 }) {
		t.Errorf("got %s, want %s", train.DescribeMetrics(got), train.DescribeMetrics(want))
	}
}

// rareRow is of a class that one row in ten has, and that x tells only in part.
func rareRow(i int) string {
	if i%10 == 0 {
		return fmt.Sprint(5+i%7, ",<b>rare")
	}
	return fmt.Sprint(i%9, ",<b>common")
}

func TestBalancedClassesFindARareOne(t *testing.T) {
	t.Parallel()
	data := tableOf(t, "x,y", 630, rareRow)
	flags := "--hidden 8 --lr 0.01 --epochs 12 --patience 3 --data " + data + " --test " + data
	plain, balanced := trainNew(t, alone, flags), trainNew(t, ranks(2), flags+" --class-weight balanced")
	q := balanced.TestQuality
	missed := q.Confusion[1][0]
	if missed >= plain.TestQuality.Confusion[1][0] || missed+q.Confusion[1][1] != 63 ||
		*q.Constant.Accuracy != 0.9 || *q.Accuracy != *balanced.TestAccuracy || balanced.ValQuality == nil {
		t.Error(&plain, &balanced)
	}
	expectSameMetrics(t, evaluate(t, ranks(3), balanced.Out, data), balanced.Metrics)
	expectText(t, balanced.String(), "balanced accuracy", "constant", `actual \ predicted`)
	page := read(balanced.Out, "loss.html")
	expectText(t, page, fmt.Sprint("best epoch, ", balanced.BestEpoch), "Confusion matrix of the test rows", "AUC")
	if strings.Contains(page, "<b>") {
		t.Error("a class's name is markup in the page")
	}
}

func TestTheBestEpochIsWhatIsAssessed(t *testing.T) {
	t.Parallel()
	training := tableOf(t, "x,y", 64, func(i int) string { return fmt.Sprint(i, ",", i, ".5") })
	contrary := tableOf(t, "x,y", 64, func(i int) string { return fmt.Sprint(i, ",", 63-i, ".5") })
	s := trainNew(t, alone, "--hidden none --lr 0.1 --epochs 3 --patience 9 --data "+training+" --val "+contrary)
	q := s.ValQuality
	if s.BestEpoch != 1 || math.Abs(*q.RMSE-*s.ValRMSE) > 1e-9 || *q.Constant.MAE != 16 || *q.Constant.R2 != 0 {
		t.Error(&s)
	}
}

func TestARowCountsAsOftenAsItsWeightSays(t *testing.T) {
	t.Parallel()
	weighted := tableOf(t, "x,y,w", 90, func(i int) string { return fmt.Sprint(rareRow(i), ",", i%4) })
	repeated := "x,y\n"
	for i := range 90 {
		repeated += strings.Repeat(rareRow(i)+"\n", i%4)
	}
	repeated = write(t, "b.csv", repeated)
	flags := "--hidden 8 --batch 200 --steps 20 --lr 0.05 --val-split 0 --normalize=false --precision f64 " +
		"--class-weight balanced --data "
	got, want := trainNew(t, alone, flags+weighted+" --weight w"), trainNew(t, alone, flags+repeated)
	expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want.Out, modelFile), 1e-5)
	other := alone.Run(t, convoy("train "+flags+weighted, "--out", got.Out, "--ignore", "w")...)
	other.FailedOnce(t, binary, "--weight is w there, but unset here")
	expectSameMetrics(t, evaluate(t, ranks(2), got.Out, weighted), evaluate(t, alone, got.Out, repeated))
	o := alone.Succeed(t, convoy("eval --model", got.Out, "--data", repeated)...)
	expectText(t, o.Stderr, `lacks the column "w"`)
	o = alone.Succeed(t, convoy("predict --model", got.Out, "--data", write(t, "c.csv", "x\n11\n"))...)
	expectText(t, o.Stdout, "rare")
	if strings.Contains(o.Stderr, `"w"`) {
		t.Error(o.Stderr)
	}
}

func TestBadWeightsAreRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ weights, flags, message string }{
		{"1 -2 1", "--weight w", `row 2: the weight in column "w" is -2`},
		{"1 1 NA", "--weight w", `row 3: the weight in column "w" is missing`},
		{"1 heavy 1", "--weight w", "heavy"},
		{"0 0 0", "--weight w", "0 in all training rows"},
		{"1 1 0", "--weight w --val-last 0.3", "0 in all 1 validation rows"},
		{"1 1 1", "--weight v", `--weight: there is no column "v"`},
		{"1 1 1", "--weight y --target y", "an input or a target"},
		{"1 1 1", "--class-weight balanced", "needs a target of classes"},
		{"1 1 1", "--class-weight even", "not one of"},
	} {
		data := tableOf(t, "x,w,y", 3, func(i int) string {
			return fmt.Sprint(i, ",", strings.Fields(c.weights)[i], ",", i, ".5")
		})
		alone.Run(t, convoy("train "+c.flags, "--data", data, "--out", t.TempDir())...).FailedOnce(t, binary, c.message)
	}
}

func TestADeadOrSaturatedLayerIsNamed(t *testing.T) {
	t.Parallel()
	data := parcelFlags(t, 500) + "--hidden 16,16 --epochs 5 "
	for flags, warning := range map[string]string{
		"":                            "",
		"--activation sigmoid":        "",
		"--lr 10 --epochs 30":         "layer 1 is dead",
		"--lr 3 --activation sigmoid": "layer 1 is saturated",
	} {
		o := alone.Succeed(t, convoy("train --json "+data+flags, "--out", t.TempDir())...)
		expectText(t, o.Stderr, warning)
		if s := decode[train.Summary](t, o.Stdout); (s.StuckLayers == nil) != (warning == "") {
			t.Errorf("%s: %+v", flags, s.StuckLayers)
		}
	}
}
