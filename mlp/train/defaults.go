package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/optim"
)

// Auto leaves a setting to the data: Batch, Patience, Folds, Dropout, Average, or the optimiser's Rate or
// WeightDecay. docs/training.md says what it becomes.
const Auto = math.MinInt32

// A preset has a value for each setting that a [Config] may leave open.
// A checkpoint stores a table's as JSON, so that its run keeps them whatever the defaults become.
type preset struct {
	Hidden     []int   `json:"hidden"`
	Activation string  `json:"activation"`
	Encoded    bool    `json:"encoded"`
	Bins       int     `json:"bins"`
	Optimizer  string  `json:"optimizer"`
	Rate       float64 `json:"rate"`
	Decay      float64 `json:"decay"`
	Dropout    float64 `json:"dropout"`
	Average    float64 `json:"average"`
	Batch      int     `json:"batch"`
	Epochs     int     `json:"epochs"`
	Patience   int     `json:"patience"`
	Folds      int     `json:"folds"`
}

const presetSetting = "the defaults for a table"

// PlainBatch is the batch that [Auto] stands for, unless a table's defaults apply.
const PlainBatch = 64

// plainPreset is for one network on plain inputs. It leaves the widths and the length to the data.
var plainPreset = preset{Optimizer: "adam", Rate: optim.Defaults("adam").Rate, Batch: PlainBatch}

func orAuto[V int | float64](setting, usual V) V {
	if setting == Auto {
		return usual
	}
	return setting
}

// with returns the settings with none left open.
func (c *Config) with(p preset) Config {
	filled := *c
	if c.Hidden == nil {
		filled.Hidden = p.Hidden
	}
	if c.Epochs == 0 && c.Steps == 0 {
		filled.Epochs = p.Epochs
	}
	filled.Activation = cmp.Or(c.Activation, p.Activation)
	filled.Batch = orAuto(c.Batch, p.Batch)
	filled.Patience = orAuto(c.Patience, p.Patience)
	filled.Folds = orAuto(c.Folds, p.Folds)
	filled.Dropout = orAuto(c.Dropout, p.Dropout)
	filled.Average = orAuto(c.Average, p.Average)
	filled.Optimizer.Name = cmp.Or(c.Optimizer.Name, p.Optimizer)
	filled.Optimizer.Rate = orAuto(c.Optimizer.Rate, p.Rate)
	filled.Optimizer.WeightDecay = orAuto(c.Optimizer.WeightDecay, p.Decay)
	return filled
}

// adoptDefaults fills the settings that were left open, and has the data read accordingly.
// A table has its own defaults, which depend on its size, so those wait until it has been read.
func (j *job) adoptDefaults(options *dataset.Options) error {
	given := j.Config
	adopt := func(p preset, o *dataset.Options) {
		j.Config = given.with(p)
		o.Validation.Folds = j.Folds
		if p.Encoded || pick(j.Bins, 0) > 0 {
			o.Encoding = &dataset.Encoding{Bins: pick(j.Bins, p.Bins), Forecast: j.ValLast > 0}
		}
	}
	adopt(plainPreset, options)
	stored, found := checkpoint.Lookup(j.stored, presetSetting)
	switch {
	case !given.suitsTablePreset():
	case j.stored == nil:
		options.OnTable = func(size dataset.Size, o *dataset.Options) {
			j.preset = new(given.tablePreset(size))
			adopt(*j.preset, o)
		}
	case found:
		if err := json.Unmarshal([]byte(stored), &j.preset); err != nil {
			return fmt.Errorf("the checkpoint in %s: %s: %w", j.Out, presetSetting, err)
		}
		if j.preset != nil {
			adopt(*j.preset, options)
		}
	}
	return nil
}

// The defaults for tables were chosen by validation error, within the time that they may take.
// docs/training.md lists them, and scripts/peers/tables.py measures them.

