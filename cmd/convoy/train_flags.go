package main

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/mlp/train"
)

func declareTraining(f *flags) *train.Config {
	c := new(train.Defaults())

	g := f.group("Data")
	f.declareSource(g, &c.Common)
	g.StringVar(&c.Test, "test", "", "`PATH` of a test set")
	validation := g.Float64("val-split", 0, "share of rows to hold out (default 0.1 without a test set)")
	g.StringVar(&c.Val, "val", "", "`PATH` of validation rows, in place of held-out ones")
	g.StringVar(&c.ValGroup, "val-group", "", "hold out whole groups: the rows with equal values in this `COLUMN`")
	g.Float64Var(&c.ValLast, "val-last", 0, "hold out this `SHARE` of the rows from the end")
	g.IntVar(&c.Folds, "folds", 0, "train `K` networks, each validated on its own fold, and average them")
	g.StringSliceVar(&c.Targets, "target", nil, "`COLUMNS` to predict, by name or from 1 (default: the last)")
	g.StringSliceVar(&c.Ignore, "ignore", nil, "`COLUMNS` to leave out")
	g.StringSliceVar(&c.Categorical, "categorical", nil, "`COLUMNS` whose numbers are categories")
	g.StringVar(&c.Weight, "weight", "", "`COLUMN` that says how much each row counts")
	g.StringVar(&c.ClassWeight, "class-weight", "", "balanced has all classes count alike in the loss; or none")
	g.BoolVar(&c.Normalize, "normalize", true, "standardise inputs and numeric targets; --normalize=false not to")
	g.BoolVar(&c.Shuffle, "shuffle", true, "take the rows in a new order each epoch; --shuffle=false not to")

	g = f.group("Model")
	g.Func("hidden",
		"`WIDTHS` of the hidden layers, or none (default 64,64; 8,8,8 on the sine set; by the data for nnue);\n"+
			"without it, a table gets its own widths, bins, activation, optimiser, batch, dropout, average, patience "+
			"and folds",
		numbers(&c.Hidden))
	g.StringVar(&c.Activation, "activation", "",
		choices(kernels.Activations)+"; or a list, by hidden layer (default relu; crelu for nnue)")
	g.StringVar(&c.Loss, "loss", "", choices(kernels.Losses)+" (default: by the target)")
	g.StringVar(&c.Init, "init", "", "start from the weights in a safetensors `FILE` or a run's folder")
	g.Func("freeze", "`LAYERS` to leave unchanged, from 0", numbers(&c.Freeze))
	g.Func("reinit", "`LAYERS` to start afresh, and not from --init", numbers(&c.Reinit))
	g.IntVar(&c.LoRARank, "lora-rank", 0, "freeze --init's layers, and train adapters of this rank")
	g.StringVar(&c.Precision, "precision", c.Precision, choices(train.Precisions)+"; tf32 on a GPU")

	declareArchitecture(f, g, &c.Architecture)

	g = f.group("Optimiser")
	settleOptimizer := declareOptimizer(f, g, c)
	g.IntVar(&c.Epochs, "epochs", 0,
		"passes over the data (default: by the table or positions; else 10; 1 on the sine set; 1000 with --patience)")
	g.IntVar(&c.Steps, "steps", 0, "stop after this many steps")
	g.IntVar(&c.Patience, "patience", 0,
		"stop after this many epochs with no better held-out loss, and keep the best model")
	g.Float64Var(&c.Dropout, "dropout", 0, "`CHANCE` that a hidden unit is left out of a sample's step")
	g.Float64Var(&c.Average, "average", 0, "score and save a moving average of the weights, with this `DECAY` a step")
	g.Uint64Var(&c.Seed, "seed", 0, "for the first weights, the held-out rows and the order")

	declareBatching(f.group("Batches"), c)

	g = f.group("Parallelism")
	g.StringVar(&c.Device, "device", c.Device, choices(train.Devices))
	g.StringVar(&c.Aggregate, "aggregate", c.Aggregate, "who sums the gradients: "+choices(train.Aggregates)+
		" (default: root, unless another way is predicted to be quicker)")
	g.BoolVar(&c.DedicatedRoot, "dedicated-root", false, "rank 0 takes no samples")
	g.StringVar(&c.Wire, "wire", c.Wire, "precision of gradients between nodes: "+choices(train.Wires))
	f.declareMachine(g, &c.Common)

	settleMode := declareMode(f, f.group("Asynchrony"), &c.Asynchrony)

	g = f.group("Output")
	g.StringVar(&c.Out, "out", "",
		"`DIR` for the results; a run that it holds is resumed (default: a new one under runs/)")
	g.StringSliceVar(&c.Change, "change", nil,
		"`FLAGS` that may differ from the resumed run's: "+choices(train.Changes))
	g.DurationVar(&c.CheckpointEvery, "checkpoint-every", c.CheckpointEvery, "time between checkpoints")
	g.BoolVar(&c.Trace, "trace", false, "write trace.json, a timeline of each rank for Perfetto")
	f.declareJSON(g)
	f.declareLogLevel(g)

	f.settle = func() error {
		for name, value := range map[string]int{
			"epochs": c.Epochs, "steps": c.Steps, "variants": c.Variants, "lora-rank": c.LoRARank,
			"min-batch": c.MinBatch, "max-batch": c.MaxBatch, "batch-tokens": c.BatchTokens, "folds": c.Folds,
		} {
			if f.Changed(name) && value < 1 {
				return usagef("--%s is %d, not 1 or more", name, value)
			}
		}
		leaveOpen(f, map[string]*int{"folds": &c.Folds, "patience": &c.Patience})
		leaveOpen(f, map[string]*float64{"dropout": &c.Dropout, "average": &c.Average})
		if f.Changed("val-split") {
			c.ValSplit = *validation
			if c.ValSplit < 0 {
				return usagef("--val-split is %v, not from 0 to below 1", c.ValSplit)
			}
		}
		if f.Changed("memory-share") && c.MemoryShare == 0 {
			return usagef("--memory-share is 0, not above 0 and up to 1")
		}
		if f.Changed("val-last") && c.ValLast == 0 {
			return usagef("--val-last is 0, not above 0 and below 1")
		}
		if f.Changed("normalize") && c.Normalize {
			c.MustNormalize = true
		}
		if !f.Changed("arch") {
			c.Arch = ""
		}
		if f.Changed("batch") && f.Changed("batch-tokens") {
			return usagef("--batch and --batch-tokens each choose the batch; give one")
		} else if c.Arch == "nnue" && (c.AutoBatch || !f.Changed("batch")) {
			c.Batch = train.NNUEDefaults().Batch
		}
		c.ScaleRate = c.AutoBatch && !f.Changed("lr")
		return cmp.Or(settleMode(), settleOptimizer())
	}
	return c
}

