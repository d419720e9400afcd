package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/mpitest"
)

// rareRows is LIBSVM in which an index has from a few rows to one.
func rareRows(rows int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var text []byte
	for range rows {
		common := random.IntN(20)
		text = fmt.Appendf(text, "%d %d:1 %d:0.5 %d:2\n", common%2, 1+common, 21+random.IntN(99), 120+random.IntN(2000))
	}
	return string(text)
}

func TestUntouchedRowsCatchUp(t *testing.T) {
	flags := "--data " + write(t, "a", rareRows(300)) + " --hidden 9 --batch 4 --precision f64 --normalize=false " +
		"--optimizer adamw --lr 0.01 --weight-decay 0.1 --warmup 9 "
	const whole, part = "--steps 100", "--steps 81"
	hasBacklog := func(out string) bool { return strings.Contains(read(out, checkpointFile), "backlog.stamps") }
	want := trainNew(t, alone, flags+whole+" --sparse=false")
	for _, job := range []mpitest.Job{alone, withEnv(3, "CONVOY_RANKS_PER_NODE=2")} {
		got := trainNew(t, job, flags+whole+" --checkpoint-every 1ns")
		expectSameRun(t, got, want, 1e-9)
		parts := trainNew(t, job, flags+part)
		if !hasBacklog(parts.Out) {
			t.Fatal("no row has been left behind")
		}
		const table = "layers.0.weight"
		if !slices.Equal(weightsIn(parts.Out, checkpointFile)[table], weightsIn(parts.Out, modelFile)[table]) {
			t.Error("the checkpoint's weights are not the latest")
		}
		expectSameModel(t, trainIn(t, job, parts.Out, flags+whole).Out, got.Out)
	}

	// A run whose next steps cannot join the backlog settles it.
	for _, change := range []string{" --change betas --betas 0.8,0.99", " --change betas --betas 0.9,0.5"} {
		got := trainIn(t, alone, trainNew(t, alone, flags+part).Out, flags+whole+change)
		dense := flags + "--sparse=false "
		expectSameRun(t, got, trainIn(t, alone, trainNew(t, alone, dense+part).Out, dense+whole+change), 1e-9)
	}
}

func TestBacklogsOfAnEnsembleAndAnAverage(t *testing.T) {
	flags := "--data " + write(t, "a", rareRows(300)) + " --hidden 9 --batch 4 --precision f64 --normalize=false " +
		"--folds 2 --average 0.99 "
	whole := trainNew(t, alone, flags+"--steps 70")
	expectSameModel(t, trainIn(t, alone, trainNew(t, alone, flags+"--steps 31").Out, flags+"--steps 70").Out, whole.Out)
	expectSameRun(t, whole, trainNew(t, alone, flags+"--steps 70 --sparse=false"), 1e-9)
}
