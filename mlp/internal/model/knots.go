package model

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// knots returns those that the model predicts by, or nil if it multiplies its inputs by its first layer.
func (m *Model) knots() *schema.Knots {
	hasPlainTable := m.Net.EmbeddingBag == nil || m.Net.EmbeddingBag.Join == kernels.Plain
	if m.Schema.Lists != nil || m.IsInteger() || !hasPlainTable {
		return nil
	}
	k := schema.NewKnots(m.Schema)
	if !k.Pay(m.Net.Widths[0]) {
		return nil
	}
	return k
}

// Narrowest returns the schema with the shortest records that the model's predictor takes.
func (m *Model) Narrowest() *schema.Schema {
	if m.knots() == nil {
		return m.Schema
	}
	return m.Schema.WithIndices()
}

// overKnots returns the same network with a table of these rows as its first layer, and its weights.
func overKnots[T simd.Float](net kernels.Net, weights []T, rows [][]schema.Term) (kernels.Net, []T) {
	knotted := net
	knotted.Widths = slices.Concat([]int{len(rows)}, net.Widths[1:])
	knotted.EmbeddingBag = &kernels.EmbeddingBag{Bags: 1, Join: kernels.Plain}
	from, to := kernels.NewLayout[T](net), kernels.NewLayout[T](knotted)
	converted, table := simd.Alloc[T](to.Size), to.Table()
	_, later := from.Range(0)
	copy(converted[table.End():], weights[later:])
	sums := make([]float64, net.Widths[1])
	for _, p := range from.Layers[0] {
		copy(converted[p.Column:], weights[p.Offset:][:p.Used])
		for row, terms := range rows {
			clear(sums)
			for _, term := range terms {
				for j, weight := range weights[p.Offset+(1+term.Input)*p.Stride:][:p.Used] {
					sums[j] += term.Factor * float64(weight)
				}
			}
			simd.Convert(converted[(1+row)*table.Stride+p.Column:], sums[:p.Used])
		}
	}
	return knotted, converted
}

// A knottedForwarder gives a device of such a network its lists, from records of a schema or of its WithIndices.
type knottedForwarder[T simd.Float] struct {
	Forwarder[T]
	samples           kernels.Samples
	ofRecords, narrow *kernels.Sparse
}

func newKnottedForwarder[T simd.Float](device Forwarder[T], ofRecords, narrow *schema.Knots) *knottedForwarder[T] {
	f := &knottedForwarder[T]{Forwarder: device}
	f.ofRecords = ofRecords.Sparse(&f.samples.X)
	f.narrow = narrow.Sparse(&f.samples.X)
	return f
}

// Load knows records with indices by their having lists, which it replaces.
func (f *knottedForwarder[T]) Load(samples *kernels.Samples, batch kernels.Batch, n int) int {
	f.samples = *samples
	f.samples.Sparse = f.ofRecords
	if samples.Sparse != nil {
		f.samples.Sparse = f.narrow
	}
	return f.Forwarder.Load(&f.samples, batch, n)
}

// knottedPredictor takes a folded net, and each member's weights.
func knottedPredictor[T simd.Float](net kernels.Net, all [][]T, s *schema.Schema, knots *schema.Knots) *predictor[T] {
	var knotted kernels.Net
	for i := range all {
		knotted, all[i] = overKnots(net, all[i], knots.Rows())
	}
	p := packedPredictor(knotted, all, s, nil)
	open, narrow := p.open, schema.NewKnots(s.WithIndices())
	p.open = func(o kernels.Options) (Forwarder[T], error) {
		const mostEntries = 1 << 16
		o.Entries = max(knots.Longest(), min(o.Capacity*knots.Longest(), mostEntries))
		device, err := open(o)
		return newKnottedForwarder(device, knots, narrow), err
	}
	return p
}
