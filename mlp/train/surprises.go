package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A stream may meet what its sample lacked: a bad row, or a class. Either way the run writes a checkpoint without the
// settings that are about to change, since a checkpoint is compared only in those that it has.

const (
	// A run has this one once it has met a bad row. It then keeps its schema, which the mended data would not give.
	mendedSetting = "whether the data may have been mended"
	// This one lists, as JSON, the classes that follow the sample's.
	lateClassesSetting = "the classes that the sample lacked"
)

// settingsOfClasses are those that another class changes.
var settingsOfClasses = []string{architectureSetting, networkSetting, schemaSetting, dataSetting}

// errMoreClasses has [Run] start again from the checkpoint, with more outputs. All ranks have it.
var errMoreClasses = errors.New("the data has more classes")

// saveWith writes a checkpoint that has a setting, and lacks some others.
func (t *trainer[T]) saveWith(name string, value any, without ...string) error {
	kept := slices.DeleteFunc(slices.Clone(t.state.Settings), func(s checkpoint.Setting) bool {
		return s.Name == name || slices.Contains(without, s.Name)
	})
	t.state.Settings = slices.Concat(kept, settings(name, value))
	return t.save()
}

// renewSettings has later checkpoints insist again on those that were left out, as they now are.
func (t *trainer[T]) renewSettings(current []checkpoint.Setting) {
	for _, name := range settingsOfClasses {
		if _, found := checkpoint.Lookup(t.state.Settings, name); !found && t.streamed != nil {
			value, _ := checkpoint.Lookup(current, name)
			t.state.Settings = append(t.state.Settings, settings(name, value)...)
		}
	}
}

// stopAtBadData returns the error, after a checkpoint that does not insist on the data's checksum.
func (t *trainer[T]) stopAtBadData(cause error) error {
	if err := t.saveWith(mendedSetting, true, dataSetting); err != nil {
		return err
	}
	return fmt.Errorf("%w; step %d has a checkpoint, so mend the data and run the same command with --out %s",
		cause, t.state.Step, t.Out)
}

// stopAtNewClasses returns errMoreClasses, unless the network's outputs are fixed.
func (t *trainer[T]) stopAtNewClasses(met *dataset.NewClassesError) error {
	earlier, err := lateClasses(t.state.Settings)
	switch {
	case err != nil:
		return err
	case slices.Contains(earlier, met.Classes[0]): // so starting again would never end
		return t.stopAtBadData(fmt.Errorf("%s: %w, though they were added to it", t.Data, met))
	case t.Init != "":
		return t.stopAtBadData(fmt.Errorf("%s: %w, and --init fixes its classes", t.Data, met))
	case t.net.Loss != kernels.CrossEntropy:
		return t.stopAtBadData(fmt.Errorf("%s: %w, and --loss %s takes two", t.Data, met, t.net.Loss))
	case len(t.data.Schema.Classes())+len(met.Classes) > frame.MaxWords:
		return t.stopAtBadData(fmt.Errorf("%s: %w, past the limit of %d", t.Data, met, frame.MaxWords))
	}
	all := asJSON(append(earlier, met.Classes...))
	if err := t.saveWith(lateClassesSetting, all, settingsOfClasses...); err != nil {
		return err
	}
	t.log.Infof("after step %d, the data has classes that its sample lacked: %s; the network gets an output for each",
		t.state.Step, frame.Abridged(met.Classes))
	return errMoreClasses
}

func lateClasses(stored []checkpoint.Setting) (classes []string, err error) {
	if text, found := checkpoint.Lookup(stored, lateClassesSetting); found {
		err = json.Unmarshal([]byte(text), &classes)
	}
	return classes, err
}