// leaveOpen has the data choose those of the settings whose flags were not given.
func leaveOpen[V int | float64](f *flags, settings map[string]*V) {
	for name, setting := range settings {
		if !f.Changed(name) {
			*setting = train.Auto
		}
	}
}

func declareArchitecture(f *flags, g *pflag.FlagSet, a *train.Architecture) {
	g.StringVar(&a.Arch, "arch", "mlp", choices(train.Archs))
	g.BoolFunc("sparse", "give LIBSVM rows a sparse first layer; --sparse=false not to (default: if that is faster)",
		optional(&a.Sparse))
	g.StringVar(&a.Pool, "pool", "", "of a row's tokens: "+choices(train.Pools)+" (default sum)")
	g.StringVar(&a.VariantBy, "variant-by", "", "`COLUMN` whose category chooses among variants of the later layers")
	g.Func("bins", "`NUMBER` of quantile bins for each column of numbers", func(text string) error {
		bins, err := strconv.Atoi(text)
		a.Bins = &bins
		return err
	})
	g.BoolFunc("quantise", "train for convoy export; --quantise=false not to (default: for nnue)",
		optional(&a.Quantise))
	g.Func("weight-scales", "`SCALES` of the integers, by layer, with the last for the rest (default 255,64)",
		numbers(&a.WeightScales))
	g.Func("bias-scales", "`SCALES` of the biases' integers (default: those of the sums)", numbers(&a.BiasScales))

	g = f.group("Chess (--arch nnue)")
	g.StringVar(&a.Features, "features", "", choices(train.Features)+" (default: by the data; buckets with --hidden)")
	g.StringVar(&a.Accumulator, "accumulator", "", choices(kernels.Joins)+" (default plain)")
	g.IntVar(&a.Variants, "variants", 0,
		"heads, chosen by the number of pieces (default: by the data; 8 with --hidden)")
	g.BoolFunc("factorizer", "weights shared by all king buckets, and by all heads; --factorizer=false for none",
		optional(&a.Factorizer))
	g.Func("result-weight", "the game result's `SHARE` of the target (default 0.25)", func(text string) error {
		share, err := strconv.ParseFloat(text, 64)
		a.ResultWeight = &share
		return err
	})
	g.StringVar(&a.KingBuckets, "king-buckets", "", "`FILE` with the bucket for each square of the king")
	g.StringSliceVar(&a.Skip, "skip", nil, "`KINDS` of position to leave out of --data: "+choices(train.Skips))
	g.IntVar(&a.SkipPlies, "skip-plies", 0, "leave out this many half-moves from the start of each game")
	g.Float64Var(&a.SkipShare, "skip-share", 0, "leave out this `SHARE` of the positions, at random")
}

