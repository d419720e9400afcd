// Package optim defines the optimisers and their schedules, as PyTorch does.
package optim

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
)

// A Config is an optimiser and its schedule.
type Config struct {
	Name        string // one of Names
	Rate        float64
	Momentum    float64    // of SGD
	Betas       [2]float64 // of all but SGD
	WeightDecay float64
	Decays      []float64 // by layer, in place of WeightDecay; the last stands for the rest
	Lazy        bool      // rows of a sparse layer change only in steps that give them a gradient
	Schedule    string    // one of Schedules
	Warmup      int       // steps over which the rate rises to its full value
	Clip        float64   // the largest norm of the whole gradient, or 0 for any
}

// A kind is an optimiser's entry in the registry.
type kind struct {
	name     string
	defaults Config // apart from the name and the schedule
	// rule is the form of the update. SGD's changes if it has momentum.
	rule simd.Rule
	// decouples says that weight decay shrinks the weights, and is no part of the gradient.
	decouples bool
}

var adamBetas = [2]float64{0.9, 0.999}

var kinds = []kind{
	{name: "sgd", rule: simd.SGD, defaults: Config{Rate: 1e-2, Betas: adamBetas}},
	{name: "adam", rule: simd.Adam, defaults: Config{Rate: 1e-3, Betas: adamBetas}},
	{
		name: "adamw", rule: simd.Adam, decouples: true,
		defaults: Config{Rate: 1e-3, Betas: adamBetas, WeightDecay: 1e-2},
	},
	{name: "lion", rule: simd.Lion, decouples: true, defaults: Config{Rate: 1e-4, Betas: [2]float64{0.9, 0.99}}},
}

// The choices.
var (
	Names     = names()
	Schedules = []string{"constant", "cosine"}
)

func names() (all []string) {
	for _, k := range kinds {
		all = append(all, k.name)
	}
	return all
}

// kindOf returns the zero kind for a name that [Config.Validate] refuses.
func kindOf(name string) *kind {
	for i := range kinds {
		if kinds[i].name == name {
			return &kinds[i]
		}
	}
	return new(kind)
}

// Defaults returns the usual settings of the named optimiser.
func Defaults(name string) Config {
	c := kindOf(name).defaults
	c.Name = name
	c.Schedule = "constant"
	return c
}

// Validate reports a setting that is out of range, by its flag.
func (c *Config) Validate() error {
	fraction := func(x float64) bool { return x >= 0 && x < 1 }
	amount := func(x float64) bool { return x >= 0 && !math.IsInf(x, 0) }
	switch {
	case !slices.Contains(Names, c.Name):
		return fmt.Errorf("--optimizer is %q, not one of %v", c.Name, Names)
	case !slices.Contains(Schedules, c.Schedule):
		return fmt.Errorf("--schedule is %q, not one of %v", c.Schedule, Schedules)
	case !amount(c.Rate):
		return fmt.Errorf("--lr is %v, not a number from 0 up", c.Rate)
	case !amount(c.WeightDecay) || slices.ContainsFunc(c.Decays, func(x float64) bool { return !amount(x) }):
		return errors.New("--weight-decay takes numbers from 0 up")
	case !amount(c.Clip):
		return fmt.Errorf("--clip is %v, not a number from 0 up", c.Clip)
	case c.Warmup < 0:
		return fmt.Errorf("--warmup is %d, not a number of steps", c.Warmup)
	case !fraction(c.Momentum):
		return fmt.Errorf("--momentum is %v, not from 0 to below 1", c.Momentum)
	case c.Momentum > 0 && c.Name != "sgd":
		return fmt.Errorf("--momentum is for --optimizer sgd; %s takes --betas", c.Name)
	case !fraction(c.Betas[0]) || !fraction(c.Betas[1]):
		return fmt.Errorf("--betas are %v, not both from 0 to below 1", c.Betas)
	}
	return nil
}

// Rule returns the form of the update.
func (c *Config) Rule() simd.Rule {
	if c.Momentum > 0 {
		return simd.Momentum
	}
	return kindOf(c.Name).rule
}

// RateAt returns the learning rate of a step, counted from 0, in a run of total steps.
func (c *Config) RateAt(step, total int) float64 {
	switch {
	case step < c.Warmup:
		return c.Rate * float64(step+1) / float64(c.Warmup)
	case c.Schedule == "cosine":
		return c.Rate * (1 + math.Cos(math.Pi*float64(step-c.Warmup)/float64(total-c.Warmup))) / 2
	}
	return c.Rate
}

// Step returns the update that follows the given number of earlier ones, for a gradient summed over some samples.
func (c *Config) Step(earlier int, rate float64, samples int) simd.Step {
	s := simd.Step{Rule: c.Rule(), Scale: 1 / float64(samples), Decay: c.largestDecay(), Rate: rate, Shrink: 1}
	if s.Rule == simd.SGD || s.Rule == simd.Momentum {
		s.Beta1 = c.Momentum
		return s
	}
	s.Beta1, s.Beta2 = c.Betas[0], c.Betas[1]
	if s.Rule == simd.Adam {
		s.Epsilon = 1e-8
		s.Correct(earlier + 1)
	}
	if kindOf(c.Name).decouples {
		s.Shrink = 1 - rate*s.Decay
		s.Decay = 0
	}
	return s
}

func (c *Config) largestDecay() float64 {
	if len(c.Decays) == 0 {
		return c.WeightDecay
	}
	return slices.Max(c.Decays)
}

// DecayFactors returns what each layer multiplies a step's weight decay by, or nil if they all take it as it is.
func (c *Config) DecayFactors(layers int) (factors []float64) {
	for l := 0; l < layers && len(c.Decays) > 1 && c.largestDecay() > 0; l++ {
		factors = append(factors, c.Decays[min(l, len(c.Decays)-1)]/c.largestDecay())
	}
	return factors
}

// Clipped returns the factor that brings a gradient of this norm within Clip.
func (c *Config) Clipped(norm float64) float64 { return min(1, c.Clip/(norm+1e-6)) }
