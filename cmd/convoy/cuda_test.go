package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

func withEnv(n int, env ...string) mpitest.Job { return mpitest.Job{Ranks: n, Env: env} }

func expectSameRun(t *testing.T, got, want train.Summary, tolerance float64) {
	t.Helper()
	expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want.Out, modelFile), tolerance)
	figures := func(s train.Summary) []float64 {
		if s.TestRMSE != nil {
			return []float64{s.Loss, *s.TestLoss, *s.TestRMSE, float64(s.TestSamples)}
		}
		return []float64{s.Loss, *s.TestLoss, *s.TestAccuracy, float64(s.TestSamples)}
	}
	isNear := func(a, b float64) bool { return math.Abs(a-b) <= tolerance*(1+b) }
	if !slices.EqualFunc(figures(got), figures(want), isNear) {
		t.Errorf("got %v, want %v", &got, &want)
	}
}

func TestCUDAMatchesTheCPU(t *testing.T) {
	cudatest.Use(t)
	data := parcelFlags(t, 1300)
	for _, flags := range []string{
		"--hidden 20,10 --batch 73 --epochs 2", // the last batch has 2 rows
		"--hidden 130,100 --batch 600 --epochs 6 --activation gelu --target price " +
			"--optimizer sgd --momentum 0.9 --clip 0.3 --freeze 0 --patience 9",
	} {
		want := trainNew(t, alone, data+flags+" --device cpu")
		for _, c := range []struct {
			job  mpitest.Job
			more string
		}{
			{alone, ""}, {ranks(2), ""}, {ranks(3), ""}, {withEnv(3, "CONVOY_CUDA_GRAPHS=0"), ""},
			{withEnv(4, "STANDIN_EAGER=3"), "--aggregate sharded"}, {withEnv(3, "STANDIN_EAGER=2"), "--aggregate mpi"},
			{withEnv(3, "CONVOY_RANKS_PER_NODE=2"), ""},
		} {
			t.Run(fmt.Sprint(flags[:12], c.job.Ranks, c.job.Env, c.more), func(t *testing.T) {
				got := trainNew(t, c.job, data+flags+" "+c.more)
				expectSameRun(t, got, want, 1e-4)
				if got.Device != "cuda" || got.DedicatedRoot != (c.job.Ranks > 1) {
					t.Errorf("%+v", got)
				}
			})
		}
	}
}

func TestCUDAGraphsChangeNoBit(t *testing.T) {
	cudatest.Use(t)
	flags := parcelFlags(t, 500) + "--hidden 9 --epochs 4 --schedule cosine --device cuda"
	expectSameModel(t, trainNew(t, alone, flags).Out, trainNew(t, withEnv(0, "CONVOY_CUDA_GRAPHS=0"), flags).Out)
}

func TestCUDAResumesOnEitherDevice(t *testing.T) {
	cudatest.Use(t)
	flags := parcelFlags(t, 500) + "--hidden 9 --precision f64 --steps "
	out := trainNew(t, alone, flags+"11 --device cpu").Out
	trainIn(t, ranks(3), out, flags+"22 --device cuda")
	trainIn(t, ranks(2), out, flags+"33 --device cuda")
	want := trainNew(t, alone, flags+"40 --device cpu")
	expectSameRun(t, trainIn(t, alone, out, flags+"40 --device cpu"), want, 1e-10)
}

// The resumed run cuts its steps into launches otherwise than the whole one does.
func TestCUDAResumesToTheSameBytes(t *testing.T) {
	cudatest.Use(t)
	flags := parcelFlags(t, 500) + "--hidden 9,9 --activation silu,tanh --loss huber --target price --optimizer lion "
	whole, log := trainOnGPUs(t, 0, flags+"--steps 30")
	expectText(t, log, "with the narrow kernels")
	parts := trainNew(t, alone, flags+"--device cuda --steps 11")
	expectSameModel(t, trainIn(t, alone, parts.Out, flags+"--device cuda --steps 30").Out, whole.Out)
	expectSameRun(t, whole, trainNew(t, alone, flags+"--device cpu --steps 30"), 1e-3)
}

