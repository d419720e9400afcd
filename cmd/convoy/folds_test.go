package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/mlp"
	"github.com/convoy/convoy/mlp/train"
)

func TestFoldsAreCrossValidatedAlikeOnAnyRanks(t *testing.T) {
	t.Parallel()
	data := write(t, "a.csv", parcels(301))
	flags := "--folds 3 --hidden 12 --lr 0.03 --dropout 0.1 --patience 2 --ignore price "
	flags += "--data " + data + " --test " + data
	s := trainNew(t, alone, flags+" --threads 2 --trace")
	for _, job := range []mpitest.Job{ranks(2), withEnv(4, "CONVOY_RANKS_PER_NODE=2")} {
		expectSameModel(t, trainNew(t, job, flags+" --threads 1").Out, s.Out)
	}

	rows, steps, epochs, loss := 0, 0, 0, 0.0
	for _, m := range s.Members {
		rows += m.ValSamples
		steps += m.Steps
		epochs += m.Epochs
		loss += *m.ValLoss * float64(m.ValSamples) / 301
		if m.BestEpoch != m.Epochs-2 {
			t.Errorf("a member did not stop early: %+v", m)
		}
	}
	if rows != 301 || s.ValSamples != rows || s.Steps != steps || math.Abs(*s.ValLoss-loss) > 1e-6 || loss > 0.3 {
		t.Errorf("the members %+v do not add up to %v", s.Members, &s)
	}
	table := records(read(s.Out, "metrics.csv"))
	if last := len(table[0]) - 1; len(table) != 1+epochs || table[0][last] != "member" || table[epochs][last] != "3" {
		t.Errorf("metrics.csv is %v", table)
	}
	expectText(t, read(s.Out, "loss.html"), "member 3")
	expectText(t, read(s.Out, "trace.json"), `"compute"`)
	expectText(t, alone.Succeed(t, convoy("report", s.Out, "--out", t.TempDir())...).Stdout, "3 folds of")

	scored := decode[train.Metrics](t, alone.Succeed(t, convoy("eval --json --data", data, "--model", s.Out)...).Stdout)
	model := must(mlp.Load(s.Out))
	logLoss := 0.0
	for _, r := range records(parcels(301))[1:] {
		p := must(model.Predict(mlp.Row{"weight": r[1], "distance": r[2], "carrier": r[3]}))
		logLoss -= math.Log(p.Values[slices.Index(model.Classes(), r[5])]) / 301
	}
	if math.Abs(*scored.TestLoss-logLoss) > 1e-5 || math.Abs(*s.TestLoss-logLoss) > 1e-5 {
		t.Errorf("the test loss is %v in the run, %v in eval, and %v in Go", *s.TestLoss, *scored.TestLoss, logLoss)
	}
}

func TestStoppedAndKilledFoldsResumeToTheSameBytes(t *testing.T) {
	t.Parallel()
	flags := parcelFlags(t, 600) + "--folds 3 --hidden 16 --batch 4 --average 0.9"
	out := t.TempDir()
	stopAtACheckpoint := func(job mpitest.Job, threads string, signal syscall.Signal) mpitest.Outcome {
		before, _ := os.ReadFile(filepath.Join(out, checkpointFile)) // there is none at first
		r := start(t, job, out, flags+" --epochs 1000000 --checkpoint-every 1ms --threads "+threads)
		eventually(t, "a checkpoint", func() bool {
			now, err := os.ReadFile(filepath.Join(out, checkpointFile))
			return err == nil && !slices.Equal(now, before)
		})
		r.signalRanks(signal)
		return r.wait()
	}
	if o := stopAtACheckpoint(ranks(2), "1", syscall.SIGUSR1); o.Status != statusStopped {
		t.Fatal(o)
	}
	if classes := must(mlp.Load(out)).Classes(); len(classes) != 3 {
		t.Errorf("the stopped run has the classes %v", classes)
	}
	stopAtACheckpoint(alone, "2", syscall.SIGKILL)

	newest, err := os.ReadFile(filepath.Join(out, checkpointFile))
	if err != nil { // the kill came between two renames
		newest = []byte(read(out, previousFile))
	}
	state := decode[struct{ Step int }](t, string(must(tensors.Parse(newest)).Find("state").Bytes))
	flags += fmt.Sprint(" --steps ", state.Step+10) // which is more than any one member has taken
	want := trainNew(t, alone, flags+" --threads 2")
	s := trainIn(t, ranks(3), out, flags+" --threads 1")
	if s.ResumedAt != state.Step || s.Steps != want.Steps || *s.ValAccuracy != *want.ValAccuracy {
		t.Errorf("got %v, want %v", &s, &want)
	}
	expectSameModel(t, out, want.Out)
}

