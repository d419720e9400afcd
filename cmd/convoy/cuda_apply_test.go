package main

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/mlp/train"
)

// sameCell reports whether two cells are the same text, or close numbers.
func sameCell(a, b string) bool {
	x, err := strconv.ParseFloat(a, 64)
	if err != nil {
		return a == b
	}
	return math.Abs(x-number(b)) <= 1e-4*(1+math.Abs(x))
}

func TestCUDAEvaluatesAndPredictsAsTheCPU(t *testing.T) {
	cudatest.Use(t)
	table := write(t, "a.csv", parcels(300))
	for _, c := range []struct {
		data, training, predicting string
		ranks                      int
	}{
		{table, "--ignore price --hidden 20", "--probabilities", 3},
		{table, "--target price --hidden 9 --precision f64", "", 0},
		{table, "--ignore price --hidden 9 --variant-by carrier --folds 3", "--probabilities", 2},
		{write(t, "b.csv", positions(90, 1)), "--arch nnue --features plain --hidden 6,4", "", 2},
		{write(t, "c", sequences(90)), "--hidden 5", "--probabilities", 3},
	} {
		model := trainNew(t, alone, c.training+" --device cpu --epochs 2 --data", c.data).Out
		run := func(command string) string {
			return ranks(c.ranks).Succeed(t, convoy(command+" --data", c.data, "--model", model)...).Stdout
		}
		got := records(run("predict --device cuda " + c.predicting))
		want := records(run("predict --device cpu " + c.predicting))
		if !slices.EqualFunc(got, want, func(a, b []string) bool { return slices.EqualFunc(a, b, sameCell) }) {
			t.Errorf("%s: got %v, want %v", c.training, got, want)
		}
		onGPUs := decode[train.Metrics](t, run("eval --json --device cuda"))
		onCPUs := decode[train.Metrics](t, run("eval --json --device cpu"))
		if onGPUs.TestSamples != onCPUs.TestSamples || math.Abs(*onGPUs.TestLoss / *onCPUs.TestLoss - 1) > 1e-4 {
			t.Errorf("%s: got %s, want %s", c.training, train.DescribeMetrics(onGPUs), train.DescribeMetrics(onCPUs))
		}
	}
}

func TestCUDAEvaluatesOnlyLargeJobsOnGPUs(t *testing.T) {
	cudatest.UseStandIn(t)
	small := write(t, "a.csv", parcels(300))
	model := trainNew(t, alone, "--ignore price --hidden 1500,1500 --device cpu --steps 1 --data", small).Out
	eval := func(path, more string) []string {
		return convoy("eval --threads 1 --log-level debug "+more+" --data", path, "--model", model)
	}
	if log := alone.Succeed(t, eval(small, "")...).Stderr; strings.Contains(log, "the model runs on") {
		t.Errorf("a small job looked for GPUs:\n%s", log)
	}
	none := withEnv(0, "CUDA_VISIBLE_DEVICES=")
	none.Run(t, eval(small, "--device cuda")...).FailedOnce(t, binary, "--device cuda", "there is no GPU")

	large := write(t, "b.csv", parcels(31000))
	if log := none.Succeed(t, eval(large, "")...).Stderr; !strings.Contains(log, "GPUs cannot be used") {
		t.Errorf("a large job did not look for GPUs:\n%s", log)
	}
}
