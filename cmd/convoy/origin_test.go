package main

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/mlp"
	"github.com/convoy/convoy/mlp/train"
)

func TestEvalTakesTheScoresThatTrainingDid(t *testing.T) {
	_, rows, _ := strings.Cut(strings.ReplaceAll(positions(50, 1), " 0 1,", " 0 1,0,"), "\n")
	data := write(t, "a.csv", "fen,static_eval,search,result\n"+rows)
	flags := "--arch nnue --hidden 8,4 --features plain --steps 2 --target search"
	s := trainNew(t, alone, flags, "--data", data, "--test", data)
	scored := decode[train.Metrics](t, alone.Succeed(t, convoy("eval --json --data", data, "--model", s.Out)...).Stdout)
	if math.Abs(*scored.TestLoss-*s.TestLoss) > 1e-5 {
		t.Errorf("the loss is %v, and in training it was %v", *scored.TestLoss, *s.TestLoss)
	}
}

func TestADenseLIBSVMModelTakesAnAbsentIndexAsZero(t *testing.T) {
	s := trainNew(t, alone, "--steps 2 --data", write(t, "a", "0.5 1:1 2:2\n1.5 2:3\n2 1:4\n"))
	model := must(mlp.Load(s.Out))
	got, want := must(model.Predict(mlp.Row{"1": 2})), must(model.Predict(mlp.Row{"1": 2, "2": 0}))
	listed := must(model.PredictLists(mlp.Lists{Starts: []int{0, 2}, Indices: []int{9, 1}, Values: []float32{1, 2}}))
	if !slices.Equal(got.Values, want.Values) || !slices.Equal(listed, want.Values) {
		t.Errorf("got %v and %v, want %v", got, listed, want)
	}
}

func TestAnIntegerNetworkImputesAMatrix(t *testing.T) {
	s := trainNew(t, alone, parcelFlags(t, 100)+"--hidden 32 --quantise --steps 50 --target price --ignore speed")
	for _, path := range []string{s.Out, must(mlp.Export(s.Out, ""))} {
		model := must(mlp.Load(path))
		want := must(model.Predict(mlp.Row{"weight": nil, "distance": 900, "carrier": "road"})).Values
		got := must(model.PredictMatrix([]float32{float32(math.NaN()), 900, 0, 0, 1}))
		if math.Abs(got[0]-want[0]) > 1e-3 {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
}