func TestCUDATensorCoresRoundWideProducts(t *testing.T) {
	cudatest.Use(t)
	flags := parcelFlags(t, 600) + "--hidden 512,512 --batch 512 --steps 2 " +
		"--optimizer sgd --activation tanh --target price "
	exact := trainNew(t, alone, flags+"--device cuda")
	expectSameRun(t, exact, trainNew(t, alone, flags+"--device cpu"), 1e-4)
	o := alone.Run(t, convoy("train --precision tf32 --steps 1", "--out", t.TempDir())...)
	if cudatest.OnRealGPU() && strings.Contains(o.Stderr, "needs sm_80") {
		t.Skip(o.Stderr)
	}
	for _, precision := range []string{"tf32", "bf16"} {
		rounded := trainNew(t, alone, flags+"--precision "+precision)
		// The real cuBLAS may choose not to round.
		expectSameRun(t, rounded, exact, 2e-2)
		if !cudatest.OnRealGPU() && read(rounded.Out, modelFile) == read(exact.Out, modelFile) {
			t.Errorf("%s rounds nothing", precision)
		}
	}
}

func TestCUDAStopsAtAnOverflow(t *testing.T) {
	cudatest.Use(t)
	flags := overflowFlags(t) + "--hidden 5 "
	want := trainNew(t, alone, flags+"--steps 3 --device cpu")
	for _, n := range []int{0, 2, 3} {
		out := t.TempDir()
		ranks(n).Run(t, convoy("train "+flags, "--out", out)...).FailedOnce(t, binary, "at step 4")
		expectClose(t, weightsIn(out, "last-good.safetensors"), weightsIn(want.Out, modelFile), 1e-4)
	}
}

func TestCUDAStreamsDataThatDoesNotFit(t *testing.T) {
	cudatest.UseStandIn(t)
	flags := parcelFlags(t, 60_000) + "--hidden 4 --steps 12 --val-split 0.01"
	expectSameModel(t, trainNew(t, withEnv(0, "STANDIN_MEMORY=1500000"), flags).Out, trainNew(t, alone, flags).Out)
}

func TestCUDAWorkersTakeGPUsInTurn(t *testing.T) {
	cudatest.UseStandIn(t)
	o := ranks(4).Succeed(t, convoy("train --steps 1 --log-level debug "+parcelFlags(t, 50), "--out", t.TempDir())...)
	expectText(t, o.Stderr, "device: cuda", "rank 1 has GPU 0", "rank 2 has GPU 1", "rank 3 has GPU 0")
	expectText(t, alone.Succeed(t, convoy("doctor")...).Stdout, "a stand-in, for which the kernels compile")
}

func TestCUDAFaultsAreNotHidden(t *testing.T) {
	cudatest.UseStandIn(t)
	flags := "train --hidden 4 " + parcelFlags(t, 500)
	withoutGPUs := mpitest.Job{Dir: t.TempDir(), Env: []string{"STANDIN_GPUS=0"}}
	expectText(t, withoutGPUs.Succeed(t, convoy(flags)...).Stderr, "as no GPU was found")
	for _, c := range []struct{ env, more, phrases string }{
		{"STANDIN_GPUS=0", "--device cuda", "rank 1|there is no GPU"},
		{"CUDA_VISIBLE_DEVICES=", "--device cuda", "CUDA_VISIBLE_DEVICES is empty"},
		{"STANDIN_GPUS=0", "--precision tf32", "needs a GPU"},
		{"STANDIN_ARCH=70", "--precision tf32", "sm_70|needs sm_80"},
		{"STANDIN_BROKEN=1", "", "starting the driver|--device cpu"},
		{"STANDIN_MEMORY=1000", "", "rank 1|out of memory|is free"},
		{"STANDIN_FAULT=30", "", "rank 1|running kernels"},
	} {
		job := mpitest.Job{Ranks: 2, Dir: t.TempDir(), Env: []string{c.env}}
		job.Run(t, convoy(flags+c.more)...).FailedOnce(t, binary, strings.Split(c.phrases, "|")...)
	}
	mixed := slices.Concat(convoy(flags), []string{":", "-np", "1", "env", "STANDIN_GPUS=0"}, convoy(flags))
	mpitest.Job{Ranks: 2, Dir: t.TempDir()}.Run(t, mixed...).FailedOnce(t, binary, "rank 2", "1 of the 2 workers")
}

