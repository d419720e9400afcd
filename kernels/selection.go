package kernels

import (
	"slices"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
)

// A Selection is the rows that a device has taken from a batch, and their bags. Every device prepares them on the host.
type Selection[T simd.Float] struct {
	// Rows are in the order of their variants, and Bounds gives where each variant's start.
	// Positions are their places in the batch.
	Rows      []int
	Bounds    []int32
	Positions []int32

	// Bags lists, for each bag of each row, the numbers of its inputs.
	Bags Lists[T]
	// Places names each bag in ByRow. A device may change the names, which are the bags' numbers.
	Places []int32

	// Touched are the table's rows that the bags use, ascending: the biases, the inputs' own rows, and then shared
	// ones. ByRow lists the bags of each but the shared rows.
	Touched []int32
	ByRow   Lists[T]

	// Renumber has Invert turn the inputs in Bags into their places in Touched.
	Renumber bool

	net        Net
	unsorted   []int
	values     []T
	inverters  []inverter
	slotOf     []int32
	sharedUsed []bool
}

// Lists are packed end to end: list i is Index[Starts[i]:Starts[i+1]]. Values is nil if all are 1.
type Lists[T any] struct {
	Starts, Index []int32
	Values        []T
}

// Len returns the number of lists.
func (l *Lists[T]) Len() int { return max(len(l.Starts)-1, 0) }

// MostTouched returns the most rows of a table that this many entries can touch.
func (n Net) MostTouched(entries int) int {
	return 1 + min(entries, n.Widths[0]) + min(entries, n.EmbeddingBag.Shared)
}

// NewSelection returns one with room for the options' samples and entries.
func NewSelection[T simd.Float](net Net, o *Options, account *memory.Account) *Selection[T] {
	int32s := func(n int) []int32 { return memory.Take[int32](account, n) }
	s := &Selection[T]{
		net: net, Rows: memory.Take[int](account, o.Capacity), Bounds: make([]int32, max(net.Variants, 1)+1),
	}
	if net.Variants > 1 {
		s.unsorted, s.Positions = memory.Take[int](account, o.Capacity), int32s(o.Capacity)
	}
	if net.EmbeddingBag == nil {
		return s
	}
	bags, touched := o.Capacity*net.EmbeddingBag.Bags, net.MostTouched(o.Entries)
	s.Bags = Lists[T]{Starts: int32s(bags + 1), Index: int32s(o.Entries)}
	s.Places = int32s(bags)
	s.values = memory.Take[T](account, 2*o.Entries+bags)
	for i := range s.Places {
		s.Places[i] = int32(i)
	}
	s.Touched = int32s(touched)
	s.ByRow = Lists[T]{Starts: int32s(touched + 1), Index: int32s(bags + o.Entries)}
	s.slotOf = int32s(net.Widths[0])
	s.sharedUsed = memory.Take[bool](account, net.EmbeddingBag.Shared)
	for range min(o.Threads, MostInverters) {
		s.inverters = append(s.inverters, newInverter(net.Widths[0], account))
	}
	return s
}

// Orders reports whether Choose is needed. Otherwise the rows are just the batch's.
func (s *Selection[T]) Orders() bool { return s.net.EmbeddingBag != nil || s.net.Variants > 1 }

// Choose takes as many of the first n rows as there is room for, and returns how many.
func (s *Selection[T]) Choose(samples *Samples, batch Batch, n int) int {
	s.Rows = s.Rows[:min(n, cap(s.Rows))]
	batch.Rows(s.Rows, 0)
	if s.net.EmbeddingBag != nil && samples.Sparse.Longest*len(s.Rows)*s.net.EmbeddingBag.Bags > cap(s.Bags.Index) {
		room := cap(s.Bags.Index)
		for i, row := range s.Rows {
			room -= s.net.EmbeddingBag.Bags * samples.Sparse.Length(row)
			if room < 0 {
				s.Rows = s.Rows[:i]
				break
			}
		}
		if len(s.Rows) == 0 {
			panic("kernels: a row has more entries than the device has room for")
		}
	}
	s.Bounds[1] = int32(len(s.Rows))
	if s.net.Variants > 1 {
		s.sortByVariant(samples.Variant)
	}
	if s.net.EmbeddingBag != nil {
		s.placeBags(samples.Sparse)
	}
	return len(s.Rows)
}

func (s *Selection[T]) sortByVariant(variantOf func(row int) int) {
	var next [MaxVariants + 1]int32
	for i, row := range s.Rows {
		variant := variantOf(row)
		s.unsorted[i] = row*MaxVariants + variant
		next[variant+1]++
	}
	for v := range s.net.Variants {
		next[v+1] += next[v]
	}
	copy(s.Bounds, next[:])
	for i, both := range s.unsorted[:len(s.Rows)] {
		at := &next[uint(both)%MaxVariants]
		s.Rows[*at], s.Positions[*at] = both/MaxVariants, int32(i)
		*at++
	}
}

func (s *Selection[T]) placeBags(sparse *Sparse) {
	starts, end := s.Bags.Starts[:1], int32(0)
	for _, row := range s.Rows {
		length := int32(sparse.Length(row))
		for range s.net.EmbeddingBag.Bags {
			end += length
			starts = append(starts, end)
		}
	}
	s.Bags = Lists[T]{Starts: starts, Index: s.Bags.Index[:end]}
	if sparse.Valued {
		s.Bags.Values = s.values[:end]
	}
}

// Expand fills the bags of rows [lo, hi). It returns the scratch, which it may have grown.
func (s *Selection[T]) Expand(sparse *Sparse, lo, hi int, scratch []float64) []float64 {
	for i, bags := lo, s.net.EmbeddingBag.Bags; i < hi; i++ {
		first, end := s.Bags.Starts[i*bags], s.Bags.Starts[(i+1)*bags]
		if sparse.Valued {
			scratch = slices.Grow(scratch[:0], int(end-first))[:end-first]
		}
		sparse.Expand(s.Rows[i], s.Bags.Index[first:end], scratch)
		if sparse.Valued {
			simd.Convert(s.Bags.Values[first:end], scratch)
		}
	}
	return scratch
}

// Position returns the place in its batch of the ith chosen sample, and its row.
func (s *Selection[T]) Position(i int) (position, row int) {
	if s.net.Variants > 1 {
		return int(s.Positions[i]), s.Rows[i]
	}
	return i, s.Rows[i]
}
