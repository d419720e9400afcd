package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/convoy/convoy/internal/mpitest"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/mlp/train"
)

// binary is the built command, which all these tests run.
var binary string

func TestMain(m *testing.M) {
	binary = os.Getenv("CONVOY_TEST_GPU")
	if binary != "" {
		m.Run()
		return
	}
	if err := os.Setenv("CUDA_VISIBLE_DEVICES", ""); err != nil { // only the tests of CUDA take a GPU
		panic(err)
	}
	folder, err := os.MkdirTemp("", "convoy-test-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	binary = filepath.Join(folder, "convoy")
	if output, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, ".").CombinedOutput(); err != nil {
		panic(string(output))
	}
	m.Run()
}

// convoy returns a command line. Flags are split at spaces, and the rest are not.
func convoy(flags string, rest ...string) []string {
	return slices.Concat([]string{binary}, strings.Fields(flags), rest)
}

func ranks(n int) mpitest.Job { return mpitest.Job{Ranks: n} }

var alone = ranks(0)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// trainIn trains in a folder, and trainNew in a new one.
func trainIn(t *testing.T, job mpitest.Job, out, flags string, rest ...string) train.Summary {
	t.Helper()
	command := convoy("train --json "+flags, append(rest, "--out", out)...)
	return decode[train.Summary](t, job.Succeed(t, command...).Stdout)
}

func trainNew(t *testing.T, job mpitest.Job, flags string, rest ...string) train.Summary {
	t.Helper()
	return trainIn(t, job, t.TempDir(), flags, rest...)
}

func read(parts ...string) string { return string(must(os.ReadFile(filepath.Join(parts...)))) }

func write(t *testing.T, path, content string) string {
	t.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(t.TempDir(), path)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func exists(parts ...string) bool {
	_, err := os.Stat(filepath.Join(parts...))
	return err == nil
}

const (
	modelFile      = "model.safetensors"
	checkpointFile = "checkpoint.safetensors"
	previousFile   = "checkpoint-previous.safetensors"
)

// weightsIn returns a file's tensors, by name.
func weightsIn(parts ...string) map[string][]float64 {
	all := map[string][]float64{}
	for _, tensor := range must(tensors.Parse([]byte(read(parts...)))).Tensors {
		n := len(tensor.Bytes) / tensor.Element.Size()
		all[tensor.Name] = make([]float64, n)
		row := simd.Table{Bytes: bytes.Clone(tensor.Bytes), Element: tensor.Element, Rows: 1, Columns: n, Stride: n}
		row.Read(all[tensor.Name], 0)
	}
	return all
}

// expectClose compares each tensor's differences with its largest value.
func expectClose(t *testing.T, got, want map[string][]float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("there are %d tensors, not %d", len(got), len(want))
	}
	for name, values := range want {
		scale := max(slices.Max(values), -slices.Min(values))
		for i, x := range values {
			if !(math.Abs(got[name][i]-x) <= tolerance*scale) {
				t.Fatalf("%s[%d] is %v, not %v", name, i, got[name][i], x)
			}
		}
	}
}

func expectSameModel(t *testing.T, a, b string) {
	t.Helper()
	if read(a, modelFile) != read(b, modelFile) {
		t.Fatalf("the models in %s and %s differ", a, b)
	}
}

func expectText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

func eventually(t *testing.T, what string, ready func() bool) {
	t.Helper()
	for start := time.Now(); !ready(); time.Sleep(2 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// parcels is a table whose price and speed follow from its other columns.
func parcels(rows int) string {
	random, text := rand.New(rand.NewPCG(1, 2)), []byte("id,weight,distance,carrier,price,speed\n")
	for i := range rows {
		weight := 1 + 9*random.Float64()
		distance := 1000 * random.Float64()
		carrier := random.IntN(3)
		speed := "slow"
		if carrier == 0 {
			speed = "=fast, by air"
		} else if distance < 400 {
			speed = "usual"
		}
		price := 500 + 20*weight + distance/10
		name := []string{"air", "rail", "road"}[carrier]
		text = fmt.Appendf(text, "%d,%.3f,%.1f,%s,%.2f,%q\n", i, weight, distance, name, price, speed)
	}
	return string(text)
}

func parcelFlags(t *testing.T, rows int) string {
	t.Helper()
	return "--data " + write(t, "parcels.csv", parcels(rows)) + " "
}

func python(t *testing.T) string {
	t.Helper()
	path := mpitest.Root(".tools/peers/bin/python")
	mpitest.Need(t, "PyTorch (scripts/install peers)", exists(path))
	return path
}
