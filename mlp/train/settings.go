package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
)

// settings makes a list from names and values in turn.
// The names are stored in checkpoints, so they must not change.
func settings(pairs ...any) (list []checkpoint.Setting) {
	for i := 0; i < len(pairs); i += 2 {
		value := fmt.Sprint(pairs[i+1])
		if value == "" {
			value = "unset"
		}
		list = append(list, checkpoint.Setting{Name: pairs[i].(string), Value: value})
	}
	return list
}

// The names of stored settings that other code looks for.
const (
	freezeSetting     = "--freeze"
	dataSetting       = "the data's checksum"
	foldsSetting      = "--folds"
	scalesRateSetting = "whether the rate follows the batch, as it does without --lr,"
	holdOutSetting    = "the choice of validation rows" // which the first two releases did not store
)

// recipe lists the flags that decide the weights after a given step. A test fails for a field
// of [Config] that is neither here nor accounted for in another way.
func (c *Config) recipe() []checkpoint.Setting {
	o, storage := &c.Optimizer, c.Precision
	if c.tensorPrecision() != "" { // such a run can go on without a GPU
		storage = "f32"
	}
	var batch any = c.Batch
	if c.AutoBatch {
		batch = "auto"
	} else if c.BatchTokens > 0 {
		batch = fmt.Sprint(c.BatchTokens, " tokens")
	}
	return slices.Concat(c.Regularisation.stored(), c.Filters.stored(), settings(
		"--precision", storage,
		"--optimizer", o.Name,
		"--lr", o.Rate,
		"--momentum", o.Momentum,
		"--betas", o.Betas,
		"--weight-decay", o.WeightDecay,
		"--schedule", o.Schedule,
		"--warmup", o.Warmup,
		"--clip", o.Clip,
		"--batch", batch,
		"--seed", c.Seed,
		"--shuffle", c.Shuffle,
		freezeSetting, c.Freeze,
		"--patience", c.Patience,
		"--mode", c.Mode,
		"--weight-decay by layer", o.Decays,
		"--lazy", o.Lazy,
		"--lora-rank", c.LoRARank,
		"--reinit", c.Reinit,
		"--weight", c.Weight,
		"--class-weight", cmp.Or(c.ClassWeight, unweighted),
		foldsSetting, c.Folds,
	))
}

// shared lists the flags that all ranks must have alike.
func (c *Common) shared() []checkpoint.Setting {
	header := ""
	if c.Header != nil {
		header = fmt.Sprint(*c.Header)
	}
	return settings(
		"--data", c.Data,
		"--header", header,
		"--memory-limit", c.MemoryLimit,
		streamSetting, asJSON(c.Stream),
		windowSetting, c.StreamWindow,
		"--decimal", c.Decimal,
		"--dates", c.Dates,
		"--missing", asJSON(c.Missing),
	)
}

func (c *Config) shared() []checkpoint.Setting {
	return slices.Concat(c.Common.shared(), c.recipe(), settings(
		"--test", c.Test,
		"--target", c.Targets,
		"--ignore", c.Ignore,
		"--categorical", c.Categorical,
		"--val-split", c.ValSplit,
		"--val", c.Val,
		"--val-group", c.ValGroup,
		"--val-last", c.ValLast,
		"--normalize", c.Normalize,
		"--hidden", c.Hidden,
		"--activation", c.Activation,
		"--loss", c.Loss,
		"--init", c.Init,
		"--epochs", c.Epochs,
		"--steps", c.Steps,
		"--aggregate", c.Aggregate,
		"--dedicated-root", c.DedicatedRoot,
		"the mode's settings", c.Asynchrony,
		"--wire", c.Wire,
		"--device", c.Device,
		"the tensor cores' precision", c.tensorPrecision(),
		"--trace", c.Trace,
		"--change", c.Change,
		"the architecture's settings", asJSON(c.Architecture),
		"the batch's settings", c.Batching,
		"--memory-share", c.MemoryShare,
	))
}

// identity lists what a checkpoint must share with the run that resumes it.
func (j *job) identity(scalesRate bool) ([]checkpoint.Setting, error) {
	preprocessing, err := json.Marshal(j.data.Schema)
	architecture := fmt.Sprint(j.net.Widths, " with ", j.net.Activation, " and ", j.net.Loss)
	return slices.Concat(settings("the architecture", architecture), j.recipe(), j.streamSettings(), settings(
		holdOutSetting, j.describeHoldOut(),
		scalesRateSetting, scalesRate,
		presetSetting, asJSON(j.preset),
		"the network", asJSON(j.net),
		dataSetting, fmt.Sprintf("%016x", j.data.Fingerprint),
		"the number of training rows", j.rows(),
		"the preprocessing's checksum", checksum(preprocessing),
		"the checksum of --init", j.initChecksum,
	)), err
}

func (c *Config) describeHoldOut() string {
	switch {
	case c.Val != "":
		return "--val"
	case c.ValGroup != "":
		return "--val-group"
	case c.ValLast > 0:
		return "--val-last"
	}
	return "the default"
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // Validate has refused NaN, the one value that could fail
	return string(text)
}

func checksum(content []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(content)) }
