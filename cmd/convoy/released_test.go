package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
)

// Each folder in testdata/stopped has the checkpoint of a run that commit dd8ae63
// stopped midway on two ranks, and the model that it went on to from there.
func TestRunsThatAReleaseStoppedFinish(t *testing.T) {
	const table = "--data testdata/parcels.csv "
	for name, flags := range map[string]string{
		"dense":    table + "--hidden 5 --optimizer adamw --schedule cosine --patience 50 --aggregate sharded",
		"async":    table + "--hidden 5 --mode async",
		"adapters": table + "--init testdata/format-1/model.safetensors --lora-rank 2",
		"sparse":   "--data testdata/stopped/rows.libsvm --hidden 3 --sparse --lazy",
		"chess":    "--data testdata/stopped/positions.csv --arch nnue --features plain --hidden 2,2 --variants 2",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stored, out := filepath.Join("testdata/stopped", name), t.TempDir()
			write(t, filepath.Join(out, checkpointFile), read(stored, checkpointFile))
			if s := trainIn(t, ranks(2), out, "--precision f64 --batch 8 "+flags); s.ResumedAt == 0 || s.Steps != 50 {
				t.Error(&s)
			}
			expectClose(t, weightsIn(out, modelFile), weightsIn(stored, "finished.safetensors"), 1e-8)
		})
	}
}

// testdata/programs has the examples of commit dd8ae63, and a program with the names that its manual shows.
func TestReleasedProgramsBuild(t *testing.T) {
	mpitest.Job{Dir: otherModule(t, "testdata/programs")}.Succeed(t, "go", "build", "-buildvcs=false", "./...")
}

// otherModule returns a copy of a folder, as a module that requires this one.
func otherModule(t *testing.T, source string) string {
	t.Helper()
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(source)); err != nil {
		t.Fatal(err)
	}
	const module = "github.com/convoy/convoy"
	requirements := strings.Replace(read(mpitest.Root("go.mod")), module, "elsewhere", 1)
	requirements += fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, mpitest.Root("."))
	write(t, filepath.Join(folder, "go.mod"), requirements)
	write(t, filepath.Join(folder, "go.sum"), read(mpitest.Root("go.sum")))
	return folder
}

// Each folder in testdata/format-2 has the checkpoint of ten steps, and its first predictions then and ten steps later.
func TestRunsOfFormat2PredictAndResume(t *testing.T) {
	for name, c := range map[string]struct{ data, flags string }{
		"defaults": {"testdata/parcels.csv", "--target price"},
		"ensemble": {
			"testdata/format-2/sales.csv",
			"--hidden 3 --bins 4 --folds 2 --dropout 0.1 --average 0.9 --weight worth --lr 0.01 --patience 50",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			stored, out := filepath.Join("testdata/format-2", name), t.TempDir()
			write(t, filepath.Join(out, checkpointFile), read(stored, checkpointFile))
			for _, steps := range []string{"10", "20"} {
				if s := trainIn(t, alone, out, c.flags, "--data", c.data, "--steps", steps); s.ResumedAt == 0 {
					t.Error(&s)
				}
				got := predictions(t, out, c.data)
				for i, record := range records(read(stored, "after-"+steps+"-steps.csv"))[1:] {
					if want := number(record[0]); math.Abs(got[i]/want-1) > 1e-4 {
						t.Fatalf("after %s steps, row %d is %v, not %v", steps, i+1, got[i], want)
					}
				}
			}
		})
	}
}
