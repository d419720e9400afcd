package simd

import (
	"math"
	"slices"
)

// Rows stand for rows [Lo, Hi) of a table. Index lists, in ascending order, those that
// may not be zero, and Values holds them end to end.
type Rows[T any] struct {
	Lo, Hi, Width int
	Index         []int32
	Values        []T
}

// Within returns the part of r that lies in rows [lo, hi).
func (r *Rows[T]) Within(lo, hi int) Rows[T] {
	first, _ := slices.BinarySearch(r.Index, int32(lo))
	end, _ := slices.BinarySearch(r.Index, int32(hi))
	return Rows[T]{lo, hi, r.Width, r.Index[first:end], r.Values[first*r.Width : end*r.Width]}
}

// Scatter writes all the rows, zeros too.
func (r *Rows[T]) Scatter(dst []T) {
	clear(dst[:(r.Hi-r.Lo)*r.Width])
	for k, row := range r.Index {
		copy(dst[(int(row)-r.Lo)*r.Width:], r.Values[k*r.Width:][:r.Width])
	}
}

// Counting returns 0, 1, ..., n-1: the index of a table that has all its rows.
func Counting(n int) []int32 {
	index := make([]int32, n)
	for i := range index {
		index[i] = int32(i)
	}
	return index
}

// Merge sets sum, whose slices must have the capacity, to the sum of the parts in their order. It uses the parts up.
func Merge[T Number](c *Combiner, sum *Rows[T], parts []Rows[T]) {
	sum.Index, sum.Values = sum.Index[:0], sum.Values[:0]
	for {
		row := int32(math.MaxInt32)
		for i := range parts {
			if len(parts[i].Index) > 0 {
				row = min(row, parts[i].Index[0])
			}
		}
		if row == math.MaxInt32 {
			return
		}
		n := len(sum.Index)
		sum.Index, sum.Values = sum.Index[:n+1], sum.Values[:(n+1)*sum.Width]
		sum.Index[n] = row
		dst := sum.Values[n*sum.Width:]
		sofar := []T(nil)
		terms := 0
		for i := range parts {
			if p := &parts[i]; len(p.Index) > 0 && p.Index[0] == row {
				terms++
				if terms == 1 {
					sofar = p.Values
				} else {
					Combine(c, Sum, dst, dst, sofar, p.Values)
					sofar = dst
				}
				p.Index, p.Values = p.Index[1:], p.Values[sum.Width:]
			}
		}
		if terms == 1 {
			copy(dst, sofar)
		}
	}
}
