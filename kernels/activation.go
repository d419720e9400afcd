package kernels

import (
	"fmt"
	"slices"
	"strings"
)

// An Activation is the function after a hidden layer. A net's may list one for each hidden layer, with commas between
// them. The last then stands for the rest.
type Activation string

// The activations.
const (
	ReLU        Activation = "relu"
	ClippedReLU Activation = "crelu" // clamps to [0, 1]
	Sigmoid     Activation = "sigmoid"
	Tanh        Activation = "tanh"
	GELU        Activation = "gelu"
	SiLU        Activation = "silu"
	Identity    Activation = "identity"
)

// activationKinds is the registry. Each device has a formula for each entry, and fails if it lacks one.
var activationKinds = []activationKind{
	{name: ReLU, clamps: true},
	{name: ClippedReLU, clamps: true},
	{name: Sigmoid},
	{name: Tanh},
	{name: GELU, keepsSum: true},
	{name: SiLU, keepsSum: true},
	{name: Identity},
}

type activationKind struct {
	name             Activation
	clamps, keepsSum bool
}

// Activations lists them all.
var Activations = namesOf(activationKinds, func(k activationKind) Activation { return k.name })

func namesOf[Kind, Name any](kinds []Kind, name func(Kind) Name) (names []Name) {
	for _, kind := range kinds {
		names = append(names, name(kind))
	}
	return names
}

func (a Activation) kind() activationKind { return activationKinds[slices.Index(Activations, a)] }

// Clamps reports whether one activation is ReLU, clipped or not.
func (a Activation) Clamps() bool { return a.kind().clamps }

// KeepsSum reports whether the slope of one activation needs the unit's sum, since its output does not tell.
func (a Activation) KeepsSum() bool { return a.kind().keepsSum }

// List returns the single activations.
func (a Activation) List() (all []Activation) {
	for name := range strings.SplitSeq(string(a), ",") {
		all = append(all, Activation(name))
	}
	return all
}

// Validate reports a name that is not in the registry.
func (a Activation) Validate() error {
	for _, name := range a.List() {
		if !slices.Contains(Activations, name) {
			return fmt.Errorf("the activation %q is not one of %v", name, Activations)
		}
	}
	return nil
}

// ActivationOf returns the one that follows a layer. That of the last layer is [Identity].
func (n Net) ActivationOf(layer int) Activation {
	if layer == n.Layers()-1 {
		return Identity
	}
	all := n.Activation.List()
	return all[min(layer, len(all)-1)]
}

// IsMixed reports whether the hidden layers differ in their activations.
func (n Net) IsMixed() bool { return len(slices.Compact(n.Activation.List())) > 1 }

// Clamps reports whether all hidden layers have one activation, which is ReLU, clipped or not.
func (n Net) Clamps() bool { return !n.IsMixed() && n.Activation.List()[0].Clamps() }

func (n Net) validateActivations() error {
	listed, hidden := len(n.Activation.List()), n.Layers()-1
	if listed > max(hidden, 1) {
		return fmt.Errorf("%s is %d activations, for %d hidden layers", n.Activation, listed, hidden)
	}
	return n.Activation.Validate()
}
