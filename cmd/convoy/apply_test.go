package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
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
	got, want, right := records(output), records(table), 0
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
	scored := decode[train.Metrics](t, ranks(4).Succeed(t, convoy("eval --json --data", path, "--model", s.Out)...).Stdout)
	if right < 970 || scored.TestSamples != 1001 || *scored.TestAccuracy != float64(right)/1001 {
		t.Errorf("%d predictions are right, and eval says %s", right, train.DescribeMetrics(scored))
	}
	file := filepath.Join(t.TempDir(), "out.csv")
	if (mpitest.Job{Ranks: 3, Env: []string{"CONVOY_RANKS_PER_NODE=2"}}).Succeed(t, append(predict, "--out", file)...); read(file) != output {
		t.Error("three ranks predict otherwise than one")
	}
	alone.Run(t, append(predict, "--out", path)...).FailedOnce(t, binary, "exists already")
}

const newParcels = "Carrier;extra;distance;weight\nrail;x;500,0;5\nship;y;;2,5\n"

func TestEveryWayToPredictAgrees(t *testing.T) {
	s := trainNew(t, alone, parcelFlags(t, 1000)+"--target price --ignore speed --epochs 40")
	rows := records(ranks(2).Succeed(t, convoy("predict --data", write(t, "new.csv", newParcels), "--model", s.Out)...).Stdout)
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
			same("PredictMatrix", must(model.PredictMatrix([]float32{5, 500, 0, 1, 0, 2.5, float32(math.NaN()), 0, 0, 0}))...)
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
	o := ranks(3).Succeed(t, convoy("train --memory-limit 60MiB "+flags, "--out", filepath.Join(want.Out, "mapped"))...)
	expectText(t, o.Stderr, "mapped from a file")
	expectClose(t, weightsIn(want.Out, "mapped", modelFile), weightsIn(want.Out, modelFile), 1e-10)
}

func TestProgramsBuildInAnotherModule(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(mpitest.Root("examples"))); err != nil {
		t.Fatal(err)
	}
	const module = "github.com/convoy/convoy"
	requirements := strings.Replace(read(mpitest.Root("go.mod")), module, "elsewhere", 1)
	write(t, filepath.Join(folder, "go.mod"), fmt.Sprintf("%s\nrequire %s v0.0.0\nreplace %[2]s => %q\n", requirements, module, mpitest.Root(".")))
	write(t, filepath.Join(folder, "go.sum"), read(mpitest.Root("go.sum")))
	mpitest.Job{Dir: folder}.Succeed(t, "go", "build", "-buildvcs=false", "-o", "bin/", "./...")

	// The rod starts as a sine, which keeps its shape and shrinks by the same factor at every step.
	const angle = math.Pi / 241 / 2
	heat := fmt.Sprintf("%.6f", math.Pow(math.Cos(angle), 2*500)/math.Tan(angle))
	for _, job := range []mpitest.Job{alone, ranks(7), {Ranks: 4, TwoHosts: true}} {
		t.Run(fmt.Sprint(job.Ranks), func(t *testing.T) {
			expectText(t, job.Succeed(t, filepath.Join(folder, "bin/stencil")).Stdout, heat)
			expectText(t, job.Succeed(t, filepath.Join(folder, "bin/histogram")).Stdout, " 1 bits: 20\n", "10 bits: 184756\n", "20 bits: 1\n")
		})
	}
}

func TestImportsPointDown(t *testing.T) {
	for from, banned := range map[string]string{
		"./spmd/...": "collectives|kernels|mlp", "./collectives": "kernels|mlp", "./kernels/...": "spmd|collectives|mlp",
		"./mlp ./mlp/data ./mlp/optim ./mlp/batch ./mlp/checkpoint": "spmd|collectives|mlp/train",
	} {
		o := mpitest.Job{Dir: mpitest.Root(".")}.Succeed(t, append([]string{"go", "list", "-deps"}, strings.Fields(from)...)...)
		if found := regexp.MustCompile("/convoy/(" + banned + ")").FindString(o.Stdout); found != "" {
			t.Errorf("%s imports %s", from, found)
		}
	}
}
