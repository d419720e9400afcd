package model

import (
	"fmt"
	"slices"
	"sync"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A Predictor runs a network forward over rows [lo, hi) of a set. Several goroutines may use it at once.
type Predictor interface {
	// Predict writes each row's class and its [schema.Values], where those slices are not nil.
	// It returns the first row whose outputs overflowed, or -1.
	Predict(set *sampler.Set, lo, hi, threads int, classes []int, values []float64) (overflow int)
	// Score compares the predictions with the targets. It also adds the rows to the tally, unless that is nil.
	Score(set *sampler.Set, lo, hi, threads int, tally *quality.Tally) kernels.Score
}

// Overflow returns the error for a row, counted from 0, whose outputs overflowed.
func Overflow(row int) error {
	return fmt.Errorf("the prediction for row %d is not finite; look for extreme values in it", row+1)
}

// Predictor returns one for the model, in the precision that it is stored in.
func (m *Model) Predictor() (Predictor, error) {
	switch {
	case m.IsInteger():
		return m.integerPredictor()
	case m.Element() == simd.Float64:
		return predictorOf[float64](m)
	}
	return predictorOf[float32](m)
}

func predictorOf[T simd.Float](m *Model) (Predictor, error) {
	net, all, err := FoldedWeightsOf[T](m)
	if err != nil {
		return nil, err
	}
	if len(all) == 1 {
		return NewPredictor(net, m.Schema, all[0])
	}
	p := newPredictor(net, m.Schema, func(o kernels.Options) (Forwarder[T], error) { return openEnsemble(net, all, o) })
	p.least = max(p.least/len(all), 16)
	return p, checkISA()
}

// FoldedWeightsOf returns each member's weights as a pass reads them, and the plain net whose layout they are in.
func FoldedWeightsOf[T simd.Float](m *Model) (net kernels.Net, all [][]T, err error) {
	all, err = m.EachMember(func(member *Model) ([]T, error) {
		weights, err := WeightsOf[T](member)
		net, weights = cpu.Fold(m.Net, weights)
		return weights, err
	})
	return net, all, err
}

// openEnsemble returns a device for the members that have these weights. The first loads the inputs of all.
func openEnsemble[T simd.Float](net kernels.Net, all [][]T, o kernels.Options) (Forwarder[T], error) {
	var leader *cpu.Device[T]
	var members []cpu.Member[T]
	for _, weights := range all {
		device, err := cpu.New(net, kernels.Parameters[T]{W: weights}, o)
		if err != nil {
			return nil, err
		}
		if leader == nil {
			leader = device
			members = append(members, device)
		} else {
			members = append(members, device.Follow(leader))
		}
	}
	return cpu.NewEnsemble(net, members, o.Capacity)
}

type predictor[T simd.Float] struct {
	schema  *schema.Schema
	outputs int
	options kernels.Options
	least   int // rows that repay another thread
	open    func(kernels.Options) (Forwarder[T], error)
	runners sync.Pool
}

// A Forwarder is the part of a [cpu.Device] that predicts.
type Forwarder[T simd.Float] interface {
	Load(samples *kernels.Samples, batch kernels.Batch, n int) int
	Forward() (loss float64, outputs simd.Matrix[T])
	Softmax() simd.Matrix[T]
	Position(i int) (position, row int)
}

// A runner is a device for one goroutine at a time.
type runner[T simd.Float] struct {
	Forwarder[T]
	order   sampler.Order
	entries int
}

// NewPredictor returns a predictor that reads weights, which are in the net's layout, whenever it runs.
func NewPredictor[T simd.Float](net kernels.Net, schema *schema.Schema, weights []T) (Predictor, error) {
	parameters := kernels.Parameters[T]{W: weights}
	open := func(o kernels.Options) (Forwarder[T], error) { return cpu.New(net, parameters, o) }
	return newPredictor(net, schema, open), checkISA()
}

// PredictorOn returns a predictor that uses one device. Only the device's goroutine may call it, with one thread.
func PredictorOn[T simd.Float](device Forwarder[T], net kernels.Net, schema *schema.Schema) Predictor {
	return newPredictor(net, schema, func(kernels.Options) (Forwarder[T], error) { return device, nil })
}

// checkISA returns the one error that making a device can have.
func checkISA() error {
	_, err := simd.Chosen()
	return err
}

// PredictorOptions returns those of each thread's device.
func PredictorOptions[T simd.Float](net kernels.Net) kernels.Options {
	const mostRows, mostBytes, usualEntries = 256, 4 << 20, 64
	o := kernels.Options{Capacity: 1, Entries: usualEntries, Threads: 1, Forward: true}
	for least := cpu.Bytes[T](net, o); o.Capacity < mostRows && cpu.Bytes[T](net, o)-least < mostBytes/2; {
		o.Capacity, o.Entries = 2*o.Capacity, 2*o.Entries
	}
	return o
}

// RowWork returns about how many multiplications take as long as predicting one row on a CPU.
func RowWork(net kernels.Net) int {
	const rowsInABag = 256 // counted high, since a table's rows are slower to read
	work := net.Parameters()
	if net.EmbeddingBag != nil {
		work += (rowsInABag - net.Widths[0]) * net.Widths[1]
	}
	return work
}

func newPredictor[T simd.Float](
	net kernels.Net, schema *schema.Schema, open func(kernels.Options) (Forwarder[T], error),
) *predictor[T] {
	const leastWork = 1 << 23
	return &predictor[T]{
		schema:  schema,
		outputs: schema.OutputWidth(),
		options: PredictorOptions[T](net),
		least:   max(leastWork/RowWork(net), 16),
		open:    open,
	}
}

func (p *predictor[T]) runnerFor(set *sampler.Set) *runner[T] {
	o := p.options
	if set.Sparse != nil {
		o.Entries = max(o.Entries, set.Sparse.Longest*p.schema.Bags())
	}
	r, _ := p.runners.Get().(*runner[T])
	if r == nil || r.entries < o.Entries {
		device, _ := p.open(o) // see checkISA
		r = &runner[T]{Forwarder: device, entries: o.Entries}
	}
	r.order = set.InOrder()
	return r
}

// run visits each batch's outputs, from threads that each have a run of the rows.
func (p *predictor[T]) run(
	set *sampler.Set, lo, hi, threads int,
	visit func(thread int, r *runner[T], n int, loss float64, outputs simd.Matrix[T]),
) {
	threads = max(1, min(threads, (hi-lo)/p.least))
	work := func(thread int) {
		r, end := p.runnerFor(set), lo+(hi-lo)*(thread+1)/threads
		defer p.runners.Put(r)
		for r.order.Start = lo + (hi-lo)*thread/threads; r.order.Start < end; {
			n := r.Load(&set.Samples, &r.order, end-r.order.Start)
			loss, outputs := r.Forward()
			visit(thread, r, n, loss, outputs)
			r.order.Start += n
		}
	}
	var others sync.WaitGroup
	for thread := 1; thread < threads; thread++ {
		others.Go(func() { work(thread) })
	}
	work(0)
	others.Wait()
}

func (p *predictor[T]) Predict(set *sampler.Set, lo, hi, threads int, classes []int, values []float64) int {
	width, overflows := p.schema.ValueWidth(), slices.Repeat([]int{hi}, threads)
	p.run(set, lo, hi, threads, func(thread int, r *runner[T], n int, _ float64, outputs simd.Matrix[T]) {
		finals := outputs
		if values != nil && p.schema.Loss == kernels.CrossEntropy {
			finals = r.Softmax()
		}
		for i := range n {
			position, row := r.Position(i)
			at, predicted := r.order.Start-lo+position, outputs.Row(i, p.outputs)
			if !Finite(predicted) {
				overflows[thread] = min(overflows[thread], lo+at)
			}
			if classes != nil {
				classes[at] = schema.Class(predicted)
			}
			if values != nil && p.schema.IsChess() {
				values[at] = schema.Centipawns(set, row, float64(predicted[0]))
			} else if values != nil {
				schema.Values(p.schema, values[at*width:at*width], finals.Row(i, p.outputs))
			}
		}
	})
	if first := slices.Min(overflows); first < hi {
		return first
	}
	return -1
}