func declareBatching(g *pflag.FlagSet, c *train.Config) {
	usage := "`SAMPLES` in a step, on all ranks together, or auto (default: by the table; else 64; 1024 for nnue)"
	g.Func("batch", usage, func(text string) (err error) {
		c.AutoBatch = text == "auto"
		if !c.AutoBatch {
			if c.Batch, err = strconv.Atoi(text); err != nil {
				return errors.New("not a whole number, or auto")
			}
		}
		return nil
	})
	g.IntVar(&c.MinBatch, "min-batch", 0, "where --batch auto starts (default 32)")
	g.IntVar(&c.MaxBatch, "max-batch", 0, "the most that it grows to (default 8192)")
	g.IntVar(&c.BatchTokens, "batch-tokens", 0, "fill each batch with sparse rows up to this many tokens")
	g.Float64Var(&c.MemoryShare, "memory-share", 0,
		"`SHARE` of a node's or GPU's memory that batches may fill it to (default 0.85)")
	g.BoolVar(&c.Balance, "balance", false, "give faster ranks larger shares of each batch")
}

// declareOptimizer returns the function that fills in the chosen optimiser's defaults.
func declareOptimizer(f *flags, g *pflag.FlagSet, run *train.Config) (settle func() error) {
	c := &run.Optimizer
	g.StringVar(&c.Name, "optimizer", "", choices(optim.Names)+" (default adam; adamw for nnue)")
	rate := g.Float64("lr", 0, "learning rate (default 0.001; 0.01 for sgd; 0.0001 for lion)")
	g.Float64Var(&c.Momentum, "momentum", 0, "of sgd")
	betas := g.Float64Slice("betas", nil,
		"`B1,B2` of all but sgd (default 0.9,0.999; 0.9,0.99 for lion; 0.8,0.99 for nnue with adamw)")
	g.Lookup("betas").DefValue = ""
	decays := g.Float64Slice("weight-decay", nil, "`DECAYS`: one, or one for each layer with the last for the rest "+
		"(default 0; 0.01 for adamw; 0,0.5 for nnue with adamw)")
	g.Lookup("weight-decay").DefValue = ""
	g.BoolVar(&c.Lazy, "lazy", false, "update only the rows of a sparse layer that a step touches")
	g.StringVar(&c.Schedule, "schedule", "", choices(optim.Schedules)+" (default constant; cosine for nnue with adamw)")
	g.IntVar(&c.Warmup, "warmup", 0, "steps over which the rate rises")
	g.Float64Var(&c.Clip, "clip", 0, "largest norm of the gradient")
	return func() error {
		usual := train.Defaults().Optimizer
		if c.Name != "" {
			usual = optim.Defaults(c.Name)
		}
		if nnue := train.NNUEDefaults().Optimizer; run.Arch == "nnue" && (c.Name == "" || c.Name == nnue.Name) {
			usual = nnue
		}
		c.Name = usual.Name
		c.Betas = usual.Betas
		c.Schedule = cmp.Or(c.Schedule, usual.Schedule)
		c.Rate = usual.Rate
		if f.Changed("lr") {
			c.Rate = *rate
		}
		c.WeightDecay, c.Decays = usual.WeightDecay, usual.Decays
		if len(*decays) == 1 {
			c.WeightDecay, c.Decays = (*decays)[0], nil
		} else if len(*decays) > 1 {
			c.Decays = *decays
		}
		switch {
		case !f.Changed("betas"):
		case c.Name == "sgd":
			return usagef("--betas is not for sgd, which takes --momentum")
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
	g.IntVar(&a.Servers, "servers", a.Servers, "async, hogwild, delayed, elastic: ranks that share out the weights")
	g.BoolVar(&a.LookAhead, "look-ahead", a.LookAhead,
		"async, delayed: send workers the weights that momentum leads to")
	g.IntVar(&a.MaxStaleness, "max-staleness", 0,
		"async, elastic: drop a staler push (default 10, or 3 for each worker)")
	g.StringVar(&a.StaleScaling, "stale-scaling", a.StaleScaling, "async: of the rate; "+choices(train.StaleScalings))
	g.Float64Var(&a.StaleFactor, "stale-factor", a.StaleFactor, "async: of exponential scaling")
	g.IntVar(&a.PushEvery, "push-every", a.PushEvery, "async: local steps in a push")
	g.Float64Var(&a.SparseRatio, "sparse-ratio", a.SparseRatio, "hogwild: share of the weights that a step updates")
	g.IntVar(&a.MaxWriters, "max-writers", 0, "hogwild: workers that may write at once (default: all)")
	g.IntVar(&a.MaxDelay, "max-delay", 0, "delayed: drop an older gradient (default 20, or 6 for each worker)")
	g.StringVar(&a.DelayScaling, "delay-scaling", a.DelayScaling, "delayed: of the rate; "+choices(train.DelayScalings))
	g.Float64Var(&a.DelayFactor, "delay-factor", a.DelayFactor, "delayed: of that scaling")
	g.Float64Var(&a.Alpha, "elastic-alpha", a.Alpha, "elastic: the centre's pull")
	beta := g.Float64("elastic-beta", 0,
		"elastic: share of the centre that a push keeps (default: by the workers, up to 0.9)")
	g.IntVar(&a.Tau, "elastic-tau", a.Tau, "elastic: local steps in a push")
	return func() (err error) {
		if f.Changed("elastic-beta") {
			a.Beta = *beta
			if a.Beta < 0 {
				err = usagef("--elastic-beta is %v, not from 0 to below 1", a.Beta)
			}
		}
		g.VisitAll(func(flag *pflag.Flag) {
			modes, _, limited := strings.Cut(flag.Usage, ": ")
			isCount := strings.HasPrefix(flag.Name, "max-") || flag.Name == "servers"
			if flag.Changed && limited && !slices.Contains(strings.Split(modes, ", "), a.Mode) {
				err = usagef("--%s is for --mode %s, not %s", flag.Name, modes, a.Mode)
			} else if flag.Changed && isCount && flag.Value.String() == "0" {
				err = usagef("--%s is 0, not 1 or more", flag.Name)
			}
		})
		return err
	}
}
