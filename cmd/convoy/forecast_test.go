package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/convoy/convoy/cmd/convoy/internal/report"
	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/mlp/train"
)

func TestIdleRanksAreNamedAndChangeNoWeight(t *testing.T) {
	flags := parcelFlags(t, 3000) + "--hidden 10,10 --precision f64 --threads 1 --steps 9 --batch "
	o := ranks(8).Succeed(t, convoy("train --json "+flags+"96", "--out", t.TempDir())...)
	s := decode[train.Summary](t, o.Stdout)
	if s.Idling == nil || s.Idling.Ranks == 0 || s.RankPhases[1].Compute == 0 {
		t.Fatalf("some ranks should share the batch, and others idle: %+v, %v", s.Idling, s.RankPhases)
	}
	expectSameRun(t, s, trainNew(t, alone, flags+"96"), 1e-10)
	expectText(t, o.Stderr, "of the 8 ranks take no samples", fmt.Sprint("--batch ", s.Idling.Batch, " would use"))
}

func TestEveryOutputOfAReportMarksItsProjections(t *testing.T) {
	out := t.TempDir()
	command := convoy("scale --np 1 --repeats 1 --project 4,512 --out", out, "--", "--steps=5", "--batch=4096")
	expectText(t, alone.Succeed(t, command...).Stdout, "predicted", "projected  ~", "were not run")
	r := decode[report.Report](t, read(out, "report.json"))
	if len(r.Rows) != 1 || r.Rows[0].PredictedSeconds <= 0 || len(r.Projections) != 2 || r.Projections[1].Nodes != 4 {
		t.Errorf("%+v", r)
	}
	for i, line := range records(read(out, "report.csv"))[1:] {
		seconds, mark := line[7], line[len(line)-2]
		if isProjected := i > 0; mark != fmt.Sprint(isProjected) || (seconds == "") != isProjected {
			t.Error(line)
		}
	}
	expectText(t, read(out, "report.html"), "default, predicted", "default, projected", "were not run")

	if o := alone.Succeed(t, convoy("report --project none", out)...); strings.Contains(o.Stdout, "~") {
		t.Error(o)
	}
	alone.Run(t, convoy("report --project 0", out)...).FailedOnce(t, binary, "--project")
}

func TestAnAutomaticBatchKeepsToItsShareOfMemory(t *testing.T) {
	flags := parcelFlags(t, 5000) + "--hidden 8 --batch auto --min-batch 1 --steps 200 "
	if s := trainNew(t, alone, flags+"--memory-limit 1GiB --memory-share 0.001"); s.Batch != 1 {
		t.Errorf("a batch of %d has grown past its share", s.Batch)
	}
	alone.Run(t, convoy("train --memory-share 1.5")...).FailedOnce(t, binary, "--memory-share is 1.5")
}

func TestCUDARefusalsAreCountedAndHoldBackAnAutomaticBatch(t *testing.T) {
	cudatest.UseStandIn(t)
	flags := parcelFlags(t, 20_000) + "--hidden 8 --precision f64 --batch auto --min-batch 8 --steps 90"
	s := trainNew(t, withEnv(0, "STANDIN_REFUSE=3"), flags)
	if s.Memory.Refused != 1 || s.Batch != 8 {
		t.Errorf("%+v with a batch of %d", s.Memory, s.Batch)
	}
	expectText(t, s.String(), "allocations refused for want of memory: 1")
}
