package stream

import "math"

// A claim is what a rank tells the others of itself.
type claim struct {
	Node   int // its node's first rank
	Weight int // its part of each batch, in any unit
}

// A share is a node's part of the lanes, and a rank's part of its node's rows. The nodes take the lanes in turn, in
// proportion to their ranks' weights. A lane that falls to two nodes is read by both, and they divide its rows.
type share struct {
	from, to float64 // in lanes
	// before, own and all are the weights of the node's earlier ranks, of the rank, and of the node.
	before, own, all int
}

func shareOf(claims []claim, rank, lanes int) (s share) {
	node := claims[rank].Node
	earlier, total := 0, 0
	for other, c := range claims {
		total += c.Weight
		if c.Node < node {
			earlier += c.Weight
		}
		if c.Node == node {
			s.all += c.Weight
		}
		if c.Node == node && other < rank {
			s.before += c.Weight
		}
	}
	s.own = claims[rank].Weight
	s.from = float64(earlier*lanes) / float64(total)
	s.to = float64((earlier+s.all)*lanes) / float64(total)
	return s
}

// lanes returns the range of those that the node reads.
func (s *share) lanes() (first, end int) {
	if s.all == 0 {
		return 0, 0
	}
	return int(s.from), int(math.Ceil(s.to))
}

// rows returns the range of the node's rows in a window, given the rows before each lane and after the last.
func (s *share) rows(starts []tally) (first, end int) {
	rowAt := func(x float64) int {
		lane := min(int(x), len(starts)-2)
		return starts[lane].Rows + int((x-float64(lane))*float64(starts[lane+1].Rows-starts[lane].Rows))
	}
	return rowAt(s.from), rowAt(s.to)
}

// of returns the rank's part of the node's samples [lo, hi) in a batch.
func (s *share) of(lo, hi int) (first, end int) {
	if s.all == 0 {
		return lo, lo
	}
	return lo + (hi-lo)*s.before/s.all, lo + (hi-lo)*(s.before+s.own)/s.all
}
