package cuda

import "github.com/convoy/convoy/kernels"

// forwardSome takes as many of the first n rows of a batch forward as there is room for, and returns how many.
func (d *Device[T]) forwardSome(f *feed, batch kernels.Batch, n int) int {
	_, order := passOf(batch)
	d.flush()
	d.nextStaging(f)
	n = d.fill(batch, order, min(n, d.room))
	d.deliver(0, 1)
	d.Training = 0
	d.forwardPass()
	record(d.staging.done, d.compute)
	return n
}

// Score adds up the first n rows of a batch of any size. Take the training [Device.Loss] first.
func (d *Device[T]) Score(samples *kernels.Samples, batch kernels.Batch, n int) kernels.Score {
	pass, _ := passOf(batch)
	f := d.feedOf(samples, pass)
	for rest := (kernels.Rest{Batch: batch}); rest.First < n; {
		rest.First += d.forwardSome(f, &rest, n-rest.First)
		d.score()
	}
	s := d.takeTally().Score
	return kernels.Score{Rows: float64(n), Loss: s.Loss, Correct: s.Correct, SquaredError: s.SquaredError}
}
