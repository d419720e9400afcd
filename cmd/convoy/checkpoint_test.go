package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

func TestResumingChangesNothing(t *testing.T) {
	flags := parcelFlags(t, 500) + "--hidden 150,40 --precision f64 "
	for _, mode := range cpuAggregates {
		whole := trainNew(t, ranks(3), flags+"--steps 48 --aggregate "+mode)
		parts := trainNew(t, ranks(3), flags+"--steps 17 --aggregate "+mode)
		moved := filepath.Join(t.TempDir(), "moved")
		if err := os.CopyFS(moved, os.DirFS(parts.Out)); err != nil {
			t.Fatal(err)
		}
		s := trainIn(t, ranks(3), parts.Out, flags+"--steps 48 --aggregate "+mode)
		if s.ResumedAt != 17 || s.Samples != whole.Samples {
			t.Error(&s)
		}
		expectSameModel(t, whole.Out, parts.Out)
		trainIn(t, ranks(2), moved, flags+"--epochs 6 --aggregate sharded")
		expectClose(t, weightsIn(moved, modelFile), weightsIn(whole.Out, modelFile), 1e-10)
	}
}

// A running job is a training run whose ranks' process ids are known.
type running struct {
	cmd    *exec.Cmd
	stderr *bytes.Buffer
	pids   string
}

func start(t *testing.T, job mpitest.Job, out, flags string) running {
	t.Helper()
	r := running{stderr: &bytes.Buffer{}, pids: write(t, "pids", "")}
	recordPID := []string{"sh", "-c", `echo $$ >>"$0"; exec "$@"`, r.pids}
	r.cmd = job.Command(t, append(recordPID, convoy("train "+flags, "--out", out)...)...)
	r.cmd.Stderr = r.stderr
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r running) signalRanks(signal syscall.Signal) {
	for pid := range strings.FieldsSeq(read(r.pids)) {
		_ = syscall.Kill(must(strconv.Atoi(pid)), signal) // it may have finished
	}
}

func (r running) wait() mpitest.Outcome {
	_ = r.cmd.Wait() // the outcome has the status
	return mpitest.Outcome{Stderr: r.stderr.String(), Status: r.cmd.ProcessState.ExitCode()}
}

func TestKilledRunsResumeToTheSameBytes(t *testing.T) {
	trials := 100
	if testing.Short() {
		trials = 10
	}
	// With a checkpoint after each of its stretches, the run spends most of its time saving.
	flags := parcelFlags(t, 500) + "--hidden 200,100 --epochs 20 --threads 1 --checkpoint-every 1ns"
	jobs := []mpitest.Job{ranks(2), alone}
	var want [2]string
	var took time.Duration
	for i, job := range jobs {
		want[i] = t.TempDir()
		r := start(t, job, want[i], flags)
		eventually(t, "the folder", func() bool { return exists(want[i], ".lock") })
		begun := time.Now()
		eventually(t, "the summary", func() bool { return exists(want[i], "summary.json") })
		took = time.Since(begun)
		r.wait()
	}
	for trial := range trials {
		t.Run(fmt.Sprint(trial), func(t *testing.T) {
			t.Parallel()
			kind, out := min(trial%10, 1), t.TempDir()
			r := start(t, jobs[kind], out, flags)
			eventually(t, "the folder", func() bool { return exists(out, ".lock") })
			time.Sleep(time.Duration(rand.New(rand.NewPCG(1, uint64(trial))).Float64() * float64(took)))
			r.signalRanks(syscall.SIGKILL)
			r.wait()
			expectSameModel(t, trainIn(t, jobs[kind], out, flags+" --checkpoint-every 1h").Out, want[kind])
		})
	}
}

// startTraining returns once an endless run has made a checkpoint, and so handles signals.
func startTraining(t *testing.T, job mpitest.Job, out string) running {
	t.Helper()
	r := start(t, job, out, "--epochs 100000 --checkpoint-every 200ms")
	eventually(t, "a checkpoint", func() bool { return exists(out, checkpointFile) })
	return r
}

func TestSignalsLeaveACheckpoint(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
		for _, to := range []string{"alone", "ranks", "launcher"} {
			t.Run(fmt.Sprint(signal, " to ", to), func(t *testing.T) {
				job, out := ranks(2), t.TempDir()
				if to == "alone" {
					job = alone
				}
				r := startTraining(t, job, out)
				if to == "ranks" {
					r.signalRanks(signal)
				} else if err := r.cmd.Process.Signal(signal); err != nil {
					t.Fatal(err)
				}
				// A launcher that is told to end has a status of its own.
				if o := r.wait(); o.Status != statusStopped && (to != "launcher" || signal == syscall.SIGUSR1) {
					t.Error(o)
				}
				stopped := decode[train.Summary](t, read(out, "summary.json"))
				steps := fmt.Sprint("--steps ", stopped.Steps+10)
				if s := trainIn(t, job, out, steps); !stopped.Stopped || s.ResumedAt != stopped.Steps {
					t.Errorf("after %v came %v", &stopped, &s)
				}
			})
		}
	}
}

