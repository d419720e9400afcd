package train

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/average"
	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A UsageError is a setting that is wrong whatever the data.
type UsageError struct{ Err error }

func (e UsageError) Error() string { return e.Err.Error() }

// ExitCode is the status that [spmd.Run] ends the job with.
func (UsageError) ExitCode() int { return 2 }

func oneOf[S ~string](flag, value string, choices []S) error {
	if value != "" && !slices.Contains(choices, S(value)) {
		return fmt.Errorf("%s is %q, not one of %v", flag, value, choices)
	}
	return nil
}

func within(flag string, value, lowest, highest int) error {
	if value < lowest || value > highest {
		return fmt.Errorf("%s is %d, not from %d to %d", flag, value, lowest, highest)
	}
	return nil
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func firstMistake(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return UsageError{err}
		}
	}
	return nil
}

func (c *Common) validate() error {
	return firstMistake(
		within("--threads", c.Threads, 0, MaxThreads),
		oneOf("--device", c.Device, Devices),
		oneOf("--decimal", c.Decimal, Decimals),
		oneOf("--dates", c.Dates, DateOrders),
	)
}

// Validate returns a [UsageError] for the first setting that cannot work on this many ranks.
func (c *Config) Validate(ranks int) error {
	c = new(c.with(plainPreset))
	errs := []error{
		c.validate(),
		c.validateMode(ranks),
		c.validateArchitecture(),
		c.validateBatching(),
		c.Optimizer.Validate(),
		c.validateRegularisation(),
		c.validateActivations(),
		oneOf("--loss", c.Loss, kernels.Losses),
		oneOf("--precision", c.Precision, Precisions),
		oneOf("--aggregate", c.Aggregate, Aggregates),
		oneOf("--class-weight", c.ClassWeight, ClassWeights),
		oneOf("--wire", c.Wire, Wires),
		within("--epochs", c.Epochs, 0, MaxEpochs),
		within("the number of --hidden layers", len(c.Hidden), 0, kernels.MaxLayers-1),
		unless(c.Steps >= 0, "--steps is %d, not a number of steps", c.Steps),
		unless(c.Patience >= 0, "--patience is %d, not a number of epochs", c.Patience),
		c.validateHoldOut(),
		c.validateChange(),
		unless(c.CheckpointEvery >= 0, "--checkpoint-every is %v, not a time", c.CheckpointEvery),
		unless(!c.DedicatedRoot || ranks > 1, "--dedicated-root needs at least 2 ranks; start with mpirun -np 2"),
		unless(c.Wire != "bf16" || c.aggregate().BF16Wire, "--wire bf16 needs --aggregate root or sharded"),
	}
	for _, width := range c.Hidden {
		errs = append(errs, within("a width in --hidden", width, 1, kernels.MaxWidth))
	}
	return firstMistake(errs...)
}

func (c *Config) validateActivations() error {
	for _, name := range kernels.Activation(c.Activation).List() {
		if err := oneOf("--activation", string(name), kernels.Activations); err != nil {
			return err
		}
	}
	return nil
}

func (c *Config) validateMode(ranks int) error {
	a := &c.Asynchrony
	err := firstMistake(
		oneOf("--mode", a.Mode, Modes),
		oneOf("--stale-scaling", a.StaleScaling, StaleScalings),
		oneOf("--delay-scaling", a.DelayScaling, DelayScalings),
		within("--push-every", a.PushEvery, 1, MaxLocalSteps),
		within("--elastic-tau", a.Tau, 1, MaxLocalSteps),
		unless(min(a.MaxStaleness, a.MaxDelay, a.MaxWriters) >= 0,
			"--max-staleness, --max-delay and --max-writers cannot be negative"),
		unless(a.StaleFactor > 0 && a.StaleFactor <= 1, "--stale-factor is %v, not above 0 and up to 1", a.StaleFactor),
		unless(a.SparseRatio > 0 && a.SparseRatio <= 1, "--sparse-ratio is %v, not above 0 and up to 1", a.SparseRatio),
		unless(a.DelayFactor >= 0, "--delay-factor is %v, not a number from 0 up", a.DelayFactor),
		unless(a.Alpha >= 0, "--elastic-alpha is %v, not a number from 0 up", a.Alpha),
		unless(a.Beta < 1, "--elastic-beta is %v, not from 0 to below 1", a.Beta),
	)
	if err != nil || !c.asynchronous() {
		return err
	}
	return firstMistake(
		unless(ranks > 1, "--mode %s needs rank 0 and at least one worker; start with mpirun -np 2", a.Mode),
		unless(c.aggregate().OnRoot,
			"--mode %s has rank 0 take each gradient as it comes, so there is no sum for --aggregate %s",
			a.Mode, c.Aggregate),
		unless(a.Servers >= 0, "--servers is %d, not 1 or more", a.Servers),
		unless(a.Servers < ranks, "--servers %d leaves none of the %d ranks to work; start with mpirun -np %d or more",
			a.Servers, ranks, a.Servers+1),
		unless(c.Wire != "bf16", "--mode %s sends weights as well as gradients, which --wire bf16 would spoil", a.Mode),
	)
}

