package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/convoy/convoy/cmd/convoy/internal/report"
	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/launch"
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
	first  *train.Summary // of the first run
}

func scaleCommand(f *flags) action {
	s, g := &sweep{counts: []int{1, 2}}, f.group("Flags")
	g.Func("np", "process `COUNTS` (default 1,2)", numbers(&s.counts))
	g.IntVar(&s.repeats, "repeats", 3, "runs of each")
	g.StringSliceVar(&s.modes, "aggregate", nil, "`MODES` to set side by side, of "+choices(train.Aggregates))
	g.BoolVar(&s.weak, "weak", false,
		"--batch is each worker's, and each worker takes as many steps as in the first run")
	g.StringVar(&s.launcher, "launcher", "",
		"`COMMAND` before the count, such as \"srun --mpi=pmix -n\" (default \"mpirun -np\")")
	g.StringVar(&s.out, "out", "", "`DIR` for the runs and the report (default: a new one under runs/)")
	outlook := declareOutlook(g)
	f.declareJSON(g)
	f.takesArguments = true
	return action{alone: func() (err error) {
		if err := cmp.Or(checkOutlook(outlook), s.check(f.Args())); err != nil {
			return err
		}
		if s.out == "" {
			if s.out, err = durable.NewFolder("scale-"); err != nil {
				return err
			}
		}
		if err := report.CheckFolder(s.out); err != nil {
			return err
		}
		folders, err := s.run()
		if err != nil {
			return err
		}
		r, err := report.Read(folders...)
		if err != nil {
			return err
		}
		r.Project(*outlook)
		return writeReport(r, s.out, f.json)
	}}
}

// check finds mistakes before anything is launched.
func (s *sweep) check(args []string) error {
	f := newFlags()
	f.command.name = "train"
	s.flags = slices.Clone(args)
	s.config = declareTraining(f)
	if err := f.parse(args); err != nil {
		return err
	}
	slices.Sort(s.counts)
	s.counts = slices.Compact(s.counts)
	switch {
	case launch.Find().Size > 1:
		return usagef("convoy scale launches the processes itself; run it without %s", launch.Find().Name)
	case len(s.counts) == 0 || s.counts[0] < 1 || s.repeats < 1:
		return usagef("--np and --repeats take numbers from 1 up")
	case f.Changed("out"):
		return usagef("--out goes before the --, since each run gets a folder inside it")
	case s.weak && (s.config.AutoBatch || s.config.BatchTokens > 0):
		return usagef("--weak needs a number in --batch, so it is not for --batch auto or --batch-tokens")
	case s.weak && s.config.Folds > 1:
		return usagef("--weak grows the work of one network, so it is not for --folds")
	case !f.Changed("threads"): // or else one process would take all the cores
		s.flags = append(s.flags, "--threads=1")
	}
	if !f.Changed("patience") { // a table's run would otherwise have a length of its own, and several members
		s.flags = append(s.flags, "--patience=0")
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
	if s.weak && s.config.Device == "auto" && s.counts[0] > 1 && !s.rootIdles() {
		if err := s.findDevice(ctx); err != nil {
			return nil, fmt.Errorf("the run with -np %d failed: %w", s.counts[0], err)
		}
	}
	for repeat := 1; repeat <= s.repeats; repeat++ {
		for _, ranks := range s.counts {
			for _, mode := range s.modes {
				folder := filepath.Join(s.out, fmt.Sprintf("np%d-%s-%d", ranks, cmp.Or(mode, "default"), repeat))
				summary, err := s.launch(ctx, ranks, mode, folder, s.weakFlags(ranks)...)
				if err != nil {
					return nil, fmt.Errorf("the run with -np %d failed: %w", ranks, err)
				}
				fmt.Fprintf(os.Stderr, "run %d/%d, -np %d, %s: %.3f s, loss %.4g\n",
					repeat, s.repeats, ranks, summary.Aggregate, summary.Seconds, summary.Loss)
				folders = append(folders, folder)
				s.first = cmp.Or(s.first, summary)
				s.config.Device = summary.Device
			}
		}
	}
	return folders, nil
}

// findDevice takes one step to learn what --device auto chooses.
func (s *sweep) findDevice(ctx context.Context) error {
	folder := filepath.Join(s.out, fmt.Sprint(".probe-", os.Getpid()))
	defer os.RemoveAll(folder)
	summary, err := s.launch(ctx, s.counts[0], s.modes[0], folder, "--steps=1")
	if err == nil {
		s.config.Device = summary.Device
	}
	return err
}

// rootIdles reports whether rank 0 leaves all samples to the other ranks.
func (s *sweep) rootIdles() bool {
	return s.config.DedicatedRoot || s.config.Device == "cuda" || s.config.Mode != "sync"
}

func (s *sweep) workers(ranks int) int {
	if s.rootIdles() {
		return max(ranks-max(s.config.Servers, 1), 1)
	}
	return ranks
}

// weakFlags give each worker the work that it had in the first run. Synchronous workers
// share a step, so the batch grows. The others take whole steps, so the number of those does.
func (s *sweep) weakFlags(ranks int) (flags []string) {
	if !s.weak {
		return nil
	}
	workers, synchronous := s.workers(ranks), s.config.Mode == "sync"
	if synchronous {
		batch := s.config.Batch
		if batch == train.Auto {
			batch = train.PlainBatch
		}
		flags = append(flags, fmt.Sprint("--batch=", batch*workers))
	}
	if s.first == nil {
		return flags
	}
	steps := s.first.Steps
	if !synchronous {
		steps = steps * workers / s.workers(s.first.Ranks)
	}
	return append(flags, fmt.Sprint("--steps=", steps), fmt.Sprint("--epochs=", train.MaxEpochs))
}

func (s *sweep) launch(ctx context.Context, ranks int, mode, folder string, extra ...string) (*train.Summary, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program := slices.Concat([]string{self, "train"}, s.flags, extra, []string{"--out", folder, "--log-level=error"})
	if mode != "" {
		program = append(program, "--aggregate", mode)
	}
	cmd := launch.Command(ctx, ranks, program...)
	if words := strings.Fields(s.launcher); len(words) > 0 {
		cmd = launch.Through(ctx, words[0], slices.Concat(words[1:], []string{strconv.Itoa(ranks)}, program)...)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, failureIn(output, ranks, err)
	}
	return report.ReadSummary(filepath.Join(folder, train.SummaryName))
}

// failureOfRanks tells the failure of a job of several ranks from a notice, which has the same prefix.
var failureOfRanks = regexp.MustCompile(`^(rank \d|stalled )`)

// failureIn returns the message of a job that failed, without notices and the launcher's own words if it can.
func failureIn(output []byte, ranks int, err error) error {
	text := strings.TrimSpace(string(output))
	for _, line := range slices.Backward(strings.Split(text, "\n")) {
		message, found := strings.CutPrefix(line, filepath.Base(os.Args[0])+": ")
		if found && (ranks == 1 || failureOfRanks.MatchString(message)) {
			return fmt.Errorf("%s", strings.TrimSpace(message))
		}
	}
	return fmt.Errorf("%w\n%s", err, text)
}
