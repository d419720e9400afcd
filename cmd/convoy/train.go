package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
	"github.com/convoy/convoy/spmd"
)

func trainCommand(f *flags) action {
	c := declareTraining(f)
	return action{onRanks: func(world *spmd.Team) error {
		screen := newConsole(world, f.logLevel)
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		// Until training starts there is nothing to save, so SIGINT and SIGTERM keep ending the job at once.
		onSignal(stop, syscall.SIGUSR1)
		started := sync.OnceFunc(func() { onSignal(stop, syscall.SIGINT, syscall.SIGTERM) })
		c.Log, c.OnProgress = screen.logger, func(p train.Progress) {
			started()
			screen.progress(p)
		}
		summary, err := train.Run(ctx, world, *c)
		if screen.removeBar(); err != nil || world.Rank() > 0 {
			return err
		}
		if fmt.Fprint(os.Stderr, summary); summary.Stopped {
			exitStatus = statusStopped
		}
		if f.json {
			return printJSON(summary)
		}
		return nil
	}}
}

// onSignal goes on catching the signals, since Slurm and mpirun may each deliver one.
func onSignal(handle func(), signals ...os.Signal) {
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, signals...)
	go func() {
		<-caught
		handle()
	}()
}

func declareTraining(f *flags) *train.Config {
	c := new(train.Defaults())

	g := f.group("Data")
	f.declareSource(g, &c.Common)
	g.StringVar(&c.Test, "test", "", "`PATH` of a test set")
	validation := g.Float64("val-split", 0, "share of rows to hold out (default 0.1 without a test set)")
	g.StringSliceVar(&c.Targets, "target", nil, "`COLUMNS` to predict, by name or from 1 (default: the last)")
	g.StringSliceVar(&c.Ignore, "ignore", nil, "`COLUMNS` to leave out")
	g.StringSliceVar(&c.Categorical, "categorical", nil, "`COLUMNS` whose numbers are categories")
	g.BoolVar(&c.Normalize, "normalize", true, "standardise inputs and numeric targets; --normalize=false not to")
	g.BoolVar(&c.Shuffle, "shuffle", true, "take the rows in a new order each epoch; --shuffle=false not to")

	g = f.group("Model")
	g.Func("hidden", "`WIDTHS` of the hidden layers, or none (default 64,64)", numbers(&c.Hidden))
	g.StringVar(&c.Activation, "activation", "", choices(kernels.Activations)+" (default relu)")
	g.StringVar(&c.Loss, "loss", "", choices(kernels.Losses)+" (default: by the target)")
	g.StringVar(&c.Init, "init", "", "start from the weights in a safetensors `FILE` or a run's folder")
	g.Func("freeze", "`LAYERS` to leave unchanged, from 0", numbers(&c.Freeze))
	g.StringVar(&c.Precision, "precision", c.Precision, choices(train.Precisions)+"; the last two on a GPU")

	g = f.group("Optimiser")
	settleOptimizer := declareOptimizer(f, g, &c.Optimizer)
	g.IntVar(&c.Batch, "batch", c.Batch, "samples in a step, on all ranks together")
	g.IntVar(&c.Epochs, "epochs", 0, "passes over the data (default 10; 1 on the sine set)")
	g.IntVar(&c.Steps, "steps", 0, "stop after this many steps")
	g.IntVar(&c.Patience, "patience", 0, "stop after this many epochs with no better held-out loss, and keep the best model")
	g.Uint64Var(&c.Seed, "seed", 0, "for the first weights, the held-out rows and the order")

	g = f.group("Parallelism")
	g.StringVar(&c.Device, "device", c.Device, choices(train.Devices))
	g.StringVar(&c.Aggregate, "aggregate", c.Aggregate, "who sums the gradients: "+choices(train.Aggregates))
	g.BoolVar(&c.DedicatedRoot, "dedicated-root", false, "rank 0 takes no samples")
	g.StringVar(&c.Wire, "wire", c.Wire, "precision of gradients between nodes: "+choices(train.Wires))
	f.declareMachine(g, &c.Common)

	settleMode := declareMode(f, f.group("Asynchrony"), &c.Asynchrony)

	g = f.group("Output")
	g.StringVar(&c.Out, "out", "", "`DIR` for the results; a run that it holds is resumed (default: a new one under runs/)")
	g.DurationVar(&c.CheckpointEvery, "checkpoint-every", c.CheckpointEvery, "time between checkpoints")
	g.BoolVar(&c.Trace, "trace", false, "write trace.json, a timeline of each rank for Perfetto")
	f.declareJSON(g)
	f.declareLogLevel(g)

	f.settle = func() error {
		for name, value := range map[string]int{"epochs": c.Epochs, "steps": c.Steps} {
			if f.Changed(name) && value < 1 {
				return usagef("--%s is %d, not 1 or more", name, value)
			}
		}
		if f.Changed("val-split") {
			if c.ValSplit = *validation; c.ValSplit < 0 {
				return usagef("--val-split is %v, not from 0 to below 1", c.ValSplit)
			}
		}
		return cmp.Or(settleMode(), settleOptimizer())
	}
	return c
}