func TestAFolderInUseIsRefused(t *testing.T) {
	out := t.TempDir()
	r := startTraining(t, alone, out)
	ranks(2).Run(t, convoy("train --out", out)...).FailedOnce(t, binary, "another job is using", out)
	r.signalRanks(syscall.SIGTERM)
	r.wait()
}

func contents(folder string) (all []string) {
	for _, entry := range must(os.ReadDir(folder)) {
		all = append(all, entry.Name(), read(folder, entry.Name()))
	}
	return all
}

func TestADifferentRunChangesNothing(t *testing.T) {
	flags := parcelFlags(t, 200) + "--hidden 64,64 --epochs 3 "
	s := trainNew(t, alone, flags)
	refused := func(more string, phrases ...string) {
		t.Helper()
		before := contents(s.Out)
		alone.Run(t, convoy("train "+flags+more, "--out", s.Out)...).FailedOnce(t, binary, phrases...)
		if !slices.Equal(before, contents(s.Out)) {
			t.Errorf("%s changed the folder", more)
		}
	}
	refused("--hidden 8", checkpointFile, "the architecture is [6 64 64 3]")
	refused("--lr 0.5", "--lr is 0.001 there, but 0.5 here")
	refused(parcelFlags(t, 201), "the data's checksum")
	refused("--normalize=false", "the preprocessing's checksum")
	refused("--epochs 2", "holds a run of 9 steps")
	if again := trainIn(t, ranks(2), s.Out, flags); again.Seconds != s.Seconds || again.Ranks != 1 {
		t.Errorf("a finished run's summary became %v", &again)
	}

	sound := read(s.Out, checkpointFile)
	for _, damaged := range []string{"", sound[:len(sound)/2], sound[:5000] + "?" + sound[5001:]} {
		write(t, filepath.Join(s.Out, checkpointFile), damaged)
		refused("--epochs 4", checkpointFile, "truncated or corrupt")
	}
	if err := os.Remove(filepath.Join(s.Out, checkpointFile)); err != nil {
		t.Fatal(err)
	}
	refused("", modelFile, "finished model")
	if err := os.Remove(filepath.Join(s.Out, modelFile)); err != nil {
		t.Fatal(err)
	}
	refused("", "summary.json", "would replace it")
}

func TestADamagedCheckpointGivesWayToThePreviousOne(t *testing.T) {
	flags := parcelFlags(t, 200) + "--steps "
	out := trainIn(t, alone, trainNew(t, alone, flags+"5").Out, flags+"9").Out
	write(t, filepath.Join(out, checkpointFile), read(out, checkpointFile)[:1000])
	log := alone.Succeed(t, convoy("train "+flags+"20", "--out", out)...).Stderr
	expectText(t, log, "truncated or corrupt", previousFile, "at step 5")
	expectSameModel(t, out, trainNew(t, alone, flags+"20").Out)
}

func TestAFullDiskLosesNothing(t *testing.T) {
	mpitest.NeedRoot(t, "unshare")
	flags := parcelFlags(t, 200) + "--steps "
	disk := t.TempDir()
	after := t.TempDir()
	out := trainIn(t, alone, trainNew(t, alone, flags+"5").Out, flags+"9").Out
	script := fmt.Sprintf(`mount -t tmpfs -o size=1m tmpfs %[1]s && cp -a %[2]s/. %[1]s
		cp /dev/zero %[1]s/filler 2>/dev/null
		"$@"; status=$?; rm %[1]s/filler; cp -a %[1]s/. %[3]s; exit $status`, disk, out, after)
	job := mpitest.Job{Ranks: 2, Wrapper: []string{"unshare", "--mount", "sh", "-c", script, "sh"}}
	job.Run(t, convoy("train "+flags+"20", "--out", disk)...).FailedOnce(t, binary, checkpointFile, "no space left")
	if !slices.Equal(contents(out), contents(after)) {
		t.Error("the folder changed")
	}
}

// The files in testdata/format-N were written by the first build of each format, with these flags and --steps 10.
func TestStoredFormatsStillOpen(t *testing.T) {
	flags := "--hidden 5 --batch 16 --patience 50 --precision f64 --ignore price --data testdata/parcels.csv --steps 20"
	for _, stored := range must(filepath.Glob("testdata/format-*")) {
		predicted := alone.Succeed(t, convoy("predict --data testdata/parcels.csv --model", stored)...).Stdout
		if predicted != read(stored, "predictions.csv") {
			t.Errorf("%s predicts otherwise:\n%s", stored, predicted)
		}
		out := filepath.Join(t.TempDir(), "out")
		if err := os.CopyFS(out, os.DirFS(stored)); err != nil {
			t.Fatal(err)
		}
		if s := trainIn(t, alone, out, flags); s.ResumedAt != 10 {
			t.Error(&s)
		}
		expectClose(t, weightsIn(out, modelFile), weightsIn(stored, "after-20-steps.safetensors"), 1e-10)
	}
}
