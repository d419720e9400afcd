package train

import (
	"cmp"
	"math"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/mlp/internal/async"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/plan"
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
	Folds                        int // above 1: the model is the mean of so many networks, each with its own fold
	Normalize, Shuffle           bool
	MustNormalize                bool // refuse an Init whose inputs are unscaled

	Hidden     []int  // nil: by the data and Arch, or by Init
	Activation string // empty: by the data and Arch, or Init's
	Loss       string // empty: by the targets
	Init       string
	Freeze     []int
	Reinit     []int // layers that do not take Init's weights
	LoRARank   int
	Architecture
	Precision string

	Weighting
	Regularisation
	Optimizer optim.Config
	Batch     int
	Batching
	MemoryShare   float64 // of the limit of memory, that batches may fill it to; 0: 0.85
	Epochs, Steps int     // 0: no limit; both 0: by the data and Patience
	Patience      int
	Seed          uint64

	Asynchrony
	Aggregate     string // empty: the plan chooses, by predicted time
	DedicatedRoot bool
	Wire          string

	Out             string
	Change          []string      // of [Changes]: the flags whose values may differ from those of the run in Out
	CheckpointEvery time.Duration // 0: only when stopped, and at the end
	Trace           bool

	// OnProgress is called on every rank before the first step, and then about ten times a second:
	// on every rank in sync mode, and on rank 0 in the others and with Folds.
	OnProgress func(Progress)
}

// Common is what training, evaluation and prediction all take.
type Common struct {
	Data           string   // empty: the built-in sine set
	Header         *bool    // nil: worked out
	Decimal, Dates string   // empty: worked out
	Missing        []string // nil: the model's words for a missing value, or else the usual ones

	Stream       *bool // nil: if the data does not fit in memory
	StreamWindow int   // in bytes; 0: by the memory

	Device      string      // empty: auto
	Threads     int         // 0: the rank's share of the cores
	MemoryLimit int         // in bytes, for a node; 0: the machine's or the cgroup's
	Log         *zap.Logger // used on rank 0; nil: silent
}

// Asynchrony holds the settings of the modes in which ranks do not keep in step. docs/asynchronous.md explains them.
type Asynchrony = async.Settings

// Batching holds the settings that let a batch vary. docs/batches.md explains them.
type Batching = plan.Batching

// The choices.
var (
	Precisions = []string{"f32", "f64", "tf32", "bf16"}
	Aggregates = aggregateNames()
	Wires      = []string{"full", "bf16"}
	Decimals   = []string{input.DecimalPoint, input.DecimalComma}
	DateOrders = []string{literal.DayFirst, literal.MonthFirst}
	Devices    = []string{"auto", "cpu", "cuda"}

	Modes         = append([]string{syncMode}, async.Modes()...)
	StaleScalings = async.StaleScalings
	DelayScalings = async.DelayScalings
)

const syncMode = "sync"

// Limits of size.
const (
	MaxBatch   = 1 << 30
	MaxEpochs  = plan.MaxEpochs
	MaxThreads = 1 << 10
	MaxFolds   = model.MaxMembers
	// MaxLocalSteps is the most steps that a worker takes between pushes.
	MaxLocalSteps = async.MaxLocalSteps
)

// Defaults returns the settings of convoy train without flags.
// Those that depend on the data are [Auto] or empty, and a value that a program gives one is kept.
func Defaults() Config {
	c := Config{
		ValSplit:        -1,
		Normalize:       true,
		Shuffle:         true,
		Precision:       "f32",
		Folds:           Auto,
		Dropout:         Auto,
		Average:         Auto,
		Optimizer:       optim.Defaults("adam"),
		Batch:           Auto,
		Patience:        Auto,
		Asynchrony:      async.Defaults(),
		Wire:            "full",
		CheckpointEvery: 30 * time.Second,
		Device:          "auto",
	}
	c.Mode = syncMode
	c.Optimizer.Name = ""
	c.Optimizer.Rate = Auto
	c.Optimizer.WeightDecay = Auto
	return c
}

func aggregateNames() (names []string) {
	for _, a := range plan.Aggregates {
		names = append(names, a.Name)
	}
	return names
}

// aggregate returns what --aggregate allows. Validate refuses a name that is not known.
func (c *Config) aggregate() plan.Aggregate { return plan.FindAggregate(c.Aggregate) }

func (c *Config) asynchronous() bool { return c.Mode != syncMode && c.Mode != "" }

// tensorPrecision returns the precision of products on tensor cores, if one was asked for.
func (c *Config) tensorPrecision() string {
	if c.Precision == "tf32" || c.Precision == "bf16" {
		return c.Precision
	}
	return ""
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

// Architecture holds the settings of a network beyond its widths.
// A zero value takes Init's, or else the architecture's usual one.
// docs/sparse.md and docs/nnue.md explain them.
type Architecture struct {
	Arch      string
	Sparse    *bool
	Pool      string
	VariantBy string
	Bins      *int // of each column of numbers; nil: by the table, or none with Hidden or Init

	Quantise                 *bool
	WeightScales, BiasScales []int // by layer; the last stands for the rest

	Features     string
	Accumulator  string
	Variants     int
	Factorizer   *bool
	ResultWeight *float64
	KingBuckets  string // the file of a map
	Filters
}

// The choices.
var (
	Archs    = []string{"mlp", "nnue"}
	Features = []string{"buckets", "plain"}
	Pools    = []string{"sum", "mean"}
)

// Regularisation holds the settings that work against overfitting. docs/training.md explains them.
type Regularisation struct {
	// Dropout is the chance that a hidden unit's output is zeroed in a step.
	Dropout float64
	// Average, unless it is 0, is the decay of a moving average of the weights, which is what is scored and saved.
	Average float64
}

// Weighting holds the settings by which rows count unequally. docs/training.md explains them.
type Weighting struct {
	Weight      string // the column of the rows' weights
	ClassWeight string // one of [ClassWeights]; empty: none
}

const unweighted, balanced = "none", "balanced"

// ClassWeights are the ways of weighting classes.
var ClassWeights = []string{unweighted, balanced}

func (w Weighting) weights() dataset.Weights {
	return dataset.Weights{Column: w.Weight, Balanced: w.ClassWeight == balanced}
}