// declareOptimizer returns the function that fills in the chosen optimiser's defaults.
func declareOptimizer(f *flags, g *pflag.FlagSet, c *optim.Config) (settle func() error) {
	g.StringVar(&c.Name, "optimizer", c.Name, choices(optim.Names))
	rate := g.Float64("lr", 0, "learning rate (default 0.001; 0.01 for sgd)")
	g.Float64Var(&c.Momentum, "momentum", 0, "of sgd")
	betas := g.Float64Slice("betas", nil, "`B1,B2` of adam and adamw (default 0.9,0.999)")
	g.Lookup("betas").DefValue = ""
	decay := g.Float64("weight-decay", 0, "(default 0; 0.01 for adamw)")
	g.StringVar(&c.Schedule, "schedule", c.Schedule, choices(optim.Schedules))
	g.IntVar(&c.Warmup, "warmup", 0, "steps over which the rate rises")
	g.Float64Var(&c.Clip, "clip", 0, "largest norm of the gradient")
	return func() error {
		usual := optim.Defaults(c.Name)
		if c.Rate = usual.Rate; f.Changed("lr") {
			c.Rate = *rate
		}
		if c.WeightDecay = usual.WeightDecay; f.Changed("weight-decay") {
			c.WeightDecay = *decay
		}
		switch {
		case !f.Changed("betas"):
		case c.Name == "sgd":
			return usagef("--betas is for adam and adamw; sgd takes --momentum")
		case len(*betas) != len(c.Betas):
			return usagef("--betas takes two numbers, such as 0.9,0.999")
		}
		copy(c.Betas[:], *betas)
		return nil
	}
}

// declareMode returns the function that refuses a flag of another mode than the chosen one.
func declareMode(f *flags, g *pflag.FlagSet, a *train.Asynchrony) (settle func() error) {
	g.StringVar(&a.Mode, "mode", a.Mode, choices(train.Modes))
	g.BoolVar(&a.LookAhead, "look-ahead", a.LookAhead, "async, delayed: send workers the weights that momentum leads to")
	g.IntVar(&a.MaxStaleness, "max-staleness", 0, "async, elastic: drop a staler push (default 10, or 3 for each worker)")
	g.StringVar(&a.StaleScaling, "stale-scaling", a.StaleScaling, "async: of the rate; "+choices(train.StaleScalings))
	g.Float64Var(&a.StaleFactor, "stale-factor", a.StaleFactor, "async: of exponential scaling")
	g.IntVar(&a.PushEvery, "push-every", a.PushEvery, "async: local steps in a push")
	g.Float64Var(&a.SparseRatio, "sparse-ratio", a.SparseRatio, "hogwild: share of the weights that a step updates")
	g.IntVar(&a.MaxWriters, "max-writers", 0, "hogwild: workers that may write at once (default: all)")
	g.IntVar(&a.MaxDelay, "max-delay", 0, "delayed: drop an older gradient (default 20, or 6 for each worker)")
	g.StringVar(&a.DelayScaling, "delay-scaling", a.DelayScaling, "delayed: of the rate; "+choices(train.DelayScalings))
	g.Float64Var(&a.DelayFactor, "delay-factor", a.DelayFactor, "delayed: of that scaling")
	g.Float64Var(&a.Alpha, "elastic-alpha", a.Alpha, "elastic: the centre's pull")
	beta := g.Float64("elastic-beta", 0, "elastic: share of the centre that a push keeps (default: by the workers, up to 0.9)")
	g.IntVar(&a.Tau, "elastic-tau", a.Tau, "elastic: local steps in a push")
	return func() (err error) {
		if f.Changed("elastic-beta") {
			if a.Beta = *beta; a.Beta < 0 {
				err = usagef("--elastic-beta is %v, not from 0 to below 1", a.Beta)
			}
		}
		g.VisitAll(func(flag *pflag.Flag) {
			modes, _, limited := strings.Cut(flag.Usage, ": ")
			if flag.Changed && limited && !slices.Contains(strings.Split(modes, ", "), a.Mode) {
				err = usagef("--%s is for --mode %s, not %s", flag.Name, modes, a.Mode)
			} else if flag.Changed && strings.HasPrefix(flag.Name, "max-") && flag.Value.String() == "0" {
				err = usagef("--%s is 0, not 1 or more", flag.Name)
			}
		})
		return err
	}
}
