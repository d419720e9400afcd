package async

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A rowLister finds the rows of a table that batches read, before the device has them.
type rowLister[T simd.Float] struct {
	selection *kernels.Selection[T]
	rest      kernels.Rest
	scratch   []float64
	rows      []int32
}

// listedAtOnce is the most samples whose bags a rowLister holds.
const listedAtOnce = 4096

func newRowLister[T simd.Float](e *Exchange[T]) *rowLister[T] {
	options := e.Device.OptionsFor(min(e.Plan.LargestBatch, listedAtOnce))
	options.Threads = 1
	return &rowLister[T]{selection: kernels.NewSelection[T](e.Plan.Net, &options, nil)}
}

// add lists the rows of a batch's first n samples.
func (l *rowLister[T]) add(samples *kernels.Samples, batch kernels.Batch, n int) {
	l.rest = kernels.Rest{Batch: batch}
	for l.rest.First < n {
		chosen := l.selection.Choose(samples, &l.rest, n-l.rest.First)
		l.scratch = l.selection.Expand(samples.Sparse, 0, chosen, l.scratch)
		l.selection.Invert(0, 1, func(int) {})
		l.rows = append(l.rows, l.selection.Touched...)
		l.rest.First += chosen
	}
}

// take returns, in order, the rows that were listed since its last call. They last until the next add.
func (l *rowLister[T]) take() []int32 {
	rows := l.rows
	l.rows = rows[:0]
	slices.Sort(rows)
	return slices.Compact(rows)
}
