package report

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp/train"
)

type run struct{ ranks, batch, steps, samples int }

func reportOf(t *testing.T, runs ...run) *Report {
	t.Helper()
	var folders []string
	for _, r := range runs {
		folder := t.TempDir()
		content, err := json.Marshal(train.Summary{
			Ranks: r.ranks, Batch: r.batch, Steps: r.steps, Samples: r.samples, Seconds: 1,
			RankPhases: make([]train.Phases, r.ranks),
		})
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, train.SummaryName), content, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		folders = append(folders, folder)
	}
	r, err := Read(folders...)
	if err != nil {
		t.Fatal(err)
	}
	return r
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
