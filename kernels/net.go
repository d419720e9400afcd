// Package kernels defines the arithmetic that a device does for training: the
// network, where its weights lie in memory, and the [Device] interface.
// It serves packages mlp and train, and is not meant for other programs.
package kernels

import (
	"fmt"
	"slices"
)

// An Activation is the function after each hidden layer.
type Activation string

// The activations.
const (
	ReLU        Activation = "relu"
	ClippedReLU Activation = "crelu" // clamps to [0, 1]
	Sigmoid     Activation = "sigmoid"
	Tanh        Activation = "tanh"
	GELU        Activation = "gelu"
	Identity    Activation = "identity"
)

// Activations lists them all.
var Activations = []Activation{ReLU, ClippedReLU, Sigmoid, Tanh, GELU, Identity}

// A Loss scores the last layer's outputs. Each is PyTorch's, with the mean as reduction.
type Loss string

// The losses.
const (
	MSE                Loss = "mse"
	CrossEntropy       Loss = "xent" // of the softmax; the target is a class number
	BinaryCrossEntropy Loss = "bce"  // of each output's sigmoid
)

// Losses lists them all.
var Losses = []Loss{MSE, CrossEntropy, BinaryCrossEntropy}

// Limits of size.
const (
	MaxLayers     = 1 << 10
	MaxWidth      = 1 << 24
	MaxParameters = 1 << 32
)

// A Net is a multilayer perceptron. Layer l maps Widths[l] values to Widths[l+1].
type Net struct {
	Widths     []int      `json:"widths"`
	Activation Activation `json:"activation"`
	Loss       Loss       `json:"loss"`
}

// Layers returns the number of layers.
func (n Net) Layers() int { return len(n.Widths) - 1 }

// Parameters returns the number of weights and biases.
func (n Net) Parameters() int {
	total := 0
	for l := range n.Layers() {
		total += (n.Widths[l] + 1) * n.Widths[l+1]
	}
	return total
}

// Validate reports what is wrong with the net.
func (n Net) Validate() error {
	switch {
	case n.Layers() < 1 || n.Layers() > MaxLayers:
		return fmt.Errorf("a network has 1 to %d layers, not %d", MaxLayers, n.Layers())
	case slices.Min(n.Widths) < 1 || slices.Max(n.Widths) > MaxWidth:
		return fmt.Errorf("the widths %v are not all from 1 to %d", n.Widths, MaxWidth)
	case n.Parameters() > MaxParameters:
		return fmt.Errorf("the widths %v make %d parameters, and the limit is %d", n.Widths, n.Parameters(), MaxParameters)
	case !slices.Contains(Activations, n.Activation):
		return fmt.Errorf("the activation %q is not one of %v", n.Activation, Activations)
	case !slices.Contains(Losses, n.Loss):
		return fmt.Errorf("the loss %q is not one of %v", n.Loss, Losses)
	}
	return nil
}
