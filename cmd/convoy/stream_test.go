package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/cudatest"
	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp/train"
)

// inWindows streams even a small file in several windows.
const inWindows = " --stream --stream-window 32KiB "

func streamedFlags(t *testing.T) map[string]string {
	const nnue = " --arch nnue --hidden 16,4 --quantise=false --batch 50"
	return map[string]string{
		"table":  parcelFlags(t, 3000) + "--hidden 8 --dropout 0.2 --batch 50",
		"sparse": "--data " + write(t, "a", sparseRows(2000, 500)) + " --hidden 8 --batch 50",
		"chess":  "--data " + write(t, "a", positions(2000, 1)) + nnue,
	}
}

func TestAStreamGivesTheSameWeightsOnAnyRanksAndResumes(t *testing.T) {
	for name, flags := range streamedFlags(t) {
		flags += inWindows + "--precision f64 --schedule constant "
		want := trainNew(t, alone, flags+"--epochs 2")
		if want.Stream == nil || want.Stream.Windows < 3 || want.Samples != 2*want.Rows {
			t.Fatalf("%s: %+v in %v", name, want.Stream, &want)
		}
		threeNodes := withEnv(5, "CONVOY_RANKS_PER_NODE=2")
		expectSameRun(t, trainNew(t, threeNodes, flags+"--epochs 2 --aggregate sharded"), want, 1e-9)

		stopped := trainNew(t, alone, flags+"--steps", fmt.Sprint(want.Steps-5))
		resumed := trainIn(t, alone, stopped.Out, strings.Replace(flags, inWindows, " ", 1)+"--epochs 2")
		expectSameModel(t, resumed.Out, want.Out)
		if resumed.ResumedAt != stopped.Steps {
			t.Errorf("%s: %v", name, &resumed)
		}
	}
}

// With a rate of 0, an epoch's loss is that of the whole file only if it has each row once.
func TestAStreamHasEachSampleOnceAnEpoch(t *testing.T) {
	data := parcelFlags(t, 3000)
	flags := data + "--target price --hidden 8 --lr 0 --val-split 0 --precision f64 --epochs 2" + inWindows
	twoNodes := withEnv(3, "CONVOY_RANKS_PER_NODE=2")
	want := 0.0
	for _, more := range []string{"--batch 7 --dedicated-root", "--batch auto", "--shuffle=false"} {
		s := trainNew(t, twoNodes, flags+more)
		if want == 0 {
			o := alone.Succeed(t, convoy("eval --json --stream=false "+data+"--model", s.Out)...)
			want = *decode[train.Metrics](t, o.Stdout).TestLoss
		}
		if s.Samples != 6000 || s.Rows != 3000 || math.Abs(s.Loss-want) > 1e-12 {
			t.Errorf("%s: want a loss of %v, got %v in %v", more, want, s.Loss, &s)
		}
	}
}

func TestAsynchronousModesStreamEachSampleOnce(t *testing.T) {
	all := streamedFlags(t)
	for mode, name := range map[string]string{"async --servers 2": "sparse", "hogwild": "table"} {
		flags := all[name] + inWindows + "--lr 0 --dropout 0 --precision f64 --epochs 2"
		want := trainNew(t, alone, flags)
		flags += " --mode " + mode
		stopped := trainNew(t, ranks(4), flags+" --steps 25")
		got := trainIn(t, ranks(4), stopped.Out, flags)
		if got.ResumedAt != 25 || got.Samples != want.Samples || math.Abs(got.Loss-want.Loss) > 1e-9 {
			t.Errorf("%s: got %v, want %v", mode, &got, &want)
		}
	}
}

func TestEachHostReadsItsShareOfAStreamAndNothingDoneAlready(t *testing.T) {
	const rows = 250_000
	padding := strings.Repeat("p", 100)
	path := tableOf(t, "x,note,y", rows, func(i int) string { return fmt.Sprint(i%97, ",", padding, ",", i%2) })
	flags := "--ignore note --hidden 4 --batch 4096 --aggregate sharded --stream --stream-window 2MiB --data " + path
	expectShares := func(s train.Summary, hosts int, least, most float64) {
		t.Helper()
		for _, bytes := range s.Stream.BytesRead {
			share := float64(bytes) / float64(s.Stream.Bytes)
			if len(s.Stream.BytesRead) != hosts || share < least || share > most {
				t.Errorf("a host has read %.2f of the file: %+v", share, s.Stream)
			}
		}
	}
	whole := trainNew(t, mpitest.Job{Ranks: 2, TwoHosts: true}, flags+" --epochs 1")
	expectShares(whole, 2, 0.5, 0.65)

	stopped := trainNew(t, alone, flags+" --steps", fmt.Sprint(whole.Steps-2))
	resumed := trainIn(t, alone, stopped.Out, flags+" --epochs 1")
	expectShares(resumed, 1, 0.05, 0.25)
	if resumed.Samples+resumed.ValSamples != rows || whole.Samples != resumed.Samples {
		t.Error(&resumed, &whole)
	}
}

