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
func (t *trainer[T]) applyChanges(current []checkpoint.Setting) {
	for i, was := range t.state.Settings {
		is, found := checkpoint.Lookup(current, was.Name)
		if !found || is == was.Value || !t.mayChange(was) {
			continue
		}
		t.log.Infof("%s changes from %s to %s after step %d", was.Name, was.Value, is, t.state.Step)
		t.state.Settings[i].Value = is
		if was.Name == freezeSetting {
			t.changeFrozen(was.Value)
		}
	}
}

// changeFrozen counts the updates that the layers which were frozen have missed.
func (t *trainer[T]) changeFrozen(was string) {
	if _, found := checkpoint.Lookup(t.state.Settings, firstFreezeSetting); !found {
		t.state.Settings = append(t.state.Settings, checkpoint.Setting{Name: firstFreezeSetting, Value: was})
	}
	updates := t.state.Step
	if t.asynchronous() {
		updates = t.state.Updates
	}
	t.state.CountMissed(parseLayers(was), t.net.Layers(), updates)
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
