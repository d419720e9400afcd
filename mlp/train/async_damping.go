package train

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/optim"
)

// A damping adapts Adam on rank 0 to gradients that arrive some updates late.
//
// Late gradients make the weights oscillate along the directions of high curvature. A lower rate does not cure that,
// since Adam divides by the gradients' size. What does is to compute each gradient where the weights will be when it
// arrives, and momentum foretells that only if its horizon, 1/(1-beta1), is much longer than the delay.
type damping struct {
	optimizer optim.Config // with the longer momentum
	lead      float64      // the look-ahead, as a multiple of the usual staleness
	warmup    float64      // updates over which the rate rises, while the momentum fills
	rate      float64      // the factor of the rate after those
}

const (
	horizonPerDelay = 16
	horizonsPerRun  = 8  // at least, so that a short run has time to learn
	fullRateDelay   = 12 // beyond which a delayed run's rate falls in proportion
)

// dampingFor returns the damping of a run of so many updates, whose gradients are usually delay updates old.
// Betas that the user has chosen stay as they are.
func dampingFor(a *Asynchrony, optimizer optim.Config, delay, updates int) damping {
	d := damping{optimizer: optimizer, lead: truth(a.LookAhead), rate: 1}
	pushesGradients := a.Mode == "async" || a.Mode == "delayed"
	isUsualAdam := optimizer.Rule() == simd.Adam && optimizer.Betas == optim.Defaults(optimizer.Name).Betas
	if !a.LookAhead || !pushesGradients || !isUsualAdam || delay < 2 {
		return d
	}
	horizon := float64(min(horizonPerDelay*delay, updates/horizonsPerRun))
	// A first moment that outlasted the second would make the steps grow without bound.
	beta1 := min(1-1/horizon, optimizer.Betas[1])
	if beta1 <= optimizer.Betas[0] {
		return d
	}
	d.optimizer.Betas[0] = beta1
	d.lead = 2 // looking past the point of arrival brakes an oscillation
	d.warmup = horizon
	if a.Mode == "delayed" { // async's own scaling already falls with the staleness
		d.rate = min(1, fullRateDelay/float64(delay))
	}
	return d
}

// rateFactor returns what multiplies the rate of the update that follows some earlier ones.
func (d *damping) rateFactor(earlier int) float64 {
	return d.rate * min(1, float64(earlier+1)/max(d.warmup, 1))
}
