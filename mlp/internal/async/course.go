package async

import (
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// A Course is the steps that one call of Serve and Work gets through: all of a run's, or those of a stream's window.
// Any worker may take any of them.
type Course interface {
	// End returns the step after the last.
	End() int
	// Batch returns the n samples of a step. The batch lasts until the next call.
	Batch(step int) (samples *kernels.Samples, batch kernels.Batch, n int)
	// Rate returns the learning rate after so many steps, and EndsEpoch reports whether an epoch ends with them.
	Rate(steps int) float64
	EndsEpoch(steps int) bool
}

// A WholeCourse is that of a training set in memory.
type WholeCourse struct {
	Schedule *plan.Schedule
	// Samples are the training set, and Order returns an epoch's order of them from a position on.
	Samples *kernels.Samples
	Order   func(epoch, start int) sampler.Order

	order sampler.Order
}

// End implements [Course].
func (c *WholeCourse) End() int { return c.Schedule.LastStep }

// Batch implements [Course].
func (c *WholeCourse) Batch(step int) (*kernels.Samples, kernels.Batch, int) {
	epoch, start, n := c.Schedule.BatchOf(step)
	c.order = c.Order(epoch, start)
	return c.Samples, &c.order, n
}

// Rate implements [Course].
func (c *WholeCourse) Rate(steps int) float64 { return c.Schedule.Rate(plan.Position{Step: steps}) }

// EndsEpoch implements [Course].
func (c *WholeCourse) EndsEpoch(steps int) bool {
	return c.Schedule.EndsEpoch(plan.Position{Step: steps})
}
