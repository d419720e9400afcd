package suite

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// InOrder is the batch of the first rows.
type InOrder struct{}

// Rows implements [kernels.Batch].
func (InOrder) Rows(dst []int, position int) {
	for i := range dst {
		dst[i] = position + i
	}
}

// A Problem is a net with random weights, and samples. Its values are the same in either precision.
type Problem[T simd.Float] struct {
	Net        kernels.Net
	Layout     *kernels.Layout
	Parameters kernels.Parameters[T]
	used       []int // the places of the layout that are not padding, in an order that does not depend on T
	Samples    kernels.Samples
}

// NewProblem returns one with this many samples.
func NewProblem[T simd.Float](net kernels.Net, rows int) *Problem[T] {
	random, layout := rand.New(rand.NewPCG(1, uint64(rows))), kernels.NewLayout[T](net)
	p := &Problem[T]{Net: net, Layout: layout}
	p.Parameters = kernels.Parameters[T]{W: simd.Alloc[T](layout.Size), M: simd.Alloc[T](layout.Size), V: simd.Alloc[T](layout.Size)}
	for l, panels := range layout.Layers {
		for row := range net.Widths[l] + 1 {
			for _, panel := range panels {
				for j := range panel.Used {
					at := panel.Offset + row*panel.Stride + j
					p.used, p.Parameters.W[at] = append(p.used, at), T(float32(random.NormFloat64()/math.Sqrt(float64(net.Widths[l]))))
				}
			}
		}
	}
	table := func(columns int, value func() float64) (simd.Table, *simd.Scaling) {
		t := simd.NewTable(simd.Float32, rows, columns)
		for i := range rows * columns {
			t.Set(0, i, value())
		}
		return t, simd.NewScaling(make([]float64, columns), slices.Repeat([]float64{1}, columns))
	}
	p.Samples.X, p.Samples.XScale = table(net.Widths[0], func() float64 { return max(0, random.NormFloat64()) })
	if outputs := net.Widths[net.Layers()]; net.Loss == kernels.CrossEntropy {
		p.Samples.Y, p.Samples.YScale = table(1, func() float64 { return float64(random.IntN(outputs)) })
	} else {
		p.Samples.Y, p.Samples.YScale = table(outputs, random.Float64)
	}
	return p
}

// Load makes all the samples a device's batch.
func (p *Problem[T]) Load(d kernels.Device[T]) { d.Load(&p.Samples, InOrder{}, p.Samples.X.Rows) }

// Gradient returns the loss of all the samples, and their gradient, which it takes in about this many pieces.
func (p *Problem[T]) Gradient(d kernels.Device[T], pieces int) (loss float64, gradient []T) {
	p.Load(d)
	d.Backpropagate(nil)
	loss, _ = d.Loss()
	gradient, cuts := slices.Repeat([]T{T(math.NaN())}, p.Layout.Size), p.Layout.Cut(pieces)
	for i, hi := range cuts[1:] {
		d.Gradient(gradient[cuts[i]:hi], cuts[i], hi)
	}
	return loss, gradient
}
