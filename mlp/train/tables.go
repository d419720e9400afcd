package train

import (
	"math"

	"github.com/convoy/convoy/mlp/internal/dataset"
)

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
