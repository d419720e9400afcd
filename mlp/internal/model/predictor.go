package model

import (
	"fmt"
	"slices"
	"sync"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/data"
)

// A Predictor runs a network forward over rows [lo, hi) of a set. Several goroutines may use it at once.
type Predictor interface {
	// Predict writes each row's class and its [data.Values], where those slices are not nil.
	// It returns the first row whose outputs overflowed, or -1.
	Predict(set *data.Set, lo, hi, threads int, classes []int, values []float64) (overflow int)
	// Score compares the predictions with the targets.
	Score(set *data.Set, lo, hi, threads int) kernels.Score
}

// Overflow returns the error for a row, counted from 0, whose outputs overflowed.
func Overflow(row int) error {
	return fmt.Errorf("the prediction for row %d is not finite; look for extreme values in it", row+1)
}

// Predictor returns one for the model, in the precision that it is stored in.
func (m *Model) Predictor() (Predictor, error) {
	if m.Element() == simd.Float64 {
		return predictorOf[float64](m)
	}
	return predictorOf[float32](m)
}

func predictorOf[T simd.Float](m *Model) (Predictor, error) {
	weights := simd.Alloc[T](kernels.NewLayout[T](m.Net).Size)
	if err := Pack(m, "", weights); err != nil {
		return nil, err
	}
	return NewPredictor(m.Net, m.Schema, weights)
}

type predictor[T simd.Float] struct {
	schema   *data.Schema
	outputs  int
	capacity int
	least    int // rows that repay another thread
	runners  sync.Pool
}

// A runner is a device for one goroutine at a time.
type runner[T simd.Float] struct {
	device *cpu.Device[T]
	order  data.Order
	rows   []int
}

// NewPredictor returns a predictor that reads weights, which are in the net's layout, whenever it runs.
func NewPredictor[T simd.Float](net kernels.Net, schema *data.Schema, weights []T) (Predictor, error) {
	const mostRows, mostBytes, leastWork = 256, 16 << 20, 1 << 23
	p := &predictor[T]{schema: schema, outputs: schema.OutputWidth(), least: max(leastWork/len(weights), 16)}
	p.capacity = min(max(mostBytes/cpu.Bytes[T](net), 1), mostRows)
	p.runners.New = func() any {
		device, _ := cpu.New(net, kernels.Parameters[T]{W: weights}, kernels.Options{Capacity: p.capacity, Threads: 1}) // its one failure is returned below
		return &runner[T]{device: device, rows: make([]int, p.capacity)}
	}
	_, err := simd.Chosen()
	return p, err
}

// run visits each batch's outputs, from threads that each have a run of the rows.
func (p *predictor[T]) run(set *data.Set, lo, hi, threads int, visit func(thread int, r *runner[T], n int, loss float64, outputs simd.Matrix[T])) {
	threads = max(1, min(threads, (hi-lo)/p.least))
	work := func(thread int) {
		r := p.runners.Get().(*runner[T])
		defer p.runners.Put(r)
		r.order = set.InOrder()
		end := lo + (hi-lo)*(thread+1)/threads
		for r.order.Start = lo + (hi-lo)*thread/threads; r.order.Start < end; r.order.Start += p.capacity {
			n := min(p.capacity, end-r.order.Start)
			r.device.Load(&set.Samples, &r.order, n)
			loss, outputs := r.device.Forward()
			visit(thread, r, n, loss, outputs)
		}
	}
	var others sync.WaitGroup
	for thread := 1; thread < threads; thread++ {
		others.Go(func() { work(thread) })
	}
	work(0)
	others.Wait()
}

func (p *predictor[T]) Predict(set *data.Set, lo, hi, threads int, classes []int, values []float64) int {
	width, overflows := p.schema.ValueWidth(), slices.Repeat([]int{hi}, threads)
	p.run(set, lo, hi, threads, func(thread int, r *runner[T], n int, _ float64, outputs simd.Matrix[T]) {
		finals := outputs
		if values != nil && p.schema.Loss == kernels.CrossEntropy {
			finals = r.device.Softmax()
		}
		for i := range n {
			at, row := r.order.Start-lo+i, outputs.Row(i, p.outputs)
			if !Finite(row) {
				overflows[thread] = min(overflows[thread], lo+at)
			}
			if classes != nil {
				classes[at] = data.Class(row)
			}
			if values != nil {
				data.Values(p.schema, values[at*width:at*width], finals.Row(i, p.outputs))
			}
		}
	})
	if first := slices.Min(overflows); first < hi {
		return first
	}
	return -1
}

func (p *predictor[T]) Score(set *data.Set, lo, hi, threads int) (total kernels.Score) {
	scores := make([]kernels.Score, threads)
	p.run(set, lo, hi, threads, func(thread int, r *runner[T], n int, loss float64, outputs simd.Matrix[T]) {
		s := kernels.Score{Rows: float64(n), Loss: loss}
		r.order.Rows(r.rows[:n], 0)
		var values []float64
		for i, row := range r.rows[:n] {
			predicted := outputs.Row(i, p.outputs)
			if p.schema.Loss == kernels.CrossEntropy {
				s.Correct += truth(data.Class(predicted) == int(set.Y.At(row, 0)))
				continue
			}
			values = data.Values(p.schema, values[:0], predicted)
			for j, value := range values[len(values)-p.outputs:] {
				target := set.Y.At(row, j)
				s.Correct += truth((predicted[j] > 0) == (target > 0.5)) / float64(p.outputs)
				s.SquaredError += (value - target) * (value - target) / float64(p.outputs)
			}
		}
		scores[thread].Add(s)
	})
	for _, s := range scores {
		total.Add(s)
	}
	return total
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
