package main

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/convoy/convoy/mlp"
)

// expectNewest checks that each way of using a folder takes the weights of one of its files.
func expectNewest(t *testing.T, folder, name, data string) {
	t.Helper()
	file := filepath.Join(folder, name)
	for _, command := range []string{"eval --json " + data, "predict " + data} {
		got := alone.Succeed(t, convoy(command, "--model", folder)...)
		if got.Stdout != alone.Succeed(t, convoy(command, "--model", file)...).Stdout {
			t.Errorf("%s does not use %s", command, name)
		}
		if name != modelFile {
			expectText(t, got.Stderr, "has not finished")
		}
	}
	row := mlp.Row{"weight": 5, "distance": 500, "carrier": "rail", "price": 650}
	if !slices.Equal(must(must(mlp.Load(folder)).Predict(row)).Values, must(must(mlp.Load(file)).Predict(row)).Values) {
		t.Errorf("Load does not use %s", name)
	}
	exports := t.TempDir()
	alone.Succeed(t, convoy("export --model", folder, "--out", filepath.Join(exports, "folder"))...)
	alone.Succeed(t, convoy("export --model", file, "--out", filepath.Join(exports, "file"))...)
	if read(exports, "folder") != read(exports, "file") {
		t.Errorf("export does not use %s", name)
	}
	tune := data + "--steps 1 --init "
	expectSameModel(t, trainNew(t, alone, tune+folder).Out, trainNew(t, alone, tune+file).Out)
}

func TestAFolderGivesItsNewestWeights(t *testing.T) {
	data := parcelFlags(t, 200)
	flags := data + "--quantise --activation crelu "
	out := trainNew(t, alone, flags+"--steps 2").Out
	finished := read(out, modelFile)

	r := start(t, alone, out, flags+"--epochs 1000000 --checkpoint-every 20ms")
	eventually(t, "another checkpoint", func() bool { return exists(out, previousFile) && exists(out, checkpointFile) })
	r.signalRanks(syscall.SIGTERM)
	r.wait()
	expectNewest(t, out, checkpointFile, data)
	if read(out, "model-previous.safetensors") != finished {
		t.Error("the finished model is lost")
	}

	// An earlier release left the finished model in place, and after a kill its summary too.
	write(t, filepath.Join(out, "summary.json"), `{"steps": 2}`)
	stale := write(t, filepath.Join(out, modelFile), finished)
	if err := os.Chtimes(stale, time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	expectNewest(t, out, checkpointFile, data)
}

func TestAFinishedFolderGivesItsBestModel(t *testing.T) {
	data := parcelFlags(t, 60)
	s := trainNew(t, alone, data+"--target id --val-split 0.5 --lr 0.01 --patience 5")
	later := time.Now().Add(time.Hour) // as copying the folder may leave it
	if err := os.Chtimes(filepath.Join(s.Out, checkpointFile), later, later); err != nil {
		t.Fatal(err)
	}
	predict := func(model string) string {
		return alone.Succeed(t, convoy("predict "+data, "--model", model)...).Stdout
	}
	got := predict(s.Out)
	if got != predict(filepath.Join(s.Out, modelFile)) || got == predict(filepath.Join(s.Out, checkpointFile)) {
		t.Error("the folder does not stand for the best epoch's model")
	}
}