func TestCUDASparseAndAdaptedNetworks(t *testing.T) {
	cudatest.Use(t)
	chess := "--arch nnue --features plain --hidden 6,4 --batch 40 --epochs 2 --data " +
		write(t, "a.csv", positions(90, 1))
	table := parcelFlags(t, 200)
	for flags, jobs := range map[string][]int{
		chess + " --accumulator pairwise":     {0, 3},
		chess + " --freeze 0 --aggregate mpi": {3},
		"--hidden 5 --batch-tokens 300 --pool mean --clip 0.05 --lazy --epochs 1 --data " +
			write(t, "a", sequences(90)): {2, 3},
		table + "--epochs 2 --lora-rank 2 --init " +
			trainNew(t, alone, table+"--hidden 9 --device cpu").Out: {3},
	} {
		want := trainNew(t, alone, flags+" --precision f64 --device cpu")
		for _, n := range jobs {
			expectSameRun(t, trainNew(t, ranks(n), flags+" --precision f64 --device cuda"), want, 1e-8)
		}
	}
}

// A GPU of one multiprocessor finds this batch large, and so looks its bags up in the order of their kings.
func TestCUDALargeBatchesOfPositions(t *testing.T) {
	cudatest.Use(t)
	flags := "--arch nnue --hidden 32,4 --batch 800 --steps 2 --data " + write(t, "a.csv", positions(1000, 1))
	want := trainNew(t, alone, flags+" --device cpu")
	expectSameRun(t, trainNew(t, withEnv(0, "STANDIN_PROCESSORS=1"), flags+" --device cuda"), want, 1e-3)
}

func TestCUDASurvivesRunningOutOfMemoryAnywhere(t *testing.T) {
	cudatest.UseStandIn(t)
	flags := parcelFlags(t, 400) + "--hidden none --batch 36 --steps 6 --precision f64 "
	want, refusals := trainNew(t, alone, flags+"--device cpu"), make([]bool, 52)
	t.Run("", func(t *testing.T) {
		for n := range refusals {
			t.Run(fmt.Sprint(n+1), func(t *testing.T) {
				t.Parallel()
				command := convoy("train --json "+flags, "--out", t.TempDir())
				refusing := strings.Fields(fmt.Sprint(": -np 1 env STANDIN_TELL=1 STANDIN_REFUSE=", n+1))
				o := ranks(2).Succeed(t, slices.Concat(command, refusing, command)...)
				refusals[n] = strings.Contains(o.Stdout, "refused\n")
				expectSameRun(t, decode[train.Summary](t, strings.Replace(o.Stdout, "refused\n", "", 1)), want, 1e-10)
			})
		}
	})
	if sites := slices.Index(refusals, false); sites < 30 {
		t.Errorf("the first allocation that was never made is number %d", sites+1)
	}
}

func TestCUDAMicroBatchesShrinkAndGrowBack(t *testing.T) {
	cudatest.UseStandIn(t)
	flags := parcelFlags(t, 5000) + "--hidden 30 --precision f64 --clip 0.1 "
	large := flags + "--batch 4000 --steps 2 "
	got := trainNew(t, withEnv(0, "STANDIN_MEMORY=1500000"), large)
	expectSameRun(t, got, trainNew(t, alone, large+"--device cpu"), 1e-10)
	if got.Memory.MicroBatch == 0 || got.Utilisation.GPU != nil {
		t.Error(&got)
	}
	job := withEnv(0, "STANDIN_REFUSE=3", "STANDIN_BUSY=20")
	o := job.Succeed(t, convoy("train --batch 8 --steps 600 "+flags, "--out", t.TempDir())...)
	expectText(t, o.Stderr, "its 8 samples 4 at a time", "its 8 samples 8 at a time")
	expectText(t, got.String(), "GPU utilisation is unavailable")
}
