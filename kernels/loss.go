package kernels

import "slices"

// A Loss scores the last layer's outputs. Each is PyTorch's, with the mean as reduction.
type Loss string

// The losses.
const (
	MSE                Loss = "mse"
	CrossEntropy       Loss = "xent"        // of the softmax; the target is a class number
	BinaryCrossEntropy Loss = "bce"         // of each output's sigmoid
	SigmoidMSE         Loss = "sigmoid-mse" // of each output's sigmoid
	Huber              Loss = "huber"       // quadratic up to an error of 1, and linear beyond
)

// lossKinds is the registry. Each device has a formula for each entry, and fails if it lacks one.
var lossKinds = []lossKind{
	{name: MSE, ofNumbers: true},
	{name: CrossEntropy},
	{name: BinaryCrossEntropy, ofSigmoids: true},
	{name: SigmoidMSE, ofSigmoids: true},
	{name: Huber, ofNumbers: true},
}

type lossKind struct {
	name                  Loss
	ofNumbers, ofSigmoids bool
}

// Losses lists them all.
var Losses = namesOf(lossKinds, func(k lossKind) Loss { return k.name })

// kind returns the zero kind for a loss that is still to be chosen.
func (l Loss) kind() lossKind {
	if i := slices.Index(Losses, l); i >= 0 {
		return lossKinds[i]
	}
	return lossKind{}
}

// OfNumbers reports whether each output is a standardised target itself.
func (l Loss) OfNumbers() bool { return l.kind().ofNumbers }

// OfSigmoids reports whether each output is the logit of a target from 0 to 1.
func (l Loss) OfSigmoids() bool { return l.kind().ofSigmoids }
