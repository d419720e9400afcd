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
	Betas       [2]float64 // of Adam and AdamW
	WeightDecay float64
	Decays      []float64 // by layer, in place of WeightDecay; the last stands for the rest
	Lazy        bool      // rows of a sparse layer change only in steps that give them a gradient
	Schedule    string    // one of Schedules
	Warmup      int       // steps over which the rate rises to its full value
	Clip        float64   // the largest norm of the whole gradient, or 0 for any
}

// The choices.
var (
	Names     = []string{"sgd", "adam", "adamw"}
	Schedules = []string{"constant", "cosine"}
)

// Defaults returns the usual settings of the named optimiser.
func Defaults(name string) Config {
	c := Config{Name: name, Rate: 1e-3, Betas: [2]float64{0.9, 0.999}, Schedule: "constant"}
	switch name {
	case "sgd":
		c.Rate = 1e-2
	case "adamw":
		c.WeightDecay = 1e-2
	}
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

// Rule returns the form of the update, whose value is the number of moments that it keeps.
func (c *Config) Rule() simd.Rule {
	switch {
	case c.Name != "sgd":
		return simd.Adam
	case c.Momentum > 0:
		return simd.Momentum
	}
	return simd.SGD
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
	s := simd.Step{Rule: c.Rule(), Scale: 1 / float64(samples), Decay: c.largestDecay(), Rate: rate, Shrink: 1, Beta1: c.Momentum}
	if s.Rule != simd.Adam {
		return s
	}
	const epsilon = 1e-8
	s.Beta1, s.Beta2 = c.Betas[0], c.Betas[1]
	correction := math.Sqrt(1 - power(s.Beta2, earlier+1))
	s.Rate, s.Epsilon = rate*correction/(1-power(s.Beta1, earlier+1)), epsilon*correction
	if c.Name == "adamw" {
		s.Decay, s.Shrink = 0, 1-rate*s.Decay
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

// power is quick once the result is too small to change 1.
func power(beta float64, n int) float64 {
	if (1-beta)*float64(n) > 40 {
		return 0
	}
	return math.Pow(beta, float64(n))
}

// Clipped returns the factor that brings a gradient of this norm within Clip.
func (c *Config) Clipped(norm float64) float64 { return min(1, c.Clip/(norm+1e-6)) }
