package simd

import "slices"

// A Merger adds up some rows of a table, one set of them after another.
type Merger[T Number] struct {
	Combiner   *Combiner
	sum, spare Rows[T]
	merging    [2]Rows[T]
}

// NewMerger returns one whose sum has no rows.
func NewMerger[T Number]() *Merger[T] { return &Merger[T]{Combiner: NewCombiner(InUse())} }

// Clear starts the sum anew.
func (m *Merger[T]) Clear() { m.sum.Index = m.sum.Index[:0] }

// Add returns the sum with these rows, which stand for the whole table. It lasts until the next call.
func (m *Merger[T]) Add(rows Rows[T]) Rows[T] {
	n := min(len(m.sum.Index)+len(rows.Index), rows.Hi)
	m.spare = Rows[T]{
		Hi:     rows.Hi,
		Width:  rows.Width,
		Index:  slices.Grow(m.spare.Index[:0], n),
		Values: slices.Grow(m.spare.Values[:0], n*rows.Width),
	}
	m.merging = [2]Rows[T]{m.sum, rows}
	Merge(m.Combiner, &m.spare, m.merging[:])
	m.sum, m.spare = m.spare, m.sum
	return m.sum
}