func TestBillionsOfRowsStreamByThemselvesWithinTheLimit(t *testing.T) {
	const shards, limit = 600, 160 << 20
	shard := write(t, "shard", "x,y\n"+strings.Repeat("1,0\n7,1\n", 2<<20))
	folder := t.TempDir()
	for i := range shards {
		if err := os.Link(shard, filepath.Join(folder, fmt.Sprint("part-", i))); err != nil {
			t.Fatal(err)
		}
	}
	s, peak := peakOf(t, fmt.Sprint("--hidden 4 --batch 4096 --steps 400 --memory-limit ", limit, " --data ", folder))
	if s.Stream == nil || s.Rows < 1<<31 || peak > limit || s.Stream.BytesRead[0] > s.Stream.Bytes/100 {
		t.Errorf("the peak is %d, with %+v in %v", peak, s.Stream, &s)
	}
}

func TestAFileSortedByClassTrainsAsAStream(t *testing.T) {
	const rows, classes = 40_000, 40
	random := rand.New(rand.NewPCG(1, 2))
	path := tableOf(t, "a,b,y", rows, func(i int) string {
		class := i * classes / rows
		a, b := float64(class%8)+random.NormFloat64()/8, float64(class/8)+random.NormFloat64()/8
		return fmt.Sprintf("%.2f,%.2f,kind%d", a, b, class)
	})
	s := trainNew(t, alone, "--hidden 32 --lr 0.01 --epochs 2 --stream --stream-window 64KiB --data", path)
	if s.Widths[2] != classes || s.Stream.Windows < 8 || *s.ValAccuracy < 0.97 {
		t.Errorf("%+v in %v", s.Stream, &s)
	}
}

func TestABadRowStopsAStreamAtACheckpointUntilItIsMended(t *testing.T) {
	const rows = 20_000
	path := tableOf(t, "x,y", rows, func(i int) string { return fmt.Sprint(i, ",", i%2) })
	sound := read(path)
	flags := "--hidden 4 --epochs 1 --aggregate root --data " + path + inWindows
	want := trainNew(t, ranks(3), flags)

	out := t.TempDir()
	write(t, path, strings.Replace(sound, "\n15000,", "\n15o00,", 1))
	ranks(3).Run(t, convoy("train "+flags+"--out", out)...).FailedOnce(t, binary,
		`a.csv, line 15002, column "x": "15o00" is not a number`, "has a checkpoint")
	write(t, path, sound)
	if s := trainIn(t, ranks(3), out, flags); s.ResumedAt == 0 || s.Samples != want.Samples {
		t.Error(&s)
	}
	expectClose(t, weightsIn(out, modelFile), weightsIn(want.Out, modelFile), 0)

	write(t, path, strings.Replace(sound, "\n1,", "\n2,", 1))
	alone.Run(t, convoy("train "+flags+"--out", out)...).FailedOnce(t, binary, "of a different run")
}

func TestAStreamLearnsClassesThatItsSampleLacks(t *testing.T) {
	const rows = 40_000
	path := tableOf(t, "x,y", rows, func(i int) string {
		switch {
		case i >= 11_100 && i < 11_120:
			return "9,rare"
		case i >= 23_050 && i < 23_070:
			return "-9,odd"
		}
		return fmt.Sprint(i%2, ",", []string{"even", "uneven"}[i%2])
	})
	flags := "--hidden 8 --epochs 6 --lr 0.01 --val-split 0 --average 0.9 --precision f64 --data " + path + inWindows
	out := t.TempDir()
	expectText(t, alone.Succeed(t, convoy("train "+flags+"--out", out)...).Stderr, "classes that its sample lacked")
	probes := write(t, "new.csv", "x\n9\n-9\n0\n")
	expectText(t, alone.Succeed(t, convoy("predict --model "+out+" --data", probes)...).Stdout, "rare\nodd\neven\n")

	shared := trainNew(t, ranks(3), flags+"--aggregate root")
	expectClose(t, weightsIn(shared.Out, modelFile), weightsIn(out, modelFile), 1e-6)
	for _, s := range []train.Summary{shared, trainNew(t, ranks(3), flags+"--mode async")} {
		if s.Samples != 6*rows {
			t.Errorf("%d samples were used, not %d", s.Samples, 6*rows)
		}
	}
	alone.Run(t, convoy("train --loss bce "+flags+"--out", t.TempDir())...).FailedOnce(t, binary, "--loss bce takes two")
}

