package train

import (
	"github.com/convoy/convoy/mlp/internal/average"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
)

// Regularisation holds the settings that work against overfitting. docs/training.md explains them.
type Regularisation struct {
	// Dropout is the chance that a hidden unit's output is zeroed in a step.
	Dropout float64
	// Average, unless it is 0, is the decay of a moving average of the weights, which is what is scored and saved.
	Average float64
}

func (r Regularisation) validateRegularisation() error {
	return firstMistake(
		unless(r.Dropout >= 0 && r.Dropout < 1, "--dropout is %v, not from 0 to below 1", r.Dropout),
		unless(r.Average >= 0 && r.Average <= average.MaxDecay,
			"--average is %v, not from 0 to %v", r.Average, average.MaxDecay),
	)
}

func (r Regularisation) stored() []checkpoint.Setting {
	return settings("--dropout", r.Dropout, "--average", r.Average)
}

// checkEarlierRun refuses to add regularisation to a run that began before there was any, and so stored no setting.
func (r Regularisation) checkEarlierRun(folder string, stored []checkpoint.Setting) error {
	for i, was := range (Regularisation{}).stored() {
		_, found := checkpoint.Lookup(stored, was.Name)
		if is := r.stored()[i]; !found && is != was {
			return &checkpoint.MismatchError{Path: folder, Was: was, Is: is}
		}
	}
	return nil
}
