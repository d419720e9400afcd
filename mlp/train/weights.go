package train

import "github.com/convoy/convoy/mlp/internal/dataset"

// Weighting holds the settings by which rows count unequally. docs/training.md explains them.
type Weighting struct {
	Weight      string // the column of the rows' weights
	ClassWeight string // one of [ClassWeights]; empty: none
}

const unweighted, balanced = "none", "balanced"

// ClassWeights are the ways of weighting classes.
var ClassWeights = []string{unweighted, balanced}

func (w Weighting) weights() dataset.Weights {
	return dataset.Weights{Column: w.Weight, Balanced: w.ClassWeight == balanced}
}
