package main

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/mlp/export"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

func declareApplying(f *flags) (g *pflag.FlagSet, model *string, c *train.Common) {
	g, c = f.group("Flags"), &train.Common{}
	model = g.String("model", "", "`DIR` of a run, or a model file")
	f.declareSource(g, c)
	g.Lookup("data").Usage += "; - for standard input"
	f.declareMachine(g, c)
	f.declareLogLevel(g)
	g.StringVar(&c.Device, "device", "auto", choices(train.Devices)+"; auto takes GPUs if the job is large enough")
	f.settle = func() error { return f.require("model", "data") }
	return g, model, c
}

func evalCommand(f *flags) action {
	g, model, c := declareApplying(f)
	f.declareJSON(g)
	return action{onRanks: func(world *spmd.Team) error {
		c.Log = newConsole(world, f.logLevel).logger
		metrics, err := train.Evaluate(world, *model, *c)
		switch {
		case err != nil || world.Rank() > 0:
			return err
		case f.json:
			return printJSON(metrics)
		}
		_, err = fmt.Println(train.DescribeMetrics(metrics))
		return err
	}}
}

func predictCommand(f *flags) action {
	g, model, c := declareApplying(f)
	probabilities := g.Bool("probabilities", false, "add each class's probability")
	keep := g.StringSlice("keep", nil, "`COLUMNS` of the data to copy to the output")
	out := g.String("out", "", "write to a new `FILE` (default: standard output)")
	return action{onRanks: func(world *spmd.Team) error {
		c.Log = newConsole(world, f.logLevel).logger
		predict := func(w io.Writer) error { return train.Predict(world, *model, *c, *probabilities, w, *keep...) }
		if *out == "" || world.Rank() > 0 {
			return predict(os.Stdout)
		}
		if _, err := os.Lstat(*out); err == nil {
			return fmt.Errorf("%s exists already; remove it, or choose another --out", *out)
		}
		var failure error // is not the file's fault
		write := func(w io.Writer) error {
			failure = predict(w)
			return failure
		}
		err := durable.Write(*out, write)
		if failure == nil {
			return err
		}
		return failure
	}}
}

func exportCommand(f *flags) action {
	g := f.group("Flags")
	model := g.String("model", "", "`DIR` of a run, or a model file")
	formats := export.Formats()
	format := g.String("format", formats[0], choices(formats))
	out := g.String("out", "", "`FILE` to write (default: one beside the model, whose name is printed)")
	f.settle = func() error {
		if !slices.Contains(formats, *format) {
			return usagef("--format is %q, not one of %v", *format, formats)
		}
		return f.require("model")
	}
	return action{alone: func() error {
		name, err := export.Write(*model, *format, *out)
		if err == nil {
			_, err = fmt.Println(name)
		}
		return err
	}}
}
