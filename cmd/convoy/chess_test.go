package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp"
)

// fensOf returns those of [positions], a line each.
func fensOf(rows int) string {
	var fens []string
	for _, row := range records(positions(rows, 3))[1:] {
		fens = append(fens, row[0])
	}
	return strings.Join(fens, "\n")
}

func TestTheDefaultChessNetworkValuesAQueenThatItHasNeverSeen(t *testing.T) {
	s := trainNew(t, alone, "--arch nnue --data "+write(t, "a.csv", positions(8000, 1)))
	if *s.ValLoss > 0.005 || s.Epochs != 2 || len(weightsIn(s.Out, modelFile)["layers.0.weight"]) != 768*64 {
		t.Error(&s)
	}
	for _, path := range []string{s.Out, must(mlp.Export(s.Out, ""))} {
		model := must(mlp.Load(path))
		score := func(backRank string) float64 {
			fen := backRank + "/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"
			return must(model.Predict(mlp.Row{"fen": fen})).Values[0]
		}
		if queen := score("rnb1kbnr") - score("rnbqkbnr"); queen < 600 || queen > 1200 {
			t.Errorf("%s values a queen at %v", path, queen)
		}
	}
}

func TestTheExampleEngineAgreesWithPredict(t *testing.T) {
	evaluate := filepath.Join(t.TempDir(), "evaluate")
	mpitest.Job{Dir: mpitest.Root("examples/evaluate")}.Succeed(t, "go", "build", "-buildvcs=false", "-o", evaluate)
	data, fens := write(t, "a.csv", positions(600, 1)), write(t, "fens", fensOf(300))
	mirrored := write(t, "mirrored", "0 1 2 3\n"+strings.Repeat("4 4 5 5\n", 7))
	whole := write(t, "whole", strings.Repeat("0, 0, 0, 1, 2, 2, 3, 4,\n", 8))
	for _, flags := range []string{
		"--hidden 20,7,5",
		"--hidden 16,130 --accumulator squared --variants 3 --king-buckets " + mirrored,
		"--hidden 18,4 --accumulator pairwise --activation relu --king-buckets " + whole,
		"--hidden 9 --features plain --variants 1 --weight-scales 127,32 --bias-scales 100,999",
		// Weights of the accumulators are driven to their limits, and the evaluator adds them in 16 bits.
		"--hidden 8,4 --optimizer lion --lr 5 --features plain",
	} {
		s := trainNew(t, alone, "--arch nnue --batch 100 --steps 6 --lr 0.01 --data "+data+" "+flags)
		integers := must(mlp.Export(s.Out, ""))
		engine := strings.TrimSpace(alone.Succeed(t, convoy("export --format engine --model", s.Out)...).Stdout)
		want := alone.Succeed(t, convoy("predict --data", fens, "--model", integers)...).Stdout
		got := alone.Succeed(t, "sh", "-c", `"$0" "$1" < "$2"`, evaluate, engine, fens).Stdout
		if "score\n"+got != want {
			t.Errorf("%s: the example gives %.200q, and predict %.200q", flags, got, want)
		}
		first, _, _ := strings.Cut(read(fens), "\n")
		inGo := must(must(mlp.Load(integers)).Predict(mlp.Row{"fen": first}))
		if !strings.HasPrefix(got, fmt.Sprintln(inGo.Values[0])) {
			t.Errorf("%s: package mlp gives %v, and the example %.20q", flags, inGo.Values, got)
		}
	}
	alone.Run(t, convoy("export --format engine --model testdata/format-1")...).FailedOnce(t, binary, "not a chess")
}

func TestFiltersAndKingBucketsOnAnyRanks(t *testing.T) {
	kings := write(t, "kings", strings.Repeat("0 0 1 2\n", 8))
	flags := "--arch nnue --hidden 8,4 --precision f64 --batch 50 --epochs 1 --skip checks " +
		"--skip-share 0.5 --data " + write(t, "a.csv", positions(1000, 1))
	want := trainNew(t, alone, flags, "--king-buckets", kings)
	expectSameRun(t, trainNew(t, ranks(2), flags, "--king-buckets", kings), want, 1e-8)
	if rows := len(weightsIn(want.Out, modelFile)["layers.0.weight"]) / 8; rows != 3*768 || want.Samples > 400 {
		t.Errorf("the table has %d rows; %v", rows, &want)
	}
	other := write(t, "other", strings.Repeat("0 1 1 2\n", 8))
	for more, phrase := range map[string]string{
		"--king-buckets " + other + " --init " + want.Out:                      "is not the map that",
		"--king-buckets " + kings + " --skip-share 0.25 --out " + want.Out:     "--skip-share",
		"--king-buckets " + write(t, "short", "0 1") + " --out " + t.TempDir(): "has 32 numbers",
		"--king-buckets " + kings + " --skip captures --out " + t.TempDir():    "needs each position's move",
	} {
		alone.Run(t, convoy("train "+flags+" "+more)...).FailedOnce(t, binary, phrase)
	}
}
