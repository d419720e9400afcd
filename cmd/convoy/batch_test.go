package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp/train"
)

// peakOf trains alone, and returns the most memory that the kernel saw the process have.
func peakOf(t *testing.T, flags string) (s train.Summary, bytes int) {
	t.Helper()
	// A child starts with its parent's peak, so it needs a smaller parent than this test.
	const measure = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); " +
		"print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
	command := convoy("train --json "+flags, "--out", t.TempDir())
	o := alone.Succeed(t, append([]string{python(t), "-c", measure}, command...)...)
	summary, kibibytes, _ := strings.Cut(strings.TrimSpace(o.Stdout), "\n")
	return decode[train.Summary](t, summary), int(number(kibibytes)) << 10
}

func TestABatchThatDoesNotFitIsSplit(t *testing.T) {
	for _, flags := range []string{
		parcelFlags(t, 45_000) + "--hidden 700,8 --batch 40000 --steps 3 --clip 0.5 ",
		"--data " + write(t, "a", sparseRows(45_000, 500)) + " --hidden 700 --batch 40000 --steps 3 ",
	} {
		flags += "--precision f64 --optimizer sgd --momentum 0.5 --dropout 0.2 --class-weight balanced "
		want, whole := peakOf(t, flags)
		got, peak := peakOf(t, flags+fmt.Sprint("--memory-limit ", whole/4))
		expectSameRun(t, got, want, 1e-9)
		if peak > whole/4 || got.Memory.MicroBatch == 0 || want.Memory.MicroBatch > 0 {
			t.Errorf("the peak is %d, and %d without a limit: %v", peak, whole, &got)
		}
		expectSameRun(t, trainNew(t, ranks(3), flags+fmt.Sprint("--memory-limit ", whole/2)), want, 1e-9)
	}
}

func TestTheEstimateIsNearThePeak(t *testing.T) {
	s, peak := peakOf(t, parcelFlags(t, 22_000)+"--hidden 500 --batch 19000 --steps 120 --precision f64")
	if math.Abs(float64(s.Memory.Estimated)/float64(peak)-1) > 0.1 {
		t.Errorf("the peak is %d, against %+v", peak, s.Memory)
	}
}

func TestSlurmsLimitCounts(t *testing.T) {
	job := withEnv(0, "SLURM_MEM_PER_CPU=100", "SLURM_CPUS_ON_NODE=2")
	o := job.Run(t, convoy("train --hidden 9000,9000", "--out", t.TempDir())...)
	o.FailedOnce(t, binary, "needs", "there is 200 MiB")
}

func TestAnAutomaticBatchSettlesAndIsKept(t *testing.T) {
	flags, out := parcelFlags(t, 5000)+"--batch auto --min-batch 2 --max-batch 64 --balance --epochs ", t.TempDir()
	o := ranks(2).Succeed(t, convoy("train --json "+flags+"10", "--out", out)...)
	s := decode[train.Summary](t, o.Stdout)
	expectText(t, o.Stderr, "trying 4 from step 11", fmt.Sprint("settled at ", s.Batch))
	if s.Samples != 10*4500 || s.Epochs != 10 || *s.TestAccuracy < 0.97 {
		t.Error(o)
	}
	more := trainIn(t, ranks(3), out, flags+"11")
	if more.Batch != s.Batch || more.Steps != s.Steps+(4500+s.Batch-1)/s.Batch || more.Samples != 11*4500 {
		t.Errorf("%v follows %v", &more, &s)
	}
}

func TestBalancingChangesOnlyTheShares(t *testing.T) {
	flags := parcelFlags(t, 3000) + "--hidden 200,200 --batch 500 --epochs 6 --precision f64 --aggregate sharded "
	// The second rank's portable kernels are many times slower.
	command := convoy("train --json --balance "+flags, "--out", t.TempDir())
	both := slices.Concat(command, strings.Fields(": -np 1 env CONVOY_ISA=portable"), command)
	got := decode[train.Summary](t, ranks(1).Succeed(t, both...).Stdout)
	expectSameRun(t, got, trainNew(t, alone, flags), 1e-9)
	if got.Shares[0] < 0.55 {
		t.Error(&got)
	}
}

func TestAdaptersMatchPyTorch(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 2)), []byte("a,b,c,y\n")
	for range 200 {
		a := random.NormFloat64()
		b := random.NormFloat64()
		c := random.NormFloat64()
		text = fmt.Appendf(text, "%v,%v,%v,%v\n", a, b, c, a*b-c)
	}
	data := write(t, "a.csv", string(text))
	base := trainNew(t, alone, "--hidden 70 --activation tanh --normalize=false --precision f64 --steps 2 --data", data)
	expectPyTorchAgrees(t, "lora", data, "--lora-rank 2 --init "+base.Out)

	flags := "--lora-rank 2 --patience 99 --init " + base.Out + " --data " + data
	parts := trainNew(t, ranks(2), flags+" --steps 4")
	whole := trainNew(t, ranks(2), flags+" --steps 11")
	expectSameModel(t, trainIn(t, ranks(2), parts.Out, flags+" --steps 11").Out, whole.Out)
	stored := weightsIn(parts.Out, checkpointFile)
	if stored["moment1.layers.0.weight"] != nil || len(stored["moment1.adapters.0.up.weight"]) != 140 {
		t.Error("the moments are not just the adapters'")
	}
}

func TestAnAutomaticBatchLeavesEnoughSteps(t *testing.T) {
	if s := trainNew(t, alone, parcelFlags(t, 16_000)+"--batch auto --hidden 8"); s.Steps < 4000 {
		t.Error(&s)
	}
}

func TestTheDefaultRateFollowsALargeAutomaticBatch(t *testing.T) {
	flags := parcelFlags(t, 1000) + "--hidden 8 --precision f64 --epochs 2 --val-split 0 "
	auto := flags + "--batch auto --min-batch 256 "
	for given, rate := range map[string]string{"": "0.002", "--lr 0.001": "0.001"} {
		got := trainNew(t, alone, auto+given)
		want := trainNew(t, alone, flags+"--batch 256 --lr "+rate)
		expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want.Out, modelFile), 1e-10)
	}
}
