package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/launch"
	"github.com/convoy/convoy/internal/report"
	"github.com/convoy/convoy/mlp/train"
)

// A sweep trains one workload at several process counts.
type sweep struct {
	counts   []int
	modes    []string
	repeats  int
	weak     bool
	launcher string
	out      string

	flags  []string // of train
	config *train.Config
	steps  int // of the first run
}

func scaleCommand(f *flags) action {
	s, g := &sweep{counts: []int{1, 2}}, f.group("Flags")
	g.Func("np", "process `COUNTS` (default 1,2)", numbers(&s.counts))
	g.IntVar(&s.repeats, "repeats", 3, "runs of each")
	g.StringSliceVar(&s.modes, "aggregate", nil, "`MODES` to set side by side, of "+choices(train.Aggregates))
	g.BoolVar(&s.weak, "weak", false, "--batch is each worker's, and all counts take the first one's steps")
	g.StringVar(&s.launcher, "launcher", "", "`COMMAND` before the count, such as \"srun --mpi=pmix -n\" (default \"mpirun -np\")")
	g.StringVar(&s.out, "out", "", "`DIR` for the runs and the report (default: a new one under runs/)")
	f.declareJSON(g)
	f.takesArguments = true
	return action{alone: func() (err error) {
		if err := s.check(f.Args()); err != nil {
			return err
		}
		if s.out == "" {
			if s.out, err = durable.NewFolder("scale-"); err != nil {
				return err
			}
		}
		folders, err := s.run()
		if err != nil {
			return err
		}
		return writeReport(folders, s.out, f.json)
	}}
}

// check finds mistakes before anything is launched.
func (s *sweep) check(args []string) error {
	f := newFlags()
	f.command.name, s.flags, s.config = "train", slices.Clone(args), declareTraining(f)
	if err := f.parse(args); err != nil {
		return err
	}
	slices.Sort(s.counts)
	switch s.counts = slices.Compact(s.counts); {
	case launch.Find().Size > 1:
		return usagef("convoy scale launches the processes itself; run it without %s", launch.Find().Name)
	case len(s.counts) == 0 || s.counts[0] < 1 || s.repeats < 1:
		return usagef("--np and --repeats take numbers from 1 up")
	case f.Changed("out"):
		return usagef("--out goes before the --, since each run gets a folder inside it")
	case !f.Changed("threads"): // or else one process would take all the cores
		s.flags = append(s.flags, "--threads=1")
	}
	if s.modes == nil {
		s.modes = []string{s.config.Aggregate}
	}
	for _, s.config.Aggregate = range s.modes {
		if err := s.config.Validate(s.counts[0]); err != nil {
			return err
		}
	}
	return nil
}

// run takes the repeats in turn, so that a slow spell of the machine falls on all counts alike.
func (s *sweep) run() (folders []string, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	for repeat := 1; repeat <= s.repeats; repeat++ {
		for _, ranks := range s.counts {
			for _, mode := range s.modes {
				folder := filepath.Join(s.out, fmt.Sprintf("np%d-%s-%d", ranks, cmp.Or(mode, "default"), repeat))
				summary, err := s.launch(ctx, ranks, mode, folder)
				if err != nil {
					return nil, fmt.Errorf("the run with -np %d failed: %w", ranks, err)
				}
				fmt.Fprintf(os.Stderr, "run %d/%d, -np %d, %s: %.3f s, loss %.4g\n", repeat, s.repeats, ranks, summary.Aggregate, summary.Seconds, summary.Loss)
				folders = append(folders, folder)
			}
		}
	}
	return folders, nil
}

func (s *sweep) launch(ctx context.Context, ranks int, mode, folder string) (*train.Summary, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program := slices.Concat([]string{self, "train"}, s.flags, []string{"--out", folder, "--log-level=error"})
	if mode != "" {
		program = append(program, "--aggregate", mode)
	}
	if workers := ranks; s.weak {
		if s.config.DedicatedRoot {
			workers--
		}
		if program = append(program, fmt.Sprint("--batch=", s.config.Batch*workers)); s.steps > 0 {
			program = append(program, fmt.Sprint("--steps=", s.steps), fmt.Sprint("--epochs=", train.MaxEpochs))
		}
	}
	cmd := launch.Command(ctx, ranks, program...)
	if words := strings.Fields(s.launcher); len(words) > 0 {
		cmd = launch.Through(ctx, words[0], slices.Concat(words[1:], []string{strconv.Itoa(ranks)}, program)...)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, failureIn(output, err)
	}
	summary, err := report.ReadSummary(filepath.Join(folder, train.SummaryName))
	if err == nil {
		s.steps = summary.Steps
	}
	return summary, err
}

// failureIn returns the message of a job that failed, without the launcher's own words if it can.
func failureIn(output []byte, err error) error {
	for line := range bytes.Lines(output) {
		if message, found := bytes.CutPrefix(line, []byte(filepath.Base(os.Args[0])+": ")); found {
			return fmt.Errorf("%s", bytes.TrimSpace(message))
		}
	}
	return fmt.Errorf("%w\n%s", err, bytes.TrimSpace(output))
}
