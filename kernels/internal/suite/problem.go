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
	rank       int
	dropout    kernels.Dropout
}

// NewProblem returns one with this many samples.
func NewProblem[T simd.Float](net kernels.Net, rows int) *Problem[T] {
	random := rand.New(rand.NewPCG(1, uint64(rows)))
	p := &Problem[T]{Net: net}
	p.draw(random, kernels.NewLayout[T](net))
	table := func(columns int, value func() float64) (simd.Table, *simd.Scaling) {
		t := simd.NewTable(simd.Float32, rows, columns)
		for i := range rows * columns {
			t.Set(0, i, value())
		}
		return t, simd.NewScaling(make([]float64, columns), slices.Repeat([]float64{1}, columns))
	}
	p.Samples.X, p.Samples.XScale = table(net.Widths[0], func() float64 { return max(0, random.NormFloat64()) })
	if net.EmbeddingBag != nil {
		p.Samples.Sparse = randomBags(random, net, rows)
	}
	p.Samples.Variant = func(row int) int { return row * row % max(net.Variants, 1) } // which leaves some unused
	outputs := net.Widths[net.Layers()]
	if net.Loss == kernels.CrossEntropy {
		p.Samples.Y, p.Samples.YScale = table(1, func() float64 { return float64(random.IntN(outputs)) })
	} else {
		p.Samples.Y, p.Samples.YScale = table(outputs, random.Float64)
	}
	return p
}

// draw fills the parameters at random.
func (p *Problem[T]) draw(random *rand.Rand, layout *kernels.Layout) {
	p.Layout, p.used = layout, nil
	p.Parameters.State = simd.State[T]{
		W: simd.Alloc[T](layout.Size), M: simd.Alloc[T](layout.Size), V: simd.Alloc[T](layout.Size),
	}
	for l, panels := range layout.Layers {
		shape := layout.Shapes[l]
		spread := 1 / math.Sqrt(float64(shape.In))
		if shape.Table {
			spread = 0.3
		}
		for row := range panels[0].Rows {
			for _, panel := range panels {
				for j := 0; j < panel.Used && (row > 0 || !shape.Unbiased); j++ {
					at := panel.Offset + row*panel.Stride + j
					p.used, p.Parameters.W[at] = append(p.used, at), T(float32(spread*random.NormFloat64()))
				}
			}
		}
	}
}

// adapt makes the weights a base, and the parameters adapters of this rank, if it is not 0.
func (p *Problem[T]) adapt(rank int) *Problem[T] {
	p.rank = rank
	if rank > 0 {
		p.Parameters.Base = p.Parameters.W
		p.draw(rand.New(rand.NewPCG(3, 4)), kernels.AdapterLayout[T](p.Net, rank, nil))
	}
	return p
}

// randomBags has empty bags, and repeats within a bag. It leaves the last input unused. A net with one bag gets values.
func randomBags(random *rand.Rand, net kernels.Net, rows int) *kernels.Sparse {
	inputs, values := make([][]int32, rows), make([][]float64, rows)
	s := &kernels.Sparse{
		Valued: net.EmbeddingBag.Bags == 1,
		Length: func(row int) int { return len(inputs[row]) / net.EmbeddingBag.Bags },
	}
	for row := range rows {
		for range net.EmbeddingBag.Bags * random.IntN(7) {
			inputs[row] = append(inputs[row], random.Int32N(int32(max(net.Widths[0]-1, 1))))
			values[row] = append(values[row], float64(float32(random.NormFloat64())))
		}
		s.Longest, s.Total = max(s.Longest, s.Length(row)), s.Total+s.Length(row)
	}
	s.Expand = func(row int, index []int32, factors []float64) {
		copy(index, inputs[row])
		if s.Valued {
			copy(factors, values[row])
		}
	}
	return s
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
