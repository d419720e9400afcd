package kernels

// A Shuffle is the order of one pass over a set of rows. Package data defines what its numbers mean.
type Shuffle struct {
	Key                 uint64
	Start               int32 // the position of the batch's first sample
	Rows, Block, Window int32 // a Window of 0 is the set's own order
}

// A Pass is a batch whose rows a device can work out for itself.
type Pass interface {
	Batch
	Shuffle() Shuffle
	// Set returns the batch of all the set's rows, in their own order. It is the same for every pass over some samples.
	Set() Batch
}
