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
	if knots := m.knots(); knots != nil {
		return knottedPredictor(net, all, m.Schema, knots), checkISA()
	}
	var quantiser *kernels.Quantiser
	if m.Net.Quantisers != nil && m.Net.EmbeddingBag != nil {
		quantiser = &m.Net.Quantisers[0]
	}
	return packedPredictor(net, all, m.Schema, quantiser), checkISA()
}

// packedPredictor takes a folded net, each member's weights, and the quantiser that any table had.
func packedPredictor[T simd.Float](
	net kernels.Net, all [][]T, s *schema.Schema, quantiser *kernels.Quantiser,
) *predictor[T] {
	var members []*cpu.PackedWeights[T]
	for _, weights := range all {
		members = append(members, cpu.Pack(net, weights, quantiser))
	}
	p := newPredictor(net, s, func(o kernels.Options) (Forwarder[T], error) { return openPacked(net, members, o) })
	p.least = max(p.least/len(all), 16)
	return p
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

// openPacked returns a device for the members that have these weights.
func openPacked[T simd.Float](net kernels.Net, all []*cpu.PackedWeights[T], o kernels.Options) (Forwarder[T], error) {
	leader, err := cpu.NewPacked(net, all[0], o)
	if err != nil || len(all) == 1 {
		return leader, err
	}
	members := []cpu.Member[T]{leader}
	for _, weights := range all[1:] {
		members = append(members, leader.Follower(weights))
	}
	return cpu.NewEnsemble(net, members, o.Capacity)
}

type predictor[T simd.Float] struct {
	schema   *schema.Schema
	outputs  int
	options  kernels.Options
	reorders bool // a device sorts its samples by variant
	least    int  // rows that repay another thread
	open     func(kernels.Options) (Forwarder[T], error)
	runners  sync.Pool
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
	places  []int // of the current samples, among the results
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
		schema:   schema,
		outputs:  schema.OutputWidth(),
		options:  PredictorOptions[T](net),
		reorders: net.Variants > 1,
		least:    max(leastWork/RowWork(net), 16),
		open:     open,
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
func (p *predictor[T]) run(set *sampler.Set, lo, hi, threads int, visit visitor[T]) {
	var others sync.WaitGroup
	for thread := 1; thread < threads; thread++ {
		others.Go(func() { p.runShare(set, lo, hi, thread, threads, visit) })
	}
	p.runShare(set, lo, hi, 0, threads, visit)
	others.Wait()
}

type visitor[T simd.Float] func(thread int, r *runner[T], n int, loss float64, outputs simd.Matrix[T])

// threadsFor returns how many of these threads some rows repay.
func (p *predictor[T]) threadsFor(rows, threads int) int { return max(1, min(threads, rows/p.least)) }

func (p *predictor[T]) runShare(set *sampler.Set, lo, hi, thread, threads int, visit visitor[T]) {
	r, end := p.runnerFor(set), lo+(hi-lo)*(thread+1)/threads
	defer p.runners.Put(r)
	for r.order.Start = lo + (hi-lo)*thread/threads; r.order.Start < end; {
		n := r.Load(&set.Samples, &r.order, end-r.order.Start)
		loss, outputs := r.Forward()
		visit(thread, r, n, loss, outputs)
		r.order.Start += n
	}
}

func (p *predictor[T]) Predict(set *sampler.Set, lo, hi, threads int, classes []int, values []float64) int {
	threads = p.threadsFor(hi-lo, threads)
	first := hi
	if threads == 1 { // which allocates nothing
		p.runShare(set, lo, hi, 0, 1, func(_ int, r *runner[T], n int, _ float64, outputs simd.Matrix[T]) {
			first = p.interpret(set, r, outputs, n, lo, classes, values, first)
		})
	} else {
		overflows := slices.Repeat([]int{hi}, threads)
		p.run(set, lo, hi, threads, func(thread int, r *runner[T], n int, _ float64, outputs simd.Matrix[T]) {
			overflows[thread] = p.interpret(set, r, outputs, n, lo, classes, values, overflows[thread])
		})
		first = slices.Min(overflows)
	}
	if first < hi {
		return first
	}
	return -1
}

// interpret writes a batch's classes and values, in slices that start with row lo.
// It returns the first row that has overflowed, which may be the one that it is given.
func (p *predictor[T]) interpret(
	set *sampler.Set, r *runner[T], outputs simd.Matrix[T], n, lo int, classes []int, values []float64, overflow int,
) int {
	r.places = slices.Grow(r.places[:0], n)[:n]
	for i := range r.places {
		position := i
		if p.reorders {
			position, _ = r.Position(i)
		}
		r.places[i] = r.order.Start - lo + position
	}
	for i, at := range r.places {
		predicted := outputs.Row(i, p.outputs)
		if !Finite(predicted) {
			overflow = min(overflow, lo+at)
		}
		if classes != nil {
			classes[at] = schema.Class(predicted)
		}
	}
	width := p.schema.ValueWidth()
	switch {
	case values == nil:
	case p.schema.IsChess():
		for i, at := range r.places {
			_, row := r.Position(i)
			values[at] = schema.Centipawns(set, row, float64(outputs.Row(i, 1)[0]))
		}
	case p.schema.Loss == kernels.CrossEntropy:
		probabilities := r.Softmax()
		for i, at := range r.places {
			simd.Convert(values[at*width:], probabilities.Row(i, width))
		}
	default:
		for i, at := range r.places {
			schema.Values(p.schema, values[at*width:at*width], outputs.Row(i, p.outputs))
		}
	}
	return overflow
}
