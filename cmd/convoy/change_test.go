package main

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

// changeFlags make a run whose every step sees the same rows, so that Adam's arithmetic can be followed.
func changeFlags(t *testing.T) string {
	t.Helper()
	return parcelFlags(t, 40) + "--hidden 4 --activation tanh --batch 40 --val-split 0 --precision f64 "
}

// expectAdamStep checks that a tensor moved from one checkpoint to the next as Adam's nth step does.
func expectAdamStep(t *testing.T, before, after map[string][]float64, name string, rate float64, n int) {
	t.Helper()
	for i, was := range before[name] {
		mean := after["moment1."+name][i] / (1 - math.Pow(0.9, float64(n)))
		square := after["moment2."+name][i] / (1 - math.Pow(0.999, float64(n)))
		want := was - rate*mean/(math.Sqrt(square)+1e-8)
		if got := after[name][i]; got == was || math.Abs(got-want) > 1e-12 {
			t.Fatalf("%s[%d] went from %v to %v, not to %v as in step %d", name, i, was, got, want, n)
		}
	}
}

func thawedLayersCountTheirOwnSteps(t *testing.T, job mpitest.Job, how string) {
	flags, out := changeFlags(t)+how, t.TempDir()
	resume := func(more string) map[string][]float64 {
		trainIn(t, job, out, flags+" "+more)
		return weightsIn(out, checkpointFile)
	}
	first := resume("--freeze 0 --steps 3")
	thawed := resume("--freeze 1 --lr 0.01 --change freeze,lr --steps 4")
	expectAdamStep(t, first, thawed, "layers.0.bias", 0.01, 1)
	for _, name := range []string{"layers.1.bias", "moment1.layers.1.bias", "moment2.layers.1.bias"} {
		if !slices.Equal(thawed[name], first[name]) {
			t.Errorf("the frozen %s changed", name)
		}
	}
	later := resume("--freeze 1 --lr 0.01 --steps 5") // the checkpoint has the new values
	both := resume("--lr 0.01 --change freeze --steps 6")
	expectAdamStep(t, later, both, "layers.0.bias", 0.01, 3)
	expectAdamStep(t, later, both, "layers.1.bias", 0.01, 4)
}

func TestThawedLayersCountTheirOwnSteps(t *testing.T) {
	thawedLayersCountTheirOwnSteps(t, alone, "")
	thawedLayersCountTheirOwnSteps(t, ranks(2), "--mode async")
}

func TestATableThawsAsADenseLayerDoes(t *testing.T) {
	flags := "--hidden 6 --batch 20 --precision f64 --normalize=false --data " + write(t, "a", sparseRows(100, 300))
	thaw := func(job mpitest.Job, how string) train.Summary {
		out := trainNew(t, job, flags+how+" --freeze 0 --steps 3").Out
		return trainIn(t, job, out, flags+how+" --change freeze --steps 7")
	}
	expectSameRun(t, thaw(ranks(2), " --sparse"), thaw(alone, " --sparse=false"), 1e-9)
}

// A column that was constant for the model of --init is refitted only if the first layer learns from the start.
func TestThawingKeepsThePreprocessing(t *testing.T) {
	table := func(spread int) string {
		return tableOf(t, "a,b,y", 40, func(i int) string { return fmt.Sprintf("%d,%d,%d.5", i%7, i%spread, i%5) })
	}
	base := trainNew(t, alone, "--hidden 3 --steps 2 --data", table(1))
	flags := fmt.Sprint("--init ", base.Out, " --data ", table(9))
	out := trainNew(t, alone, flags+" --freeze 0 --steps 2").Out
	trainIn(t, alone, out, flags+" --change freeze --steps 3")
	if s := trainIn(t, alone, out, flags+" --steps 4"); s.ResumedAt != 3 {
		t.Error(&s)
	}
}

func TestOnlyNamedSettingsChange(t *testing.T) {
	flags := changeFlags(t) + "--optimizer adamw "
	out := trainNew(t, alone, flags+"--steps 3").Out
	before := weightsIn(out, checkpointFile)
	flags += "--steps 4 --betas 0.5,0.9 --weight-decay 0.3,0.1 "
	for more, want := range map[string]string{
		"--change betas":                       "or add --change weight-decay",
		"--change betas,weight-decay --seed 1": "is of a different run",
		"--change seed":                        "not one of [betas freeze lr weight-decay]",
	} {
		alone.Run(t, convoy("train "+flags+more, "--out", out)...).FailedOnce(t, binary, want)
	}
	trainIn(t, alone, out, flags+"--change betas,weight-decay")

	// Each moment gives the step's gradient, if both were kept and took the new betas.
	after := weightsIn(out, checkpointFile)
	const mean, square = "moment1.layers.1.weight", "moment2.layers.1.weight"
	for i := range after[mean] {
		gradient := (after[mean][i] - 0.5*before[mean][i]) / 0.5
		if want := 0.9*before[square][i] + 0.1*gradient*gradient; math.Abs(after[square][i]/want-1) > 1e-9 {
			t.Fatalf("the second moment %d is %v, not %v", i, after[square][i], want)
		}
	}
}

func TestCUDAThawedLayersCountTheirOwnSteps(t *testing.T) {
	cudatest.Use(t)
	thawedLayersCountTheirOwnSteps(t, alone, "--device cuda")
}
