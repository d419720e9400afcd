// Package batch decides how many samples run at once: it splits a step that does not fit
// into micro-batches, finds a batch size by throughput, and shares a batch among uneven ranks.
package batch

import (
	"errors"
	"runtime/debug"
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Device takes batches of any size.
// It runs one that its inner device has no room for in parts, and adds up their gradients.
type Device[T simd.Float] struct {
	kernels.Device[T]
	// Capacity is the samples that the inner device has room for.
	Capacity int
	// Refused counts the times that it could not be opened for want of memory.
	Refused int
	// OnPart, if set, is called after each part of a step.
	OnPart func()

	open   func(capacity int) (kernels.Device[T], error)
	layout *kernels.Layout

	samples  *kernels.Samples
	rest     kernels.Rest
	n, taken int
	split    bool

	loss           float64
	sound, pending int // steps; those pending are still in the inner device's count
	failed         bool

	dense, piece []T // the sum past the table, and room for a piece of a part's
	cuts         []int
	table        simd.Rows[T] // the sum of its rows
	ranges       [1]simd.Rows[T]
	parts        [][]T
	merger       *simd.Merger[T]
}

// NewDevice returns one that is not open yet. The layout is that of the parameters.
func NewDevice[T simd.Float](layout *kernels.Layout, open func(capacity int) (kernels.Device[T], error)) *Device[T] {
	return &Device[T]{open: open, layout: layout, merger: simd.NewMerger[T]()}
}

// Resize replaces the inner device between steps, keeping its parameters.
// While memory runs out, it halves the capacity.
func (d *Device[T]) Resize(capacity int) error {
	if d.Device != nil {
		d.settle()
		if d.failed { // a new device would go on updating
			return nil
		}
		d.Fetch()
		d.Close()
		d.Device = nil
		debug.FreeOSMemory()
	}
	for lastTry := false; ; capacity, lastTry = (capacity+1)/2, capacity == 1 {
		inner, err := d.open(capacity)
		if err == nil {
			d.Device, d.Capacity = inner, capacity
			return nil
		} else if lastTry || !errors.Is(err, memory.ErrExhausted) {
			return err
		}
		d.Refused++
	}
}

// Load implements [kernels.Device], and takes all the samples.
func (d *Device[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	d.samples = samples
	d.rest.Batch = batch
	d.n = n
	d.taken = d.Device.Load(samples, batch, n)
	d.split = d.taken < n
	return n
}

// InParts reports whether the current batch runs in parts, whose gradients are added up on the host.
func (d *Device[T]) InParts() bool { return d.split }

// Backpropagate implements [kernels.Device].
func (d *Device[T]) Backpropagate(await func(n int)) {
	if !d.split {
		d.pending++
		d.Device.Backpropagate(await)
		return
	}
	d.settle()
	parts := 0
	for d.rest.First = 0; ; d.taken = d.Device.Load(d.samples, &d.rest, d.n-d.rest.First) {
		d.Device.Backpropagate(await)
		d.accumulate(parts == 0)
		if d.OnPart != nil {
			d.OnPart()
		}
		parts, d.rest.First = parts+1, d.rest.First+d.taken
		if d.rest.First == d.n {
			break
		}
	}
	loss, sound := d.Device.Loss()
	d.loss, d.failed = d.loss+loss, d.failed || sound < parts
	if !d.failed {
		d.sound++
	}
}

func (d *Device[T]) settle() {
	loss, sound := d.Device.Loss()
	d.loss += loss
	d.sound += sound
	d.failed = d.failed || sound < d.pending
	d.pending = 0
}

// Loss implements [kernels.Device].
func (d *Device[T]) Loss() (sum float64, sound int) {
	d.settle()
	sum = d.loss
	sound = d.sound
	d.loss = 0
	d.sound = 0
	return sum, sound
}

// pieceElements is about how much of a part's gradient is added at a time.
const pieceElements = 1 << 16

// SplitBytes returns the memory that splitting takes, for steps that touch this many rows of a table.
func SplitBytes[T simd.Float](layout *kernels.Layout, touched int) int {
	table := layout.Table()
	dense := simd.Allocated[T](layout.Size - table.End())
	rows := simd.Allocated[T](touched * table.Stride)
	return dense + 2*rows + simd.Allocated[T](2*pieceElements)
}

func (d *Device[T]) accumulate(first bool) {
	start := d.layout.Table().End()
	if d.cuts == nil {
		d.dense, d.cuts = simd.Alloc[T](d.layout.Size-start), d.layout.CutDense(pieceElements)
	}
	for i, hi := range d.cuts[1:] {
		lo := d.cuts[i]
		sum := d.dense[d.cuts[i]-start : hi-start]
		if first {
			d.Device.Gradient(sum, lo, hi)
		} else {
			d.piece = slices.Grow(d.piece[:0], hi-lo)[:hi-lo]
			d.Device.Gradient(d.piece, lo, hi)
			simd.Combine(d.merger.Combiner, simd.Sum, sum, sum, sum, d.piece)
		}
	}
	if start == 0 {
		return
	}
	if first {
		d.merger.Clear()
	}
	d.table = d.merger.Add(d.Device.TableGradient())
}

// TableGradient implements [kernels.Device].
func (d *Device[T]) TableGradient() simd.Rows[T] {
	if d.split {
		return d.table
	}
	return d.Device.TableGradient()
}

// inTable returns the sum's rows in a range, and where the rest of the range starts.
func (d *Device[T]) inTable(lo, hi int) (rows []simd.Rows[T], rest int) {
	table := d.layout.Table()
	if lo >= table.End() {
		return nil, lo
	}
	rest = min(hi, table.End())
	d.ranges[0] = d.table.Within(lo/table.Stride, rest/table.Stride)
	return d.ranges[:], rest
}

func (d *Device[T]) denseSum(lo, hi int) []T {
	start := d.layout.Table().End()
	return d.dense[max(lo-start, 0):max(hi-start, 0)]
}

// Gradient implements [kernels.Device].
func (d *Device[T]) Gradient(dst []T, lo, hi int) {
	if !d.split {
		d.Device.Gradient(dst, lo, hi)
		return
	}
	rows, rest := d.inTable(lo, hi)
	copy(dst[rest-lo:], d.denseSum(rest, hi))
	if rows != nil {
		rows[0].Scatter(dst)
	}
}

// Update implements [kernels.Device]. In a table's range, it takes one part.
func (d *Device[T]) Update(step *simd.Step, lo, hi int, parts [][]T) {
	if d.split {
		if own := slices.IndexFunc(parts, func(part []T) bool { return part == nil }); own >= 0 {
			rows, rest := d.inTable(lo, hi)
			if rows != nil {
				d.UpdateTable(step, rows)
			}
			d.parts = append(d.parts[:0], parts...)
			lo = rest
			parts = d.parts
			d.parts[own] = d.denseSum(rest, hi)
		}
	}
	d.Device.Update(step, lo, hi, parts)
}
