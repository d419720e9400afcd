package collectives

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Rows stand for rows [Lo, Hi) of a table whose rows have Width elements. Index lists,
// in ascending order, those that may not be zero, and Values holds them end to end.
type Rows[T Number] = simd.Rows[T]

// A Piece is rows [Lo, Hi) of some table. A dense vector is a piece of one row.
type Piece struct{ Lo, Hi, Width int }

// SparseSlots sums pieces of which each rank has only some rows, round after round. In a round:
//
//  1. A rank sends the pieces that are not empty, perhaps none. Each claims a place
//     in its owner's queue with a fetch-add.
//  2. It announces which it sends, before or after sending them.
//  3. An owner waits for all announcements, and then for exactly that many pieces.
//     It merges them by row, in rank order.
//  4. Every rank gets all the sums.
//
// A piece travels without its index when that is smaller. The ranks of a node merge
// first, and then one rank of each node does, so a row crosses the network once a node.
type SparseSlots[T Number] struct {
	// OnWait, if set, is told when the caller starts and stops waiting for other ranks.
	OnWait func(waiting bool)

	near, far       *queues[T]
	sent, announced []int
	hasAnnounced    bool
}

// SparseOptions size the protocol. All ranks pass the same.
type SparseOptions struct {
	// Sharded deals the pieces out among all ranks. Otherwise a node's first rank owns them all.
	Sharded bool
	// Most is the number of values that a rank sends in a round at most, or 0 if it may send all.
	Most int
}

// NewSparseSlots prepares to sum these pieces. It is collective.
func NewSparseSlots[T Number](t *spmd.Team, pieces []Piece, options SparseOptions) *SparseSlots[T] {
	malformed := func(p Piece) bool { return p.Lo < 0 || p.Hi <= p.Lo || p.Hi >= 1<<31-1 || p.Width < 1 }
	if len(pieces) == 0 || slices.ContainsFunc(pieces, malformed) {
		panic("collectives: SparseSlots needs pieces, each with rows and a width")
	}
	checkAlike(t, "the pieces or options of NewSparseSlots", fmt.Sprint(pieces, options))
	s, node := &SparseSlots[T]{}, make([]int, t.Node().Size())
	for i := range node {
		node[i] = i
	}
	s.near = newQueues[T](t.Node(), pieces, node, node[:1], options, s.waiting)
	if !onOneNode(t) {
		var leaders []int
		largest := 0
		for _, ranks := range t.Nodes() {
			leaders, largest = append(leaders, ranks[0]), max(largest, len(ranks))
		}
		// A piece that turns dense has values in place of its index.
		options.Most *= largest * (1 + max(4/sizeOf[T](), 1))
		s.far = newQueues[T](t, pieces, leaders, leaders, options, s.waiting)
	}
	return s
}

func (s *SparseSlots[T]) waiting(now bool) {
	if s.OnWait != nil {
		s.OnWait(now)
	}
}

// Send delivers the caller's rows of a piece, at most once a round. It does not wait for
// them to be merged. They must stay as they are until the round ends.
func (s *SparseSlots[T]) Send(piece int, rows Rows[T]) {
	p, n := s.near.pieces[piece], len(rows.Index)
	if n == 0 || len(rows.Values) != n*p.Width || int(rows.Index[0]) < p.Lo || int(rows.Index[n-1]) >= p.Hi {
		panic(fmt.Sprintf("collectives: %d rows with %d values are empty, or do not fit piece %d",
			n, len(rows.Values), piece))
	}
	for k := 1; k < n; k++ {
		if rows.Index[k] <= rows.Index[k-1] {
			panic(fmt.Sprintf("collectives: the rows of piece %d do not ascend", piece))
		}
	}
	s.sent = append(s.sent, piece)
	s.near.await()
	s.near.send(piece, Rows[T]{Lo: p.Lo, Hi: p.Hi, Width: p.Width, Index: rows.Index, Values: rows.Values})
}

// Announce says, once a round, which pieces the caller sends, and how many samples they stand for.
func (s *SparseSlots[T]) Announce(pieces []int, samples int) {
	if s.hasAnnounced || uint(samples) >= 1<<sampleBits {
		panic("collectives: a second Announce in a round, or its samples are negative or too many")
	}
	s.announced, s.hasAnnounced = append(s.announced[:0], pieces...), true
	s.near.await()
	s.near.announce(pieces, samples)
}

// Sum ends the round. It returns each piece's sum, and all ranks' samples. The ranks
// of a node share the sums, so they may only be read, until the caller's next Announce.
func (s *SparseSlots[T]) Sum() (sums []Rows[T], samples int) {
	s.checkRound()
	sums, samples = s.near.sum()
	if s.far == nil {
		return sums, samples
	}
	if s.near.team.Rank() == 0 {
		full := s.announced[:0]
		for piece, rows := range sums {
			if len(rows.Index) > 0 {
				full = append(full, piece)
				s.far.send(piece, rows)
			}
		}
		s.far.announce(full, samples)
	}
	return s.far.sum()
}

// Deal ends the round in place of Sum, if all ranks do. It hands each sum to one rank of each node: piece i to the
// node's rank i, in turn. That is faster on one node with Sharded. A sum lasts until visit returns.
func (s *SparseSlots[T]) Deal(visit func(piece int, sum Rows[T], samples int)) {
	node := s.near.team
	if s.far == nil && len(s.near.owners) == min(node.Size(), len(s.near.pieces)) {
		s.checkRound()
		s.near.endRound(visit)
		return
	}
	sums, samples := s.Sum()
	for piece := node.Rank(); piece < len(sums); piece += node.Size() {
		visit(piece, sums[piece], samples)
	}
}

func (s *SparseSlots[T]) checkRound() {
	slices.Sort(s.sent)
	slices.Sort(s.announced)
	if !s.hasAnnounced || !slices.Equal(s.sent, s.announced) || len(slices.Compact(s.announced)) < len(s.sent) {
		panic(fmt.Sprintf("collectives: the pieces sent, %v, are not those announced, each once", s.sent))
	}
	s.sent, s.hasAnnounced = s.sent[:0], false
}

// BytesSent returns how much the caller has put into other ranks' windows, of its own rows and of sums.
func (s *SparseSlots[T]) BytesSent() int {
	if s.far != nil {
		return s.near.bytesSent + s.far.bytesSent
	}
	return s.near.bytesSent
}

// Free releases the windows, and with them the sums. It is collective.
func (s *SparseSlots[T]) Free() {
	if s.far != nil {
		s.far.free()
	}
	s.near.free()
}
