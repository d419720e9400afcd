package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/convoy/convoy/cmd/convoy/internal/bench"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

// A table prints rows on rank 0 as they come, or keeps them for JSON.
type table struct {
	f       *flags
	world   *spmd.Team
	format  string
	results []any
}

func (t *table) start(format string, header ...any) {
	t.format = format + "\n"
	t.print(header...)
}

func (t *table) print(cells ...any) {
	for i, cell := range cells {
		x, isNumber := cell.(float64)
		if isNumber && x < 1000 {
			cells[i] = fmt.Sprintf("%.3g", x)
		} else if isNumber {
			cells[i] = fmt.Sprintf("%.0f", x)
		}
	}
	if t.world.Rank() == 0 && !t.f.json {
		fmt.Printf(t.format, cells...)
	}
}

func (t *table) add(result any, cells ...any) {
	t.results = append(t.results, result)
	t.print(cells...)
}

func benchCommand(f *flags) action {
	g := f.group("Flags")
	c := train.Defaults()
	sizes := bench.Sizes
	only := g.StringSlice("only", nil, "`NAMES` of the workloads or collectives to run (default: all)")
	each := g.Duration("time", 100*time.Millisecond, "for each measurement of a collective or kernel")
	g.Func("bytes", "`SIZES` of the collectives (default: 8 B to 64 MiB)", numbers(&sizes))
	g.StringVar(&c.Aggregate, "aggregate", c.Aggregate,
		"for train: "+choices(train.Aggregates)+" (default: as in training)")
	g.StringVar(&c.Device, "device", c.Device, "for train: "+choices(train.Devices))
	f.declareMachine(g, &c.Common)
	f.declareJSON(g)
	f.takesArguments = true
	return action{onRanks: func(world *spmd.Team) (err error) {
		t := &table{f: f, world: world}
		switch subject := fmt.Sprint(f.Args()); subject {
		case "[train]":
			err = benchTraining(t, c, *only)
		case "[collectives]":
			err = benchCollectives(t, *only, sizes, *each)
		case "[kernels]":
			t.start("%-16v %-9v %-9v %9v %9v", "product", "precision", "isa", "GFLOP/s", "error")
			bench.Kernels(*each, func(p bench.ProductTiming) {
				t.add(p, p.Shape, p.Precision, p.ISA, p.GFLOPS, p.Error)
				world.KeepAlive()
			})
		default:
			err = usagef("convoy bench takes one of train, collectives and kernels")
		}
		if err != nil || !f.json || world.Rank() > 0 {
			return err
		}
		return printJSON(t.results)
	}}
}

// among returns the chosen names, or all.
func among(chosen, all []string) ([]string, error) {
	for _, name := range chosen {
		if !slices.Contains(all, name) {
			return nil, usagef("--only has %q, not one of %v", name, all)
		}
	}
	if len(chosen) == 0 {
		return all, nil
	}
	return chosen, nil
}

func benchCollectives(t *table, only []string, sizes []int, each time.Duration) error {
	names, err := among(only, bench.Operations())
	if err != nil {
		return err
	}
	if len(sizes) == 0 || slices.Min(sizes) < 4 || slices.Max(sizes) > 1<<30 {
		return usagef("--bytes takes sizes from 4 to %d", 1<<30)
	}
	if t.world.Size() == 1 {
		return usagef("collectives need at least 2 ranks; start with mpirun -np 2")
	}
	t.start("%-17v %9v %10v %10v %8v", "op", "bytes", "convoy µs", "MPI µs", "ratio")
	bench.Collectives(t.world, names, sizes, each, func(r bench.Timing) {
		t.add(r, r.Op, r.Bytes, r.Convoy, r.MPI, r.MPI/r.Convoy)
	})
	return nil
}

// A workloadResult is a run's summary, with the name of its workload.
type workloadResult struct {
	Workload string `json:"workload"`
	*train.Summary
}

func benchTraining(t *table, c train.Config, only []string) error {
	var all []string
	for _, w := range bench.Workloads {
		all = append(all, w.Name)
	}
	names, err := among(only, all)
	if err != nil {
		return err
	}
	t.start("%-8v %-24v %6v %10v %9v", "workload", "network", "batch", "samples/s", "loss")
	for _, name := range names {
		s, err := bench.Workloads[slices.Index(all, name)].Train(t.world, c)
		if err != nil {
			return err
		}
		t.add(workloadResult{Workload: name, Summary: s},
			name, train.Shape(s.Widths), s.Batch, s.SamplesPerSecond, s.Loss)
	}
	return nil
}
