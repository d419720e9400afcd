package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp"
	"github.com/convoy/convoy/mlp/train"
)

// positions are pieces strewn at random, whose score is their worth.
func positions(rows int, seed uint64) string {
	random, text := rand.New(rand.NewPCG(seed, 2)), []byte("FEN,Score,Result\n")
	for range rows {
		board, score := []byte("Kk"+strings.Repeat("1", 62)), 0
		for i := range random.IntN(31) {
			piece := random.IntN(6)
			board[2+i], score = "PNRpnr"[piece], score+[]int{100, 300, 500, -100, -300, -500}[piece]
		}
		random.Shuffle(64, func(i, j int) { board[i], board[j] = board[j], board[i] })
		ranks := strings.Join(regexp.MustCompile(".{8}").FindAllString(string(board), -1), "/")
		result := float64(min(max(score/100, -1), 1)+1) / 2
		text = fmt.Appendf(text, "%s %c - - 0 1,%d,%v\n", ranks, "wb"[random.IntN(2)], score, result)
	}
	return string(text)
}

// expectPyTorchAgrees trains for the 12 steps that the script does.
func expectPyTorchAgrees(t *testing.T, kind, data, flags string) {
	t.Helper()
	flags += " --optimizer adamw --betas 0.9,0.999 --schedule constant --batch 16 --precision f64 " +
		"--shuffle=false --val-split 0 --data " + data
	first, want := trainNew(t, alone, flags+" --lr 0 --steps 1"), filepath.Join(t.TempDir(), "trained")
	script := mpitest.Root("scripts/peers/continue_run.py")
	alone.Succeed(t, python(t), script, kind, filepath.Join(first.Out, checkpointFile), data, want)
	got := trainNew(t, ranks(2), flags+" --lr 0.01 --steps 12")
	expectClose(t, weightsIn(got.Out, modelFile), weightsIn(want), 1e-7)
}

func TestNNUEMatchesPyTorch(t *testing.T) {
	flags := "--arch nnue --hidden 8,5 --accumulator pairwise --weight-decay 0.1,0.5"
	expectPyTorchAgrees(t, "nnue", write(t, "a.csv", positions(200, 1)), flags)
}

func TestAnExportedNetworkPlaysAsTheFloatOneDoes(t *testing.T) {
	data, test := write(t, "train.csv", positions(20_000, 1)), write(t, "test.csv", positions(1000, 2))
	for _, flags := range []string{"--hidden 32,16,32", "--hidden 20,8 --features plain --accumulator squared"} {
		s := trainNew(t, ranks(2), "--arch nnue --batch 256 --lr 0.003 --epochs 5 "+flags,
			"--data", data, "--test", test)
		exported := strings.TrimSpace(alone.Succeed(t, convoy("export --model", s.Out)...).Stdout)
		o := ranks(2).Succeed(t, convoy("eval --json --data", test, "--model", exported)...)
		scored := decode[train.Metrics](t, o.Stdout)
		gap := math.Abs(*scored.TestLoss / *s.TestLoss - 1)
		if *s.TestLoss > 0.03 || gap > 0.02 || *scored.TestLoss == *s.TestLoss {
			t.Errorf("%v; as integers, %s", &s, train.DescribeMetrics(scored))
		}
		expectText(t, read(exported), `"layers.0.weight":{"dtype":"I16"`,
			`"layers.1.weight":{"dtype":"I8","shape":[8,`, `"layers.1.bias":{"dtype":"I32"`)

		// These are one position, from either side.
		fens := []string{"rrr1k3/8/8/8/8/8/8/4K3 w - - 0 1", "4k3/8/8/8/8/8/8/RRR1K3 b - - 0 1"}
		file := write(t, "fens", strings.Join(fens, "\n"))
		rows := records(alone.Succeed(t, convoy("predict --data", file, "--model", exported)...).Stdout)
		inGo := must(must(mlp.Load(exported)).Predict(mlp.Row{"fen": fens[0]}))
		if black := number(rows[1][0]); black > -300 || number(rows[2][0]) != -black || inGo.Values[0] != black {
			t.Errorf("the scores are %v, and %v in Go", rows, inGo)
		}
		alone.Run(t, convoy("export --model", s.Out, "--out", test)...).FailedOnce(t, binary, "exists already")
	}
}

