package report

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/train"
)

type run struct{ ranks, batch, steps, samples int }

func read(t *testing.T, summaries ...train.Summary) (*Report, error) {
	t.Helper()
	var folders []string
	for _, s := range summaries {
		folder := t.TempDir()
		content, err := json.Marshal(s)
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, train.SummaryName), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		folders = append(folders, folder)
	}
	return Read(folders...)
}

func mustRead(t *testing.T, summaries ...train.Summary) *Report {
	t.Helper()
	r, err := read(t, summaries...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func reportOf(t *testing.T, runs ...run) *Report {
	t.Helper()
	var summaries []train.Summary
	for _, r := range runs {
		summaries = append(summaries, train.Summary{
			Ranks: r.ranks, Batch: r.batch, Steps: r.steps, Samples: r.samples, Seconds: 1,
			RankPhases: make([]train.Phases, r.ranks),
		})
	}
	return mustRead(t, summaries...)
}

func TestScalingIsWeakOnlyIfEachWorkerKeepsItsWork(t *testing.T) {
	for second, want := range map[run]string{
		{2, 10, 8, 80}: "strong", {2, 20, 8, 160}: "weak", {2, 20, 4, 80}: "mixed",
		{2, 40, 8, 320}: "mixed", {1, 20, 8, 160}: "mixed",
	} {
		if got := reportOf(t, run{1, 10, 8, 80}, second).Scaling; got != want {
			t.Errorf("%+v makes %s scaling, not %s", second, got, want)
		}
	}
}

func TestRepeatsOfAnAutomaticBatchMayDifferInSteps(t *testing.T) {
	if r := reportOf(t, run{1, 64, 20, 1000}, run{1, 64, 23, 1000}); r.Rows[0].Repeats != 2 {
		t.Errorf("%+v", r)
	}
}

func TestRank0IsBlamedOnlyIfItIsBusy(t *testing.T) {
	for _, waiting := range []float64{0, 0.4} {
		root, mean := train.Phases{Compute: 1 - waiting, Waiting: waiting}, train.Phases{Compute: 0.6, Waiting: 0.4}
		roots := []train.Phases{root}
		s := &train.Summary{Ranks: 4, Steps: 1, Seconds: 1, Aggregate: "root", Phases: mean, RankPhases: roots}
		text := diagnose(rowOf(launchOf(s), []*train.Summary{s}), 1)
		if strings.Contains(text, "--aggregate sharded") != (waiting == 0) {
			t.Errorf("rank 0 waits for %v of the time, and %s", waiting, text)
		}
	}
}

// forecastRun is a run of Fashion-MNIST's network that took three times as long as was predicted.
func forecastRun(ranks, batch int) train.Summary {
	net := kernels.Net{Widths: []int{784, 256, 128, 10}, Activation: "relu", Loss: kernels.Losses[0]}
	s := train.Summary{
		Ranks: ranks, Nodes: 1, Threads: ranks, Batch: batch, Steps: 10, Samples: 10 * batch, Device: "cpu",
		RankPhases: make([]train.Phases, ranks),
		Workload:   &train.Workload{Net: net, Rows: 60_000, Threads: 1},
	}
	s.Aggregate, s.PredictedSeconds, _ = s.Predict(train.Launch{Ranks: ranks, Nodes: 1, Batch: batch, Steps: 10})
	s.Seconds = 3 * s.PredictedSeconds
	return s
}

func TestProjectionsFollowThePlanAndTheLargestFairRun(t *testing.T) {
	crowded := forecastRun(4, 4096)
	crowded.Oversubscribed = true
	crowded.Seconds *= 10
	r := mustRead(t, forecastRun(1, 4096), forecastRun(2, 4096), crowded)
	r.Project(Outlook{Counts: []int{64, 4, 3}, NodeRanks: 16})
	if len(r.Projections) != 2 {
		t.Fatalf("%+v", r.Projections)
	}
	few, many := r.Projections[0], r.Projections[1]
	if few.Mode != "root" || many.Mode != "sharded" || many.Nodes != 4 || many.Batch != 4096 ||
		math.Abs(many.Seconds/many.PredictedSeconds-3) > 1e-9 || few.Speedup < 2.5 || few.Speedup > 3 {
		t.Errorf("%+v", r.Projections)
	}

	r = mustRead(t, forecastRun(1, 100), forecastRun(2, 200))
	r.Project(Outlook{})
	if last := r.Projections[2]; last.Ranks != 16 || last.Batch != 1600 || last.Efficiency > 1 {
		t.Errorf("weak scaling gives %+v", r.Projections)
	}
}

func TestADamagedWorkloadIsRefused(t *testing.T) {
	s := forecastRun(1, 100)
	s.Workload.Net.Widths = nil
	if _, err := read(t, s); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}
