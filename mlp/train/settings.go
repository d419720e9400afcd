package train

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"
	"strings"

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
	freezeSetting       = "--freeze"
	architectureSetting = "the architecture"
	networkSetting      = "the network"
	schemaSetting       = "the preprocessing's checksum"
	dataSetting         = "the data's checksum"
	foldsSetting        = "--folds"
	scalesRateSetting   = "whether the rate follows the batch, as it does without --lr,"
	holdOutSetting      = "the choice of validation rows" // which the first two releases did not store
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
	return slices.Concat(c.storedRegularisation(), c.storedFilters(), settings(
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
	return slices.Concat(settings(architectureSetting, architecture), j.recipe(), j.streamSettings(), settings(
		holdOutSetting, j.describeHoldOut(),
		scalesRateSetting, scalesRate,
		presetSetting, asJSON(j.preset),
		networkSetting, asJSON(j.net),
		dataSetting, fmt.Sprintf("%016x", j.data.Fingerprint),
		"the number of training rows", j.rows(),
		schemaSetting, checksum(preprocessing),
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

func (r Regularisation) storedRegularisation() []checkpoint.Setting {
	return settings("--dropout", r.Dropout, "--average", r.Average)
}

// checkEarlierRun refuses to add regularisation to a run that began before there was any, and so stored no setting.
func (r Regularisation) checkEarlierRun(folder string, stored []checkpoint.Setting) error {
	for i, was := range (Regularisation{}).storedRegularisation() {
		_, found := checkpoint.Lookup(stored, was.Name)
		if is := r.storedRegularisation()[i]; !found && is != was {
			return &checkpoint.MismatchError{Path: folder, Was: was, Is: is}
		}
	}
	return nil
}

// changeable has, for each value of --change, the stored settings that it lets differ.
var changeable = map[string][]string{
	"betas":        {"--betas"},
	"freeze":       {freezeSetting},
	"lr":           {"--lr", scalesRateSetting},
	"weight-decay": {"--weight-decay", "--weight-decay by layer"},
}

// Changes are the flags that a resumed run may change, if [Config.Change] names them.
var Changes = slices.Sorted(maps.Keys(changeable))

// firstFreezeSetting keeps what --freeze was when a run began, once it has changed.
const firstFreezeSetting = "--freeze at the start"

// changeableFlag returns the value of --change that covers a stored setting, or "".
func changeableFlag(setting string) string {
	for flag, names := range changeable {
		if slices.Contains(names, setting) {
			return flag
		}
	}
	return ""
}

func (c *Config) mayChange(s checkpoint.Setting) bool {
	flag := changeableFlag(s.Name)
	return flag != "" && slices.Contains(c.Change, flag)
}

// applyChanges gives a resumed state the current values of the settings that may change.
func (j *job) applyChanges(state *checkpoint.State, current []checkpoint.Setting) {
	state.Settings = slices.Clone(state.Settings) // which a checkpoint that is still in use may share
	for i, was := range state.Settings {
		is, found := checkpoint.Lookup(current, was.Name)
		if !found || is == was.Value || !j.mayChange(was) {
			continue
		}
		j.log.Infof("%s changes from %s to %s after step %d", was.Name, was.Value, is, state.Step)
		state.Settings[i].Value = is
		if was.Name == freezeSetting {
			j.changeFrozen(state, was.Value)
		}
	}
}

// changeFrozen counts the updates that the layers which were frozen have missed.
func (j *job) changeFrozen(state *checkpoint.State, was string) {
	if _, found := checkpoint.Lookup(state.Settings, firstFreezeSetting); !found {
		state.Settings = append(state.Settings, checkpoint.Setting{Name: firstFreezeSetting, Value: was})
	}
	updates := state.Step
	if j.asynchronous() {
		updates = state.Updates
	}
	state.CountMissed(parseLayers(was), j.net.Layers(), updates)
}

// firstFrozen returns the layers that were frozen when the run began, which decided its preprocessing.
func (j *job) firstFrozen() []int {
	for _, name := range []string{firstFreezeSetting, freezeSetting} {
		if value, found := checkpoint.Lookup(j.stored, name); found {
			return parseLayers(value)
		}
	}
	return j.Freeze
}

// parseLayers reads a stored list such as [0 2].
func parseLayers(value string) (layers []int) {
	for field := range strings.FieldsSeq(strings.Trim(value, "[]")) {
		if layer, err := strconv.Atoi(field); err == nil {
			layers = append(layers, layer)
		}
	}
	return layers
}
