package train

import (
	"cmp"
	"slices"

	"github.com/convoy/convoy/mlp/checkpoint"
	"github.com/convoy/convoy/mlp/data"
)

func (c *Config) validateHoldOut() error {
	hasShare := c.ValSplit >= 0
	return firstMistake(
		unless(c.ValSplit < 1, "--val-split is %v, not from 0 to below 1", c.ValSplit),
		unless(c.ValLast >= 0 && c.ValLast < 1, "--val-last is %v, not above 0 and below 1", c.ValLast),
		unless(c.Val == "" || (!hasShare && c.ValGroup == "" && c.ValLast == 0),
			"--val gives the validation rows, so --val-split, --val-group and --val-last are not for it"),
		unless(c.ValLast == 0 || (!hasShare && c.ValGroup == ""),
			"--val-last chooses the validation rows, so --val-split and --val-group are not for it"),
		unless(c.ValGroup == "" || c.ValSplit != 0, "--val-group needs a --val-split above 0"),
	)
}

func (c *Config) validation() data.Validation {
	return data.Validation{Share: c.validationShare, Path: c.Val, Group: c.ValGroup, Last: c.ValLast > 0}
}

func (c *Config) validationShare(hasTest bool) float64 {
	switch {
	case c.ValLast > 0:
		return c.ValLast
	case c.ValSplit >= 0:
		return c.ValSplit
	case hasTest && c.Patience == 0 && c.ValGroup == "": // stopping early by the test set would flatter the model
		return 0
	}
	return 0.1
}

// holdOutSetting names what a checkpoint says of the validation rows. Legacy checkpoints say nothing.
const holdOutSetting = "the choice of validation rows"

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

// startedByLegacyRules reports whether the output folder holds a run of the first two releases.
func (j *job) startedByLegacyRules() (bool, error) {
	answer, err := fromRoot(j.team, func() ([]byte, error) {
		if j.Out == "" {
			return nil, nil
		}
		stored := checkpoint.SettingsIn(j.Out)
		isHoldOut := func(s checkpoint.Setting) bool { return s.Name == holdOutSetting }
		if stored == nil || slices.ContainsFunc(stored, isHoldOut) {
			return nil, nil
		}
		return []byte("yes"), nil
	})
	return len(answer) > 0, err
}

// watched returns the set that is scored after each epoch, or nil.
func (j *job) watched() *data.Set { return cmp.Or(j.data.Validation, j.data.Test) }

func (j *job) watchedName() string {
	if j.data.Validation != nil {
		return "validation"
	}
	return "test"
}
