package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

var asynchronousModes = train.Modes[1:]

func sum(numbers []int) (total int) {
	for _, n := range numbers {
		total += n
	}
	return total
}

func TestEveryModeLearnsAndDrawsEachSampleOnce(t *testing.T) {
	flags := parcelFlags(t, 3000) + "--hidden 24 --batch 50 --epochs 20 --ignore price --lr 0.003 --mode "
	variants := []string{"async --push-every 5 --clip 1", "hogwild --sparse-ratio 0.5 --max-writers 1"}
	for _, mode := range slices.Concat(asynchronousModes, variants) {
		for _, job := range []mpitest.Job{ranks(4), ranks(16), {Ranks: 3, TwoHosts: true}} {
			if job.Ranks == 16 && strings.Contains(mode, " ") {
				continue
			}
			t.Run(fmt.Sprint(mode, job.Ranks), func(t *testing.T) {
				s := trainNew(t, job, flags+mode)
				// A constant scores 0.4.
				lines := strings.Count(read(s.Out, "metrics.csv"), "\n")
				if *s.TestAccuracy < 0.75 || s.Samples != 20*2700 || sum(s.Pushes.Samples) != s.Samples || lines != 21 {
					t.Error(&s)
				}
			})
		}
	}
}

func TestFifteenDelayedWorkersLearnFashionMNIST(t *testing.T) {
	if s := trainNew(t, ranks(16), "--mode delayed --data", fashionFolder(t)); *s.TestAccuracy < 0.85 {
		t.Error(&s)
	}
}

// With one worker nothing is stale, so these modes take the steps of the synchronous one.
func oneWorkerIsSynchronous(t *testing.T, device string) {
	// The batches are all whole, since a short one would weigh less in a sum of several.
	flags := parcelFlags(t, 500) + "--hidden 9,9 --precision f64 --optimizer sgd --freeze 1 --clip 0.5 "
	flags += "--steps 25 --batch 50 "
	want := trainNew(t, alone, flags+"--device cpu")
	for _, mode := range []string{"async", "async --push-every 4", "hogwild", "elastic --elastic-alpha 0"} {
		got := trainNew(t, ranks(2), flags+"--mode "+mode, "--device", device)
		expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want.Out, modelFile), 1e-10)
	}
	s := trainNew(t, ranks(2), flags+"--mode delayed", "--device", device)
	if !slices.Equal(s.Pushes.Staleness, []int{1, 24}) || s.Device != device {
		t.Errorf("each delayed gradient but the first must be one step old: %v", &s)
	}
}

func TestOneWorkerIsSynchronous(t *testing.T) { oneWorkerIsSynchronous(t, "cpu") }

func TestCUDAWorkersInEveryMode(t *testing.T) {
	cudatest.Use(t)
	oneWorkerIsSynchronous(t, "cuda")
}

func (r running) signalRank(t *testing.T, rank int, signal syscall.Signal) {
	t.Helper()
	pids := strings.Fields(read(r.pids))
	i := slices.IndexFunc(pids, func(pid string) bool {
		return strings.Contains(read("/proc", pid, "environ"), fmt.Sprint("_RANK=", rank, "\x00"))
	})
	if err := syscall.Kill(must(strconv.Atoi(pids[i])), signal); err != nil {
		t.Fatal(err)
	}
}

func TestAPausedWorkerHoldsUpNeitherTrainingNorACheckpoint(t *testing.T) {
	for _, mode := range asynchronousModes {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			out := t.TempDir()
			flags := parcelFlags(t, 3000) + "--hidden 24 --batch 50 --ignore price " +
				"--checkpoint-every 50ms --log-level warn --mode " + mode
			r := start(t, ranks(3), out, flags+" --epochs 1000000")
			eventually(t, "a checkpoint", func() bool { return exists(out, previousFile) })
			r.signalRank(t, 2, syscall.SIGSTOP)
			for range 20 {
				awaitCheckpoint(t, out)
			}
			r.signalRanks(syscall.SIGCONT)
			time.Sleep(50 * time.Millisecond)
			r.signalRanks(syscall.SIGUSR1)
			if o := r.wait(); o.Status != statusStopped {
				t.Fatal(o)
			}
			epochs := decode[train.Summary](t, read(out, "summary.json")).Epochs + 20
			s := trainIn(t, ranks(4), out, flags+fmt.Sprint(" --epochs ", epochs))
			if s.Samples != epochs*2700 || *s.TestAccuracy < 0.9 {
				t.Error(&s)
			}
		})
	}
}

func TestModesStopEarlyAndAtAnOverflow(t *testing.T) {
	for _, mode := range asynchronousModes {
		flags := "--target id --val-split 0.5 --lr 0.01 --epochs 5000 --patience 5 --trace --mode " + mode
		s := trainNew(t, ranks(3), parcelFlags(t, 60)+flags)
		if s.Epochs != s.BestEpoch+5 {
			t.Error(&s)
		}
		command := convoy("train --epochs 1 " + overflowFlags(t) + "--mode " + mode)
		mpitest.Job{Ranks: 3, Dir: t.TempDir()}.Run(t, command...).FailedOnce(t, binary, "diverged at step 4")
	}
	alone.Run(t, convoy("train --mode async")...).FailedOnce(t, binary, "at least one worker")
	failed := ranks(2).Run(t, convoy("train --mode hogwild --aggregate sharded")...)
	failed.FailedOnce(t, binary, "no sum for --aggregate sharded")
}

// awaitCheckpoint returns when a run has written another.
func awaitCheckpoint(t *testing.T, out string) {
	t.Helper()
	last := identityOf(out, checkpointFile)
	eventually(t, "another checkpoint", func() bool {
		now := identityOf(out, checkpointFile)
		return !now.IsZero() && now != last
	})
}

// identityOf tells one version of a file from the next. It is zero while there is none.
func identityOf(parts ...string) time.Time {
	info, err := os.Stat(filepath.Join(parts...))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
