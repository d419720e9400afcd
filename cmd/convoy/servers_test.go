package main

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

// With one worker nothing depends on timing, so shards and rows must give what one server's whole arrays give.
func TestShardsAndRowsChangeNoWeight(t *testing.T) {
	flags := "--data " + write(t, "a", sparseRows(203, 300)) +
		" --hidden 20,7 --batch 20 --precision f64 --normalize=false --clip 0.5 --steps 40 --mode "
	twoNodes := withEnv(4, "CONVOY_RANKS_PER_NODE=2")
	for mode, job := range map[string]mpitest.Job{
		"async":                   {Ranks: 4, TwoHosts: true},
		"async --push-every 3":    ranks(4),
		"delayed":                 withEnv(4, "CONVOY_RANKS_PER_NODE=2", "CONVOY_TRANSPORT=messages"),
		"hogwild":                 twoNodes,
		"elastic --optimizer sgd": twoNodes,
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			want := trainNew(t, ranks(2), flags+mode+" --sparse=false")
			got := trainNew(t, job, flags+mode+" --servers 3")
			expectSameRun(t, got, want, 1e-9)
			if len(got.Servers) != 3 || got.BytesSent == 0 {
				t.Errorf("ranks %v served, and %d bytes were sent", got.Servers, got.BytesSent)
			}
		})
	}
}

func TestCUDAWorkersPushRowsToSeveralServers(t *testing.T) {
	cudatest.Use(t)
	flags := "--data " + write(t, "a", sparseRows(203, 300)) + " --hidden 20,7 --batch 20 --precision f64 --steps 9 "
	got := trainNew(t, ranks(3), flags+"--mode async --servers 2 --device cuda")
	expectSameRun(t, got, trainNew(t, alone, flags+"--device cpu"), 1e-9)
}

func TestAShardedRunResumesWithItsMoments(t *testing.T) {
	flags := "--data " + write(t, "a", sparseRows(203, 300)) + " --hidden 20,7 --batch 20 --precision f64 --lazy "
	part := trainNew(t, ranks(4), flags+"--mode async --servers 3 --steps 13")
	got := trainIn(t, ranks(3), part.Out, flags+"--mode async --servers 2 --steps 30")
	want := trainNew(t, alone, flags+"--steps 30")
	expectSameRun(t, got, want, 1e-9)
}

func TestAsynchronousTrafficFollowsTheRowsTouched(t *testing.T) {
	const width, hidden = 200_000, 16
	flags := fmt.Sprint("--batch 8 --steps 5 --hidden ", hidden, " --data ", write(t, "a", sparseRows(50, width)))
	for _, mode := range asynchronousModes {
		s := trainNew(t, withEnv(2, "CONVOY_RANKS_PER_NODE=1"), flags+" --mode "+mode)
		if table := width * hidden * 4; s.BytesSent == 0 || s.BytesSent > table/100 {
			t.Errorf("%s sent %d bytes in five steps, for a table of %d", mode, s.BytesSent, table)
		}
	}
}

func TestServersSaveBesideAPausedWorkerAndStopOnASignal(t *testing.T) {
	out := t.TempDir()
	flags := parcelFlags(t, 3000) + "--hidden 24 --batch 50 --ignore price --checkpoint-every 50ms --mode delayed "
	r := start(t, ranks(4), out, flags+"--servers 2 --epochs 1000000 --log-level warn")
	eventually(t, "a checkpoint", func() bool { return exists(out, previousFile) })
	r.signalRank(t, 3, syscall.SIGSTOP)
	for range 3 {
		awaitCheckpoint(t, out)
	}
	r.signalRanks(syscall.SIGCONT)
	r.signalRank(t, 1, syscall.SIGUSR1) // the second server alone
	if o := r.wait(); o.Status != statusStopped {
		t.Fatal(o)
	}
	epochs := decode[train.Summary](t, read(out, "summary.json")).Epochs + 20
	s := trainIn(t, withEnv(5, "CONVOY_RANKS_PER_NODE=3"), out, flags+fmt.Sprint("--servers 2 --epochs ", epochs))
	if s.Samples != epochs*2700 || *s.TestAccuracy < 0.9 || !slices.Equal(s.Servers, []int{0, 3}) {
		t.Error(s.Servers, &s)
	}
}

func TestServersFailWithOneMessage(t *testing.T) {
	command := convoy("train --epochs 1 --mode async --servers 2 "+overflowFlags(t), "--out", t.TempDir())
	ranks(4).Run(t, command...).FailedOnce(t, binary, "diverged at step 4", "last-good")
	ranks(2).Run(t, command...).FailedOnce(t, binary, "--servers 2 leaves none", "-np 3")
	alone.Run(t, convoy("train --servers 2")...).FailedOnce(t, binary, "--servers is for --mode async")
}