func (c *Config) validateBatching() error {
	b := c.Batching
	least, most := plan.BatchBounds(b)
	hasBounds := b.MinBatch != 0 || b.MaxBatch != 0
	return firstMistake(
		within("--batch", c.Batch, 1, MaxBatch),
		unless(c.MemoryShare >= 0 && c.MemoryShare <= 1,
			"--memory-share is %v, not above 0 and up to 1", c.MemoryShare),
		within("--batch-tokens", b.BatchTokens, 0, MaxBatch),
		within("--max-batch", most, 1, MaxBatch),
		within("--min-batch", least, 1, most),
		unless(b.AutoBatch || !hasBounds, "--min-batch and --max-batch are for --batch auto"),
		unless(!b.AutoBatch || b.BatchTokens == 0, "--batch auto and --batch-tokens each choose the batch; give one"),
		unless(!c.asynchronous() || b == Batching{}, "--mode %s deals out whole batches of one size, "+
			"so --batch auto, --batch-tokens and --balance are not for it", c.Mode),
	)
}

func (c *Config) validateHoldOut() error {
	hasShare := c.ValSplit >= 0
	return firstMistake(
		unless(c.ValSplit < 1, "--val-split is %v, not from 0 to below 1", c.ValSplit),
		unless(c.ValLast >= 0 && c.ValLast < 1, "--val-last is %v, not above 0 and below 1", c.ValLast),
		unless(c.Val == "" || (!hasShare && c.ValGroup == "" && c.ValLast == 0),
			"--val gives the validation rows, so --val-split, --val-group and --val-last are not for it"),
		unless(c.ValLast == 0 || (!hasShare && c.ValGroup == ""),
			"--val-last chooses the validation rows, so --val-split and --val-group are not for it"),
		within("--folds", c.Folds, 0, MaxFolds),
		unless(c.Folds <= 1 || (!hasShare && c.Val == "" && c.ValLast == 0),
			"--folds validates on every row in turn, so --val, --val-split and --val-last are not for it"),
		unless(c.ValGroup == "" || c.ValSplit != 0, "--val-group needs a --val-split above 0"),
	)
}

func (c *Config) validateChange() error {
	for _, flag := range c.Change {
		if !slices.Contains(Changes, flag) {
			return fmt.Errorf("--change has %q, not one of %v", flag, Changes)
		}
	}
	return firstMistake(
		unless(len(c.Change) == 0 || c.Out != "", "--change is for a run that is resumed; give its folder in --out"),
		unless(c.LoRARank == 0 || !slices.Contains(c.Change, "freeze"),
			"--change freeze is not for --lora-rank, where --freeze decides which layers have adapters"),
	)
}

func (c *Config) validateArchitecture() error {
	a, nnue := &c.Architecture, c.Arch == "nnue"
	hasChessFlags := a.Features != "" || a.Accumulator != "" || a.Variants != 0 ||
		a.Factorizer != nil || a.ResultWeight != nil
	hasColumnFlags := a.Sparse != nil || a.Pool != "" || a.VariantBy != "" || c.Ignore != nil || c.Categorical != nil
	resultWeight := pick(a.ResultWeight, 0)
	needsInit := c.LoRARank != 0 || c.Reinit != nil
	return firstMistake(
		oneOf("--arch", a.Arch, Archs),
		oneOf("--features", a.Features, Features),
		oneOf("--pool", a.Pool, Pools),
		oneOf("--accumulator", a.Accumulator, kernels.Joins),
		within("--bins", pick(a.Bins, 0), 0, schema.MaxBins-2), // which leaves two for outliers
		unless(pick(a.Bins, 0) == 0 || c.Normalize, "--bins is not for --normalize=false"),
		within("--variants", a.Variants, 0, chess.MostPieces),
		c.validateChess(),
		within("--lora-rank", c.LoRARank, 0, kernels.MaxRank),
		unless(resultWeight >= 0 && resultWeight <= 1, "--result-weight is not from 0 to 1"),
		unless(nnue || !hasChessFlags,
			"--features, --accumulator, --variants, --factorizer and --result-weight are for --arch nnue"),
		unless(!nnue || !hasColumnFlags,
			"--sparse, --pool, --variant-by, --ignore and --categorical are not for --arch nnue"),
		unless(c.Init != "" || !needsInit, "--lora-rank and --reinit need a model in --init"),
		unless(c.LoRARank == 0 || c.Reinit == nil,
			"--lora-rank freezes the layers, so --reinit would leave them untrained"),
	)
}

func (r Regularisation) validateRegularisation() error {
	return firstMistake(
		unless(r.Dropout >= 0 && r.Dropout < 1, "--dropout is %v, not from 0 to below 1", r.Dropout),
		unless(r.Average >= 0 && r.Average <= average.MaxDecay,
			"--average is %v, not from 0 to %v", r.Average, average.MaxDecay),
	)
}
