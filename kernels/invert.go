package kernels

import (
	"iter"
	"math/bits"

	"github.com/convoy/convoy/internal/memory"
)

// A table's gradient is gathered, not scattered. A counting sort lists each row's samples, so nothing is cleared,
// no atomics are needed, and repeats merge themselves. Samples are also sorted by variant, so each head is a run
// of rows.

// MostInverters is the most threads that share [Selection.Invert].
const MostInverters = 4

// An inverter is one thread's part in a counting sort whose time follows the entries, and hardly the table's size.
type inverter struct {
	counts []int32  // by input: its entries in the thread's bags, and then where the next of those goes
	used   []uint64 // a bit for each input
	words  []uint64 // a bit for each word of used that is not zero
}

func newInverter(inputs int, account *memory.Account) inverter {
	return inverter{
		counts: memory.Take[int32](account, inputs),
		used:   memory.Take[uint64](account, inputs>>6+1),
		words:  memory.Take[uint64](account, inputs>>12+1),
	}
}

// Invert finds the touched rows and their lists, once all bags are filled.
// Each of its threads calls it, with a barrier for them all.
func (s *Selection[T]) Invert(thread, threads int, barrier func(threads int)) {
	v := &s.inverters[thread]
	first := s.Bags.Len() * thread / threads
	end := s.Bags.Len() * (thread + 1) / threads
	counts := v.counts
	for _, input := range s.Bags.Index[s.Bags.Starts[first]:s.Bags.Starts[end]] {
		counts[input]++
		if counts[input] == 1 {
			v.used[input>>6] |= 1 << (input & 63)
			v.words[input>>12] |= 1 << (input >> 6 & 63)
		}
	}
	barrier(threads)
	if thread == 0 {
		s.placeRows(s.inverters[:threads])
	}
	barrier(threads)
	s.fill(counts, first, end)
	for _, row := range s.Touched[1:s.ByRow.Len()] {
		counts[row-1] = 0
	}
}

// usedWords yields the words of used that any inverter has set, in order, and forgets them.
func usedWords(inverters []inverter) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range inverters[0].words {
			var word uint64
			for t := range inverters {
				word |= inverters[t].words[i]
				inverters[t].words[i] = 0
			}
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// placeRows gives each touched row its list. The biases' has every bag.
func (s *Selection[T]) placeRows(inverters []inverter) {
	bags := s.Bags.Len()
	touched := s.Touched[:1]
	starts := s.ByRow.Starts[:2]
	at := int32(bags)
	starts[1] = at
	for i := range usedWords(inverters) {
		var word uint64
		for t := range inverters {
			word, inverters[t].used[i] = word|inverters[t].used[i], 0
		}
		for ; word != 0; word &= word - 1 {
			input := 64*i + bits.TrailingZeros64(word)
			for t := range inverters {
				count := &inverters[t].counts[input]
				at, *count = at+*count, at
			}
			s.slotOf[input] = int32(len(touched))
			touched, starts = append(touched, int32(1+input)), append(starts, at)
		}
	}
	s.Touched, s.ByRow = touched, Lists[T]{Starts: starts, Index: s.ByRow.Index[:at]}
	copy(s.ByRow.Index, s.Places[:bags])
	if s.Bags.Values != nil {
		s.ByRow.Values = s.values[len(s.Bags.Index):][:at]
		for i := range bags {
			s.ByRow.Values[i] = 1
		}
	}
	if s.net.EmbeddingBag.Shared > 0 {
		s.placeShared(touched[1:])
	}
}

func (s *Selection[T]) placeShared(own []int32) {
	used := s.sharedUsed
	clear(used)
	for _, row := range own {
		used[uint32(row-1)%uint32(len(used))] = true
	}
	for i, isUsed := range used {
		if isUsed {
			s.Touched = append(s.Touched, int32(1+s.net.Widths[0]+i))
		}
	}
}

// fill enters bags [first, end) in their rows' lists.
func (s *Selection[T]) fill(next []int32, first, end int) {
	index, slotOf := s.ByRow.Index, s.slotOf[:len(next)]
	for bag := first; bag < end; bag++ {
		lo, place := s.Bags.Starts[bag], s.Places[bag]
		inputs := s.Bags.Index[lo:s.Bags.Starts[bag+1]]
		if s.Bags.Values != nil {
			for k, input := range inputs {
				s.ByRow.Values[next[input]], index[next[input]] = s.Bags.Values[int(lo)+k], place
				next[input]++
			}
		} else {
			enter(index, next, inputs, place)
		}
		for k := 0; k < len(inputs) && s.Renumber; k++ {
			inputs[k] = slotOf[inputs[k]]
		}
	}
}

// enter is not inlined, since its variables would then not all have registers.
//
//go:noinline
func enter(index, next, inputs []int32, place int32) {
	for _, input := range inputs {
		at := next[input]
		index[at], next[input] = place, at+1
	}
}
