package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/mlp/train"
)

// trainOnGPUs returns a run's summary and its log.
func trainOnGPUs(t *testing.T, n int, flags string, env ...string) (train.Summary, string) {
	t.Helper()
	o := withEnv(n, env...).Succeed(t, convoy("train --json --device cuda "+flags, "--out", t.TempDir())...)
	return decode[train.Summary](t, o.Stdout), o.Stderr
}

func TestCUDAGradientsAreSummedOnTheGPUs(t *testing.T) {
	cudatest.Use(t)
	chess := "--arch nnue --hidden 16,4 --batch 41 --epochs 2 --precision f64 --data " +
		write(t, "a.csv", positions(92, 1))
	for flags, tolerance := range map[string]float64{
		parcelFlags(t, 1300) + "--hidden 20,10 --batch 73 --epochs 1 --clip 0.5": 1e-4, // the last batch has 2 rows
		chess: 1e-8,
	} {
		want := trainNew(t, alone, flags+" --device cpu")
		slots, log := trainOnGPUs(t, 5, flags)
		expectText(t, log, "summed on the GPUs")
		expectSameRun(t, slots, want, tolerance)
		again, _ := trainOnGPUs(t, 5, flags)
		expectSameModel(t, again.Out, slots.Out)

		ranks := 4
		if cudatest.OnRealGPU() { // of which there may be only one
			ranks = 2
		}
		nccl, log := trainOnGPUs(t, ranks, flags+" --aggregate nccl", "STANDIN_GPUS=3")
		expectText(t, log, "aggregate nccl, summed on the GPUs")
		expectSameRun(t, nccl, want, tolerance)
	}
}

func TestCUDAGPUsThatCannotReachEachOtherUseTheHost(t *testing.T) {
	cudatest.UseStandIn(t)
	chess := "--arch nnue --hidden 16,4 --batch 41 --epochs 1 --clip 0.1 --data " + write(t, "a.csv", positions(92, 1))
	for _, flags := range []string{parcelFlags(t, 200) + "--hidden 9 --epochs 1", chess} {
		got, log := trainOnGPUs(t, 3, flags+" --precision f64", "STANDIN_NO_IPC=1")
		expectText(t, log, "gradients go through the host, since rank 1 cannot share slots")
		expectSameRun(t, got, trainNew(t, alone, flags+" --precision f64 --device cpu"), 1e-8)
	}
}

func TestCUDANoGradientCrossesToTheHost(t *testing.T) {
	cudatest.UseStandIn(t)
	const workers, steps = 2, 10
	for _, aggregate := range []string{"root", "nccl"} {
		crossed := func(steps int) (bytes int) {
			counts := filepath.Join(t.TempDir(), "counts")
			flags := fmt.Sprint(parcelFlags(t, 2000), "--hidden 20,10 --aggregate ", aggregate, " --steps ", steps)
			trainOnGPUs(t, 1+workers, flags, "STANDIN_COUNTS="+counts)
			for line := range strings.Lines(read(counts)) {
				var launches, up, down int
				if _, err := fmt.Sscan(line, &launches, &up, &down); err != nil {
					t.Fatal(err)
				}
				bytes += up + down
			}
			return bytes
		}
		crossed(1) // which has the kernels' trial
		each := (crossed(2*steps) - crossed(steps)) / steps / workers
		t.Logf("%s: %d bytes cross between a worker's host and its GPU in a step", aggregate, each)
		if each <= 0 || each > 400 {
			t.Fail()
		}
	}
}

func TestCUDAKernelsHaveATrial(t *testing.T) {
	cudatest.UseStandIn(t)
	flags := parcelFlags(t, 200) + "--hidden 9 --epochs 1 "
	got, log := trainOnGPUs(t, 2, flags, "STANDIN_WRONG=1", "XDG_CACHE_HOME="+t.TempDir())
	expectText(t, log, "rank 1 uses the plain kernels", "in a trial step", "with the plain kernels")
	expectSameRun(t, got, trainNew(t, alone, flags+"--device cpu"), 1e-4)

	job := withEnv(2, "STANDIN_WRONG=2", "XDG_CACHE_HOME="+t.TempDir())
	failed := job.Run(t, convoy("train "+flags, "--out", t.TempDir())...)
	failed.FailedOnce(t, binary, "rank 1", "differs from the CPU's")
}

func TestCUDANCCLNeedsAGPUForEachWorker(t *testing.T) {
	cudatest.UseStandIn(t)
	command := convoy("train --hidden 4 --aggregate nccl "+parcelFlags(t, 50), "--out", t.TempDir())
	ranks(4).Run(t, command...).FailedOnce(t, binary, "ranks 1 and 3 share a GPU")
	withEnv(2, "STANDIN_GPUS=0").Run(t, command...).FailedOnce(t, binary, "nccl needs GPUs")
}