func TestRanksShareAChessNetworksActivations(t *testing.T) {
	mpitest.Need(t, "two cores", runtime.NumCPU() > 1)
	for _, more := range []string{"--batch 700 --accumulator squared", "--batch 9 --lazy --quantise=false"} {
		flags := "--arch nnue --hidden 128,4 --precision f64 --threads 1 --steps 5 " + more +
			" --data " + write(t, "a.csv", positions(1570, 1))
		got := trainNew(t, ranks(2), flags)
		expectSameRun(t, got, trainNew(t, alone, flags), 1e-8)
		if got.Aggregate != "activations" {
			t.Error(got.Aggregate)
		}
	}
}

func TestActivationsThatDoNotFitAreNotShared(t *testing.T) {
	mpitest.Need(t, "two cores", runtime.NumCPU() > 1)
	flags := "--arch nnue --hidden 128,4,24000 --variants 1 --optimizer sgd --batch 2000 " +
		"--threads 1 --steps 2 --data " + write(t, "a.csv", positions(5000, 1))
	whole := trainNew(t, ranks(2), flags)
	limit := whole.Memory.Measured * 2 / 3
	got := trainNew(t, ranks(2), flags+fmt.Sprint(" --memory-limit ", limit))
	if whole.Aggregate != "activations" || got.Memory.MicroBatch == 0 || got.Memory.Measured > limit ||
		math.Abs(got.Loss/whole.Loss-1) > 1e-4 {
		t.Errorf("%v, against %v without a limit", &got, &whole)
	}
}

func TestANewHeadOnAFrozenTransformer(t *testing.T) {
	flags := "--arch nnue --batch 64 --epochs 1 --data " + write(t, "a.csv", positions(500, 1)) + " "
	first := trainNew(t, ranks(2), flags+"--hidden 16,4")
	second := trainNew(t, ranks(2), flags+"--hidden 16,6 --freeze 0 --reinit 1,2 --init "+first.Out)
	before, after := weightsIn(first.Out, modelFile), weightsIn(second.Out, modelFile)
	isFrozen := slices.Equal(before["layers.0.weight"], after["layers.0.weight"])
	if !isFrozen || len(after["layers.1.bias"]) != 9*6 || second.BytesSent > first.BytesSent/4 {
		t.Errorf("%d bytes were sent, against %d, or the layers are wrong", second.BytesSent, first.BytesSent)
	}
}

func TestPlainNetworksTakeVariantsAndQuantisation(t *testing.T) {
	data := parcelFlags(t, 1500)
	s := trainNew(t, ranks(2), data+"--hidden 30,10 --variant-by carrier --quantise --weight-decay 0,0.001 --epochs 30")
	exported := strings.TrimSpace(alone.Succeed(t, convoy("export --model", s.Out)...).Stdout)
	scored := decode[train.Metrics](t, alone.Succeed(t, convoy("eval --json "+data+"--model", exported)...).Stdout)
	model := must(mlp.Load(s.Out))
	p := must(model.Predict(mlp.Row{"weight": 5, "distance": 900, "carrier": "road", "price": 690}))
	classes := must(model.ClassifyMatrix([]float32{5, 900, 0, 0, 1, 690, 5, 900, 1, 0, 0, 690}))
	if !slices.Equal(classes, []int{1, 0}) {
		t.Errorf("by road and by air, the classes are %v", classes)
	}
	if *scored.TestAccuracy < 0.97 || p.Label != "slow" || len(weightsIn(s.Out, modelFile)["layers.2.bias"]) != 3*3 {
		t.Errorf("%s; a prediction is %v", train.DescribeMetrics(scored), p)
	}
	alone.Run(t, convoy("export --model testdata/format-1")...).FailedOnce(t, binary, "--quantise")
}
