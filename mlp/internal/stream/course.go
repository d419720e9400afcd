package stream

import (
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// A Course is the steps of the current window, for workers that take them in any order. Each is one column.
// It implements the interface of that name in package async.
type Course struct {
	stream   *Stream
	schedule plan.Schedule
	at       sampler.Place
	first    int // the step of the window's first column
	hand     sampler.Hand
}

// Course returns that of the current window, in which a run of so many steps has done some columns.
// It is not collective.
func (s *Stream) Course(schedule plan.Schedule, at sampler.Place, steps int) *Course {
	at.Columns = s.Deal.Columns
	return &Course{stream: s, schedule: schedule, at: at, first: steps - at.Column}
}

// End returns the step after the last.
func (c *Course) End() int { return min(c.first+c.at.Columns, c.schedule.MostSteps) }

// Batch returns the n samples of a step. The batch lasts until the next call.
func (c *Course) Batch(step int) (samples *kernels.Samples, batch kernels.Batch, n int) {
	c.hand = c.stream.Deal.Hand(step-c.first, 1)
	return c.stream.Samples(), &c.hand, c.hand.Samples()
}

// Rate returns the learning rate after so many steps.
func (c *Course) Rate(steps int) float64 {
	at, layout := c.at, &c.stream.Layout
	at.Column = steps - c.first
	return c.schedule.Rate(plan.Position{Step: steps, Samples: layout.Progress(at, layout.Rows)})
}

// EndsEpoch reports whether one ends after so many steps.
func (c *Course) EndsEpoch(steps int) bool {
	return steps == c.first+c.at.Columns && c.at.Window == c.stream.Layout.Windows-1
}
