package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

func TestATablesDefaultsBeatThePlainModelAtAnyRankCount(t *testing.T) {
	t.Parallel()
	flags := "--data " + write(t, "a.csv", sales(1, 300, 10)) + " --test " + write(t, "b.csv", sales(2, 200, 10))
	s, plain := trainNew(t, alone, flags), trainNew(t, alone, flags+" --hidden 64,64 --patience 10")
	if s.Folds != 8 || s.Optimizer != "adamw" || s.Members[0].BestEpoch == 0 || *s.TestRMSE > 0.5**plain.TestRMSE {
		t.Errorf("the defaults give %v, and the plain model %v", &s, &plain)
	}
	if plain.Widths[0] != 16 || plain.Batch != 64 || plain.Optimizer != "adam" || plain.Activation != "relu" {
		t.Errorf("--hidden gives %+v", plain)
	}
	expectSameModel(t, trainNew(t, ranks(3), flags).Out, s.Out)
}

func TestFlagsKeepTheirMeaningBesideATablesDefaults(t *testing.T) {
	t.Parallel()
	data := parcelFlags(t, 60)
	for flags, holds := range map[string]func(s train.Summary) bool{
		"--epochs 3 --batch 9": func(s train.Summary) bool { return s.Steps == 18 && s.BestEpoch == 0 },
		"--steps 5":            func(s train.Summary) bool { return s.Steps == 5 && s.Optimizer == "adamw" },
		"--val-split 0":        func(s train.Summary) bool { return s.Epochs == 10 && s.Rows == 60 },
		"--val-last 0.25":      func(s train.Summary) bool { return s.BestEpoch > 0 && s.Rows == 45 },
		"--folds 1":            func(s train.Summary) bool { return s.BestEpoch > 0 && s.Members == nil },
		"--stream":             func(s train.Summary) bool { return s.BestEpoch > 0 && s.Members == nil },
		"--weight-decay 0.001": func(s train.Summary) bool { return s.Optimizer == "adam" },
		"--normalize=false":    func(s train.Summary) bool { return slices.Equal(s.Widths, []int{6, 64, 64, 3}) },
		"--steps 1 --bins 5":   func(s train.Summary) bool { return s.Widths[0] == 21 },
		"--activation tanh":    func(s train.Summary) bool { return s.Activation == "tanh" },
	} {
		if s := trainNew(t, alone, data+flags); !holds(s) {
			t.Errorf("%s gives %+v", flags, s)
		}
	}
}

func TestAProgramsSettingsAreKept(t *testing.T) {
	t.Parallel()
	c := train.Defaults()
	c.Data = write(t, "a.csv", parcels(100))
	c.Out = filepath.Join(t.TempDir(), "out")
	c.Batch = 64
	c.Optimizer.Rate = 0.001
	c.Dropout = 0
	c.Epochs = 2
	c.Device = "cpu"
	spmd.RunGoroutines(1, func(world *spmd.Team) error {
		_, err := train.Run(t.Context(), world, c)
		return err
	})
	same := trainNew(t, alone, "--batch 64 --lr 0.001 --dropout 0 --epochs 2 --data", c.Data)
	expectSameModel(t, c.Out, same.Out)
}