func TestWhatCannotBeStreamedIsRefused(t *testing.T) {
	data := parcelFlags(t, 200)
	for flags, phrase := range map[string]string{
		"":                           "sine set",
		data + "--folds 3":           "--folds",
		data + "--val-group carrier": "--val-group",
	} {
		alone.Run(t, convoy("train --stream "+flags, "--out", t.TempDir())...).FailedOnce(t, binary,
			"cannot be streamed", phrase)
	}
}

func TestCUDAStreams(t *testing.T) {
	cudatest.Use(t)
	for _, flags := range streamedFlags(t) {
		flags += inWindows + "--steps 14 --precision f64 "
		want := trainNew(t, alone, flags+"--device cpu")
		expectSameRun(t, trainNew(t, alone, flags+"--device cuda"), want, 1e-6)

		eval := "eval --json --model " + want.Out + " --data " + strings.Fields(flags)[1]
		whole := decode[train.Metrics](t, alone.Succeed(t, convoy(eval)...).Stdout)
		got := decode[train.Metrics](t, alone.Succeed(t, convoy(eval+inWindows+"--device cuda")...).Stdout)
		if got.TestSamples != whole.TestSamples || math.Abs(*got.TestLoss-*whole.TestLoss) > 1e-6 {
			t.Errorf("%s: got %s", flags, train.DescribeMetrics(got))
		}
	}
}

// piping runs a command with a file as its standard input, through a pipe.
func piping(path string) mpitest.Job {
	return mpitest.Job{Wrapper: []string{"sh", "-c", `cat "$0" | "$@"`, path}}
}

func gzipOf(t *testing.T, path string) string {
	var packed bytes.Buffer
	w := must(gzip.NewWriterLevel(&packed, gzip.BestSpeed))
	must(io.WriteString(w, read(path)))
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return write(t, "a.gz", packed.String())
}

func TestPredictAndEvalStreamFilesAndStandardInput(t *testing.T) {
	model := " --model " + trainNew(t, alone, parcelFlags(t, 200)+"--hidden 4 --steps 20").Out
	const rows = 30_000
	note := `"` + strings.Repeat("p", 400) + "\n" + `q"`
	path := tableOf(t, "weight,distance,carrier,price,speed,row,note", rows, func(i int) string {
		return fmt.Sprintf("%d,%d,air,600,%s,%d,%s", i%9, i%997, []string{"slow", "usual", "novel"}[i%3], i, note)
	})
	predict, eval := "predict --probabilities --keep row"+model+" ", "eval --json"+model+" "
	want := alone.Succeed(t, convoy(predict, "--data", path)...).Stdout
	score := decode[train.Metrics](t, alone.Succeed(t, convoy(eval, "--data", path)...).Stdout)
	for flags, job := range map[string]mpitest.Job{
		"--stream --stream-window 1MiB --data " + path:            ranks(3),
		"--stream --stream-window 1MiB --data " + gzipOf(t, path): ranks(2),
		"--data -": piping(path),
	} {
		if got := job.Succeed(t, convoy(predict+flags)...).Stdout; got != want || strings.Count(got, "\n") != 1+rows {
			t.Errorf("%s: the predictions differ: %.200s", flags, got)
		}
		got := decode[train.Metrics](t, job.Succeed(t, convoy(eval+flags)...).Stdout)
		gap := math.Abs(*got.TestLoss-*score.TestLoss) + math.Abs(*got.TestAccuracy-*score.TestAccuracy)
		if got.TestSamples != rows || gap > 1e-6 {
			t.Errorf("%s: got %s", flags, train.DescribeMetrics(got))
		}
	}

	write(t, path, read(path)+"heavy,1,air,600,slow,0,\n")
	const where = `, line 60002, column "weight"`
	ranks(3).Run(t, convoy(predict+" --stream --data", path)...).FailedOnce(t, binary, "a.csv"+where)
	piping(path).Run(t, convoy(predict+" --data -")...).FailedOnce(t, binary, "standard input"+where)
	ranks(2).Run(t, convoy(predict+" --data -")...).FailedOnce(t, binary, "--data - takes one process")
}