func TestTeamsOfRanksTrainFolds(t *testing.T) {
	t.Parallel()
	flags := parcelFlags(t, 300) + "--folds 2 --hidden 12 --precision f64 --epochs 8 --lr 0.02 --threads 1 "
	want := trainNew(t, alone, flags)
	for more, n := range map[string]int{"--aggregate sharded": 4, "--aggregate mpi": 2} {
		expectSameRun(t, trainNew(t, ranks(n), flags+more), want, 1e-9)
	}
	s := trainNew(t, ranks(4), flags+"--mode async")
	if s.Samples != want.Samples || !slices.Equal(s.Servers, []int{0, 2}) || *s.ValLoss > 2**want.ValLoss {
		t.Errorf("got %+v, want about %v", s, &want)
	}
}

func TestMembersGoOnFromThoseOfInit(t *testing.T) {
	t.Parallel()
	flags := parcelFlags(t, 200) + "--steps 3 "
	base := trainNew(t, alone, flags+"--folds 2 --hidden 6 --quantise")
	flags += "--lr 1e-9 --init " + base.Out
	want := weightsIn(base.Out, modelFile)
	expectClose(t, weightsIn(trainNew(t, alone, flags+" --folds 2 --lora-rank 2").Out, modelFile), want, 1e-5)
	first := map[string][]float64{}
	for name, values := range want {
		if name, isFirst := strings.CutPrefix(name, "members.0."); isFirst {
			first[name] = values
		}
	}
	expectClose(t, weightsIn(trainNew(t, alone, flags).Out, modelFile), first, 1e-5)

	row := mlp.Row{"weight": 5, "distance": 500, "carrier": "rail", "price": 650}
	floats := must(must(mlp.Load(base.Out)).Predict(row)).Values
	integers := must(must(mlp.Load(must(mlp.Export(base.Out, "")))).Predict(row)).Values
	if !slices.EqualFunc(floats, integers, func(a, b float64) bool { return math.Abs(a-b) < 0.01 }) {
		t.Errorf("the ensemble predicts %v, and its export %v", floats, integers)
	}
}

func TestAMemberThatFailsEndsTheRun(t *testing.T) {
	t.Parallel()
	flags := strings.Replace(overflowFlags(t), "--val-split 0", "--folds 3 --hidden 4 --epochs 100000 --threads 2", 1)
	for _, job := range []mpitest.Job{alone, ranks(4)} {
		job.Run(t, convoy("train --log-level error "+flags, "--out", t.TempDir())...).
			FailedOnce(t, binary, "member ", "diverged")
	}
}

func TestWhatContradictsFoldsIsRefused(t *testing.T) {
	t.Parallel()
	data := parcelFlags(t, 20) + "--steps 1 "
	single := trainNew(t, alone, data+"--hidden 2").Out
	for flags, phrase := range map[string]string{
		"--folds 3 --val-last 0.2":             "--folds validates on every row",
		"--folds 21":                           "only 20 rows",
		"--folds 4 --val-group carrier":        "3 different values",
		"--folds 2 --hidden 2 --out " + single: "--folds is",
	} {
		alone.Run(t, convoy("train --out "+t.TempDir()+" "+data+flags)...).FailedOnce(t, binary, phrase)
	}
}

func TestCUDAFoldsMatchTheCPU(t *testing.T) {
	cudatest.Use(t)
	flags := parcelFlags(t, 120) + "--hidden 6 --precision f64 --epochs 2 --patience 5 --folds "
	for _, c := range []struct{ folds, ranks int }{{3, 0}, {3, 3}, {2, 6}} {
		flags := fmt.Sprint(flags, c.folds)
		got, _ := trainOnGPUs(t, c.ranks, flags)
		expectSameRun(t, got, trainNew(t, alone, flags+" --device cpu"), 1e-9)
		if got.Device != "cuda" {
			t.Errorf("%+v", got)
		}
	}
}
