package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/mlp"
	"github.com/convoy/convoy/mlp/train"
)

func records(text string) [][]string { return must(csv.NewReader(strings.NewReader(text)).ReadAll()) }

func number(text string) float64 { return must(strconv.ParseFloat(text, 64)) }

func TestPredictionsAreInTheUsersLabelsAndOrder(t *testing.T) {
	table := parcels(1001)
	path := write(t, "a.csv", table)
	s := trainNew(t, ranks(2), "--epochs 40 --ignore price --data", path)
	predict := convoy("predict --probabilities --data", path, "--model", s.Out)
	output := alone.Succeed(t, predict...).Stdout
	got := records(output)
	want := records(table)
	right := 0
	if !slices.Equal(got[0], []string{"speed", "p_=fast, by air", "p_slow", "p_usual"}) || len(got) != len(want) {
		t.Fatalf("%d rows under the header %q", len(got), got[0])
	}
	for i, row := range got[1:] {
		if strings.Replace(want[i+1][5], "=", "'=", 1) == row[0] {
			right++
		}
		if sum := number(row[1]) + number(row[2]) + number(row[3]); math.Abs(sum-1) > 1e-6 {
			t.Fatalf("the probabilities of %v add up to %v", row, sum)
		}
	}
	o := ranks(4).Succeed(t, convoy("eval --json --data", path, "--model", s.Out)...)
	scored := decode[train.Metrics](t, o.Stdout)
	if right < 970 || scored.TestSamples != 1001 || *scored.TestAccuracy != float64(right)/1001 {
		t.Errorf("%d predictions are right, and eval says %s", right, train.DescribeMetrics(scored))
	}
	file := filepath.Join(t.TempDir(), "out.csv")
	(mpitest.Job{Ranks: 3, Env: []string{"CONVOY_RANKS_PER_NODE=2"}}).Succeed(t, append(predict, "--out", file)...)
	if read(file) != output {
		t.Error("three ranks predict otherwise than one")
	}
	alone.Run(t, append(predict, "--out", path)...).FailedOnce(t, binary, "exists already")
}

const newParcels = "Carrier;extra;distance;weight\nrail;x;500,0;5\nship;y;;2,5\n"

func TestEveryWayToPredictAgrees(t *testing.T) {
	s := trainNew(t, alone, parcelFlags(t, 1000)+"--target price --ignore speed --epochs 40")
	predict := convoy("predict --data", write(t, "new.csv", newParcels), "--model", s.Out)
	rows := records(ranks(2).Succeed(t, predict...).Stdout)
	want := []float64{number(rows[1][0]), number(rows[2][0])}
	if rows[0][0] != "price" || len(rows) != 3 || math.Abs(want[0]-650) > 5 || *s.TestRMSE > 5 {
		t.Fatalf("%v after %v", rows, &s)
	}
	same := func(how string, got ...float64) {
		if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-3 }) {
			t.Errorf("%s gives %v, and the command gives %v", how, got, want)
		}
	}
	model := must(mlp.Load(s.Out))
	var goroutines sync.WaitGroup
	for range 16 {
		goroutines.Go(func() {
			same("Predict", must(model.Predict(mlp.Row{"weight": 5, "distance": 500.0, "carrier": "rail"})).Values[0],
				must(model.Predict(mlp.Row{"weight": "2.5", "distance": nil, "carrier": "ship"})).Values[0])
			matrix := []float32{5, 500, 0, 1, 0, 2.5, float32(math.NaN()), 0, 0, 0}
			same("PredictMatrix", must(model.PredictMatrix(matrix))...)
		})
	}
	goroutines.Wait()
	if _, err := model.Predict(mlp.Row{"weight": 5}); err == nil || !slices.Contains(model.Inputs(), "carrier=rail") {
		t.Errorf("a row without its columns gives the error %v, and the inputs are %v", err, model.Inputs())
	}
}

func TestRanksShareLargeFilesFaithfully(t *testing.T) {
	flags := parcelFlags(t, 700_000) + "--steps 20 --precision f64 --hidden 8 "
	want := trainNew(t, alone, flags)
	o := ranks(3).Succeed(t, convoy("train --memory-limit 60MiB --stream=false "+flags,
		"--out", filepath.Join(want.Out, "mapped"))...)
	expectText(t, o.Stderr, "mapped from a file")
	expectClose(t, weightsIn(want.Out, "mapped", modelFile), weightsIn(want.Out, modelFile), 1e-10)
}

func TestProgramsBuildInAnotherModule(t *testing.T) {
	folder := otherModule(t, mpitest.Root("examples"))
	mpitest.Job{Dir: folder}.Succeed(t, "go", "build", "-buildvcs=false", "-o", "bin/", "./...")

	// The rod starts as a sine, which keeps its shape and shrinks by the same factor at every step.
	const angle = math.Pi / 241 / 2
	heat := fmt.Sprintf("%.6f", math.Pow(math.Cos(angle), 2*500)/math.Tan(angle))
	for _, job := range []mpitest.Job{alone, ranks(7), {Ranks: 4, TwoHosts: true}} {
		t.Run(fmt.Sprint(job.Ranks), func(t *testing.T) {
			expectText(t, job.Succeed(t, filepath.Join(folder, "bin/stencil")).Stdout, heat)
			histogram := job.Succeed(t, filepath.Join(folder, "bin/histogram")).Stdout
			expectText(t, histogram, " 1 bits: 20\n", "10 bits: 184756\n", "20 bits: 1\n")
		})
	}
}

func TestImportsPointDown(t *testing.T) {
	const readers = "/convoy/mlp/internal/dataset|parquet|protobuf|arrow"
	for from, banned := range map[string]string{
		"./spmd/...":             "/convoy/(collectives|kernels|mlp)",
		"./collectives":          "/convoy/(kernels|mlp)",
		"./kernels/...":          "/convoy/(spmd|collectives|mlp)",
		"./mlp ./mlp/optim":      "/convoy/(spmd|collectives|kernels/cuda)|gompi|" + readers,
		"./mlp/internal/plan":    "/convoy/(spmd|collectives|kernels/cuda)|" + readers,
		"./mlp/internal/dataset": "/convoy/(spmd|collectives)",
		"./mlp/internal/...":     "/convoy/mlp/train",
	} {
		list := append([]string{"go", "list", "-deps"}, strings.Fields(from)...)
		o := mpitest.Job{Dir: mpitest.Root(".")}.Succeed(t, list...)
		if found := regexp.MustCompile(banned).FindString(o.Stdout); found != "" {
			t.Errorf("%s imports %s", from, found)
		}
	}
}
