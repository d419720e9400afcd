package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
)

// regularised has the average updated every 4 steps.
const regularised = " --dropout 0.25 --average 0.97 --precision f64 "

func TestARegularisedRunIsTheSameOnAnyRanksAndResumes(t *testing.T) {
	table := parcelFlags(t, 200) + "--weight id --class-weight balanced "
	base := trainNew(t, alone, table+"--hidden 9,9 --steps 2 --precision f64")
	for name, flags := range map[string]string{
		"dense":    table + "--hidden 9,9 --patience 50 --aggregate sharded",
		"adapters": table + "--lora-rank 2 --init " + base.Out,
		"sparse":   "--hidden 9,5 --class-weight balanced --sparse --data " + write(t, "a", sparseRows(200, 300)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flags += regularised + "--batch 20 --steps "
			whole := trainNew(t, alone, flags+"30")
			expectSameRun(t, trainNew(t, ranks(3), flags+"30"), whole, 1e-9)
			expectSameModel(t, trainIn(t, alone, trainNew(t, alone, flags+"14").Out, flags+"30").Out, whole.Out)
		})
	}
}

func TestTheModelIsTheAverageAndTrainingDoesNotSeeIt(t *testing.T) {
	flags := parcelFlags(t, 200) + "--hidden 9,9 --freeze 1 --steps 24"
	plain, averaged := trainNew(t, alone, flags), trainNew(t, alone, flags+" --average 0.97")
	saved, latest := weightsIn(averaged.Out, checkpointFile), weightsIn(plain.Out, modelFile)
	for name, values := range weightsIn(averaged.Out, modelFile) {
		isFrozen := name == "layers.1.weight" || name == "layers.1.bias"
		if !slices.Equal(saved[name], latest[name]) || !slices.Equal(values, saved["average."+name]) ||
			slices.Equal(values, latest[name]) != isFrozen {
			t.Errorf("%s is wrong", name)
		}
	}
	if *averaged.ValLoss == *plain.ValLoss {
		t.Error("the average was not validated")
	}
}

func TestOneAsynchronousWorkerIsRegularisedAsASynchronousOne(t *testing.T) {
	flags := parcelFlags(t, 500) + regularised + "--weight id --hidden 9,9 --optimizer sgd --steps 25 --batch 50 "
	want := trainNew(t, alone, flags)
	for _, mode := range []string{"async", "hogwild"} {
		// A hogwild worker may be some steps ahead of rank 0's average.
		got := trainNew(t, ranks(2), flags+"--mode "+mode)
		if mode == "async" {
			expectSameRun(t, got, want, 1e-9)
		}
		expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want.Out, modelFile), 0.2)
		first := func(out string) map[string][]float64 {
			return map[string][]float64{"": weightsIn(out, checkpointFile)["layers.0.weight"]}
		}
		expectClose(t, first(got.Out), first(want.Out), 1e-9)
	}
	everyStep := "--mode elastic --elastic-alpha 0 --elastic-beta 0 --elastic-tau 1"
	expectSameRun(t, trainNew(t, ranks(2), flags+everyStep), want, 1e-9)
	// Late gradients change nothing at a rate of 0, so the losses show that the masks are the same.
	expectSameRun(t, trainNew(t, ranks(2), flags+"--lr 0 --mode delayed"), trainNew(t, alone, flags+"--lr 0"), 1e-9)
}

func TestCUDAIsRegularisedAsTheCPUIs(t *testing.T) {
	cudatest.Use(t)
	flags := parcelFlags(t, 200) + regularised + "--weight id --hidden 9 --steps 14 --patience 9 "
	for classes, job := range map[string]mpitest.Job{"none": ranks(3), "balanced": alone} {
		flags := flags + "--class-weight " + classes
		got, want := trainNew(t, job, flags+" --device cuda"), trainNew(t, alone, flags+" --device cpu")
		expectSameRun(t, got, want, 1e-9)
		expectSameMetrics(t, got.Metrics, want.Metrics)
		data := strings.Fields(flags)[1]
		expectSameMetrics(t, evaluate(t, job, got.Out, data, "--device", "cuda"), evaluate(t, alone, got.Out, data))
	}
}

func TestARunFromBeforeDropoutDoesNotTakeItUp(t *testing.T) {
	out := t.TempDir()
	write(t, filepath.Join(out, checkpointFile), read("testdata/stopped/sparse", checkpointFile))
	flags := "train --precision f64 --batch 8 --data testdata/stopped/rows.libsvm --hidden 3 --sparse --lazy "
	for _, flag := range []string{"--dropout", "--average"} {
		o := alone.Run(t, convoy(fmt.Sprint(flags, flag, " 0.5 --out"), out)...)
		o.FailedOnce(t, binary, flag+" is 0 there, but 0.5 here")
	}
}
