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

// Auto, as the value of Batch, Patience, Folds, Dropout, Average, or the optimiser's Rate or WeightDecay,
// leaves that setting to the data. docs/training.md says what it becomes.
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
