package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/data"
	"github.com/convoy/convoy/mlp/optim"
	"github.com/convoy/convoy/spmd"
)

// A Config describes a run. Start from [Defaults]. Its fields are the flags of
// convoy train, which docs/training.md explains, and errors name them as flags.
type Config struct {
	Common
	Test                         string
	Targets, Ignore, Categorical []string
	ValSplit                     float64 // negative: 0.1, or none if a test set is enough
	Val, ValGroup                string
	ValLast                      float64
	Normalize, Shuffle           bool
	MustNormalize                bool // refuse an Init whose inputs are unscaled

	Hidden     []int  // nil: by the data and Arch, or by Init
	Activation string // empty: ReLU, clipped for nnue, or Init's
	Loss       string // empty: by the targets
	Init       string
	Freeze     []int
	Reinit     []int // layers that do not take Init's weights
	LoRARank   int
	Architecture
	Precision string

	Optimizer optim.Config
	Batch     int
	Batching
	Epochs, Steps int // 0: no limit; both 0: 10 epochs, or 1 on the sine set, or up to 1000 with Patience
	Patience      int
	Seed          uint64

	Asynchrony
	Aggregate     string // empty: root; sharded for sparse inputs; an exchange of activations for small batches
	DedicatedRoot bool
	Wire          string

	Out             string
	CheckpointEvery time.Duration // 0: only when stopped, and at the end
	Trace           bool

	// OnProgress is called on every rank before the first step, and then about ten times a second:
	// on every rank in sync mode, and on rank 0 in the others.
	OnProgress func(Progress)
}

// Common is what training, evaluation and prediction all take.
type Common struct {
	Data           string   // empty: the built-in sine set
	Header         *bool    // nil: worked out
	Decimal, Dates string   // empty: worked out
	Missing        []string // nil: the model's words for a missing value, or else the usual ones

	Device      string      // empty: auto
	Threads     int         // 0: the rank's share of the cores
	MemoryLimit int         // in bytes, for a node; 0: the machine's or the cgroup's
	Log         *zap.Logger // used on rank 0; nil: silent
}

// Progress is how far a run has come.
type Progress struct {
	Step, Steps      int
	Epoch, Epochs    int
	Loss             float64 // of the latest steps
	SamplesPerSecond float64
	Left             time.Duration
}

// The choices.
var (
	Precisions = []string{"f32", "f64", "tf32", "bf16"}
	Aggregates = []string{"root", "sharded", "mpi", ncclName}
	Wires      = []string{"full", "bf16"}
	Decimals   = []string{data.DecimalPoint, data.DecimalComma}
	DateOrders = []string{data.DayFirst, data.MonthFirst}
	Devices    = []string{"auto", "cpu", "cuda"}
)

// Limits of size.
const (
	MaxBatch   = 1 << 30
	MaxEpochs  = 1 << 30
	MaxThreads = 1 << 10
)

// Defaults returns the settings of convoy train without flags.
func Defaults() Config {
	return Config{
		ValSplit: -1, Normalize: true, Shuffle: true, Precision: "f32", Optimizer: optim.Defaults("adam"), Batch: 64,
		Wire: "full", CheckpointEvery: 30 * time.Second, Device: "auto", Asynchrony: defaultAsynchrony,
	}
}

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

// spelledSource is the data's source, with how the user says that its values are written.
func (c *Common) spelledSource(float64s bool) data.Source {
	source := c.source(float64s)
	source.Decimal = c.Decimal
	source.DateOrder = c.Dates
	source.Missing = c.Missing
	return source
}

// Validate returns a [UsageError] for the first setting that cannot work on this many ranks.
func (c *Config) Validate(ranks int) error {
	errs := []error{
		c.validate(), c.validateMode(ranks), c.validateArchitecture(), c.validateBatching(), c.Optimizer.Validate(),
		c.validateActivations(), oneOf("--loss", c.Loss, kernels.Losses),
		oneOf("--precision", c.Precision, Precisions), oneOf("--aggregate", c.Aggregate, Aggregates), oneOf("--wire", c.Wire, Wires),
		within("--epochs", c.Epochs, 0, MaxEpochs),
		within("the number of --hidden layers", len(c.Hidden), 0, kernels.MaxLayers-1),
		unless(c.Steps >= 0, "--steps is %d, not a number of steps", c.Steps),
		unless(c.Patience >= 0, "--patience is %d, not a number of epochs", c.Patience),
		c.validateHoldOut(),
		unless(c.CheckpointEvery >= 0, "--checkpoint-every is %v, not a time", c.CheckpointEvery),
		unless(!c.DedicatedRoot || ranks > 1, "--dedicated-root needs at least 2 ranks; start with mpirun -np 2"),
		unless(c.Wire != "bf16" || (c.Aggregate != "mpi" && c.Aggregate != ncclName), "--wire bf16 needs --aggregate root or sharded"),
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

func (c *Common) threads(team *spmd.Team) int {
	if c.Threads > 0 {
		return c.Threads
	}
	return team.Cores()
}

var memoryLimit = sync.OnceValue(memory.Limit)

func (c *Common) memory() int {
	return min(cmp.Or(c.MemoryLimit, math.MaxInt), memoryLimit())
}

func (c *Common) logger(team *spmd.Team) *zap.SugaredLogger {
	if c.Log == nil || team.Rank() > 0 {
		return zap.NewNop().Sugar()
	}
	return c.Log.Sugar()
}
