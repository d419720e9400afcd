package main

import (
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/internal/simd"
)

// withBF16 is a job that computes in bf16: with the assembly where the CPU suits it, and otherwise with its twin.
func withBF16(n int) mpitest.Job {
	job := ranks(n)
	if simd.CheckBF16() != nil {
		job.Env = []string{"CONVOY_BF16=portable"}
	}
	return job
}

func bf16Flags(t *testing.T) string {
	t.Helper()
	return parcelFlags(t, 600) + "--hidden 150,70 --activation tanh --batch 128 --optimizer sgd --lr 0.1 --threads 1 "
}

func TestBF16OnCPUsAgreesAcrossStrategies(t *testing.T) {
	flags := bf16Flags(t) + "--dropout 0.1 --steps 20 "
	exact := trainNew(t, alone, flags)
	flags += "--precision bf16 "
	single := trainNew(t, withBF16(0), flags)
	expectClose(t, weightsIn(single.Out, modelFile), weightsIn(exact.Out, modelFile), 3e-3)
	if single.Precision != "bf16" || read(single.Out, modelFile) == read(exact.Out, modelFile) {
		t.Error("nothing was rounded")
	}
	for _, aggregate := range []string{"root", "sharded", "mpi"} {
		got := trainNew(t, withBF16(2), flags+"--aggregate "+aggregate)
		expectClose(t, weightsIn(got.Out, modelFile), weightsIn(single.Out, modelFile), 2e-4)
	}
	streamed := trainNew(t, withBF16(2), flags+inWindows)
	want := trainNew(t, alone, flags+inWindows+" --precision f32")
	expectClose(t, weightsIn(streamed.Out, modelFile), weightsIn(want.Out, modelFile), 3e-3)
	if streamed.Precision != "bf16" {
		t.Error("the stream was not rounded")
	}
}

func TestBF16OnCPUsResumes(t *testing.T) {
	flags := bf16Flags(t) + "--precision bf16 --aggregate root --steps "
	whole := trainNew(t, withBF16(2), flags+"14")
	out := trainNew(t, withBF16(2), flags+"6").Out
	expectSameModel(t, trainIn(t, withBF16(2), out, flags+"14").Out, whole.Out)

	without := mpitest.Job{Env: []string{"CONVOY_ISA=portable"}}
	log := without.Succeed(t, convoy("train "+flags+"16", "--out", out)...).Stderr
	expectText(t, log, "computing in float32", "lacks AVX-512 BF16", "parameters in f32", "step 14")
}
