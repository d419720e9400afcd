package train

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
)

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
