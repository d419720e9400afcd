package batch

import (
	"math"
	"sort"
)

// Shares are the parts of a batch that ranks take. They add up to 1.
type Shares []float64

// Of returns a rank's samples in a batch of n.
func (s Shares) Of(rank, n int) (lo, hi int) {
	before := 0.0
	for _, share := range s[:rank] {
		before += share
	}
	lo, hi = int(before*float64(n)+0.5), int((before+s[rank])*float64(n)+0.5)
	if rank == len(s)-1 {
		hi = n
	}
	return min(lo, n), min(hi, n)
}

// Balance moves the shares most of the way to those at which the ranks would have been busy for equally long.
// A rank with no share gets none, and any other keeps enough to be measured.
func (s Shares) Balance(busy []float64) {
	const damping, tolerance, least = 0.7, 0.03, 0.02
	mean := 0.0
	ranks := 0.0
	uneven := false
	for rank, share := range s {
		if share > 0 && !(busy[rank] > 0) {
			return
		} else if share > 0 {
			mean, ranks = mean+busy[rank], ranks+1
		}
	}
	mean /= ranks
	for rank, share := range s {
		uneven = uneven || (share > 0 && math.Abs(busy[rank]-mean) > tolerance*mean)
	}
	total := 0.0
	for rank, share := range s {
		if share > 0 && uneven {
			s[rank] = max(share*math.Pow(min(max(mean/busy[rank], 0.25), 4), damping), least/ranks)
		}
		total += s[rank]
	}
	for rank := range s {
		s[rank] /= total
	}
}

// Fit returns the size of the fewest equal micro-batches that make up n samples, and whose bytes are within the budget.
// It is 1 if none are.
func Fit(n, budget int, bytes func(samples int) int) int {
	if bytes(n) <= budget {
		return n
	}
	largest := max(sort.Search(n, func(i int) bool { return bytes(i+1) > budget }), 1)
	parts := (n + largest - 1) / largest
	return (n + parts - 1) / parts
}