// Bounds on a table's rows.
const (
	tinyTable  = 20      // below this, too few to hold any out
	smallTable = 2000    // below this, a network overfits within a few hundred steps
	midTable   = 8000    // below this, more members cost little
	largeTable = 100_000 // above this, one wider network does as well as several
)

// suitsTablePreset reports whether the settings leave a table's model to convoy.
func (c *Config) suitsTablePreset() bool {
	quantised := pick(c.Quantise, c.WeightScales != nil || c.BiasScales != nil)
	return c.Data != "" && c.Hidden == nil && c.Init == "" && c.Arch != "nnue" && c.Normalize && !quantised
}

// tablePreset returns the defaults for a table.
func (c *Config) tablePreset(size dataset.Size) preset {
	const manyClasses = 6
	p := preset{
		Hidden:     []int{128, 64},
		Activation: "relu,silu",
		Encoded:    true,
		Bins:       binsFor(size),
		Optimizer:  "adamw",
		Rate:       0.005,
		Dropout:    0.05,
		Batch:      max(clamp(size.Rows/32, 32, 256), min(size.Rows/1024, 1024)),
	}
	mostDecay := 0.1
	if tellingRows(size) < smallTable && size.Classes < manyClasses {
		p.Rate, mostDecay = 0.002, 0.7
	}
	if size.Rows > largeTable || size.Classes >= manyClasses {
		p.Hidden = []int{256, 128}
	}
	if size.Classes > 0 && size.Rows < smallTable {
		p.Dropout = 0.3
	} else if size.Classes >= manyClasses {
		p.Dropout = 0.15
	}
	// The average forgets in two epochs, and the decay takes at least thirty.
	epochSteps := max(size.Rows/orAuto(c.Batch, p.Batch), 1)
	p.Average = 1 - 1/float64(min(2*epochSteps, 1000))
	p.Decay = min(mostDecay, 1/(30*float64(epochSteps)*p.Rate))
	// These flags keep the meaning that they have with the plain defaults, where a decay is part of the gradient.
	if o := &c.Optimizer; o.Name != "" || o.WeightDecay != Auto || o.Decays != nil {
		p.Optimizer = plainPreset.Optimizer
		p.Rate = plainPreset.Rate
		p.Decay = plainPreset.Decay
	}
	holdsNone := c.ValSplit >= 0 && c.ValSplit*float64(size.Rows) < 1
	if c.Epochs == 0 && c.Steps == 0 && c.Patience == Auto && !holdsNone {
		c.stopByValidation(&p, size)
	}
	return p
}

func clamp(n, least, most int) int { return min(max(n, least), most) }

// tellingRows returns the rows of a balanced table that has as much to learn from.
func tellingRows(size dataset.Size) int {
	if size.Classes == 0 {
		return size.Rows
	}
	return min(size.Rows, 2*size.Minority)
}

// binsFor gives a column few enough bins that each has many telling rows, and that a wide table stays affordable.
func binsFor(size dataset.Size) int {
	const least, most, mostInputs = 4, 24, 512
	bins := min(int(math.Sqrt(float64(tellingRows(size))))/3, most, mostInputs/max(size.Numbers, 1))
	if bins < least {
		return 0
	}
	return bins
}

// stopByValidation fills in the preset of a run whose length was not given.
func (c *Config) stopByValidation(p *preset, size dataset.Size) {
	p.Epochs = clamp(int(6000/math.Sqrt(float64(size.Rows))), 10, 200)
	choosesRows := c.Val != "" || c.ValGroup != "" || c.ValLast > 0 || c.ValSplit >= 0
	// A stream has settled before it is read that a test set is enough.
	hasOnlyTest := size.Streamed && c.Test != "" && !choosesRows
	if size.Rows < tinyTable || hasOnlyTest {
		return
	}
	p.Patience = clamp(p.Epochs/5, 3, 10)
	switch {
	case choosesRows || c.asynchronous() || size.Streamed || size.Rows > largeTable:
	case size.Rows < smallTable:
		p.Folds = 8
	case size.Rows < midTable:
		p.Folds = 6
	default:
		p.Folds = 4
	}
}
