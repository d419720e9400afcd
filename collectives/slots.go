package collectives

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Slots runs the slot protocol, which sums a vector over the ranks, round after
// round, while they are still producing the rest of it.
//
// The vector is cut into pieces. Each piece has an owner, which aggregates it:
// rank 0, or with Sharded each rank in turn. In a round, for each piece:
//
//  1. Every other rank claims one of the owner's slots with a fetch-add.
//  2. It puts its part there, and then marks the slot with its rank, the round and a sample count.
//  3. The owner waits for all marks, consumes the parts in rank order, and publishes a result.
//  4. Ranks await that result when they next need it.
//
// Rounds are told apart by counters, not barriers. A node has one copy of the result.
// On a node other than the owner's, one rank stands in as a relay: it collects its
// node's parts in the same way, and delivers their sum to the owner as a single part.
type Slots[T float32 | float64] struct {
	// OnWait, if set, is told when the caller starts and stops waiting for other ranks.
	OnWait func(waiting bool)
	// Source, if set, returns the memory that the caller reads in place of a range of the result.
	// Await prefetches it.
	Source func(lo, hi int) []T

	team   *spmd.Team
	pieces []piece
	round  int64
	ready  int // pieces of the last round known to be published
	lag    int // in pieces, between delivering and collecting

	near, far *mailbox[T] // within the node, and between nodes
	result    *spmd.Window[T]
	versions  *spmd.Window[int64]
	copy      []T   // of the result, on the node
	leader    int   // holds the node's result
	leaders   []int // of all nodes
	pushes    spmd.Promise

	unit   *simd.Unit[T]
	parts  [][]T
	staged []T // a relay's own part, and then its node's sum
	wire   *wire[T]
}

// A piece is elements [lo, hi), and the ranks that handle them.
type piece struct {
	lo, hi    int
	owner     int
	collector int // on the caller's node: the owner or a relay, numbered within the node
}

// SlotOptions chooses a form of the protocol. All ranks pass the same.
type SlotOptions struct {
	// Sharded deals the pieces out among all ranks. Otherwise rank 0 owns them all.
	Sharded bool
	// ByNode has Sharded deal them to the nodes in turn, and within each to its ranks. It then takes only as many
	// pieces as there are nodes, or ranks on one, to spread both the sums and the traffic.
	ByNode bool
	// BF16 rounds the sums that cross between nodes to bfloat16. Results cross exactly.
	BF16 bool
}

// A Contributor is a rank's part in a round.
type Contributor[T any] interface {
	// Produce writes the rank's values for elements [lo, hi) into dst.
	Produce(dst []T, lo, hi int)
	// Consume is called on a piece's owner with the parts of all ranks that have samples,
	// in rank order, and their total count. The owner's own part is nil: it has not been
	// produced, so that the owner can fuse the two steps. Parts from other nodes come
	// last, one for each node. The parts are valid until Consume returns or publishes.
	Consume(piece, lo, hi int, parts [][]T, samples int)
}

// NewSlots prepares to aggregate a vector whose piece i is elements [cuts[i], cuts[i+1]).
// The cuts ascend from 0, at multiples of 64 bytes. It is collective.
func NewSlots[T float32 | float64](t *spmd.Team, cuts []int, options SlotOptions) *Slots[T] {
	checkCuts[T](t, cuts, options)
	s := &Slots[T]{team: t, unit: simd.NewUnit[T](simd.InUse())}
	node := t.Nodes()[t.Link().NodeOf(t.Rank())]
	s.leader = node[0]
	for _, ranks := range t.Nodes() {
		s.leaders = append(s.leaders, ranks[0])
	}
	longest := 0
	for i := range len(cuts) - 1 {
		p := piece{lo: cuts[i], hi: cuts[i+1], collector: i % len(node)}
		switch {
		case options.Sharded && options.ByNode:
			home := t.Nodes()[i%len(t.Nodes())]
			p.owner, s.lag = home[i%len(home)], len(node)
		case options.Sharded:
			p.owner, s.lag = i%t.Size(), t.Size()
		}
		if at := slices.Index(node, p.owner); at >= 0 {
			p.collector = at
		}
		s.pieces, longest = append(s.pieces, p), max(longest, p.hi-p.lo)
	}
	s.ready = len(s.pieces)

	s.near = newMailbox[T](t.Node(), len(node)-1, len(s.pieces), func(i int) (int, int) {
		return s.pieces[i].collector, cuts[i+1] - cuts[i]
	})
	if !onOneNode(t) {
		s.wire, s.staged = newWire[T](options.BF16, len(t.Nodes())-1, longest), simd.Alloc[T](longest)
		s.far = newMailbox[T](t, len(t.Nodes())-1, len(s.pieces), func(i int) (int, int) {
			return s.pieces[i].owner, s.wire.length(cuts[i+1] - cuts[i])
		})
	}
	length, versions := 0, 0
	if t.Rank() == s.leader {
		length, versions = cuts[len(cuts)-1], len(s.pieces)*lineWords
	}
	s.result, s.versions = spmd.NewWindow[T](t, length), spmd.NewWindow[int64](t, versions)
	s.copy = s.result.At(s.leader, 0).Shared(cuts[len(cuts)-1])
	return s
}

func checkCuts[T any](t *spmd.Team, cuts []int, options SlotOptions) {
	if len(cuts) < 2 || cuts[0] != 0 {
		panic("collectives: the cuts of Slots must start at 0 and make a piece")
	}
	for i, cut := range cuts[1:] {
		if cut <= cuts[i] || cut%simd.Line[T]() != 0 {
			panic("collectives: the cuts of Slots must ascend at multiples of 64 bytes")
		}
	}
	checkAlike(t, "the cuts or options of NewSlots", fmt.Sprint(cuts, options))
}

// Result returns the node's copy of the result. An owner writes a piece of it between
// Consume and Publish. Others may read that piece from Await until they enter the next round.
func (s *Slots[T]) Result() []T { return s.copy }

// Owner returns the rank that aggregates a piece.
func (s *Slots[T]) Owner(piece int) int { return s.pieces[piece].owner }

// Owns reports whether the caller aggregates the piece.
func (s *Slots[T]) Owns(piece int) bool { return s.pieces[piece].owner == s.team.Rank() }

// Round delivers the caller's parts, which stand for this many samples, and consumes the
// pieces that it owns. With no samples it produces nothing. It does not wait for results.
func (s *Slots[T]) Round(samples int, c Contributor[T]) {
	s.Await(s.pieces[len(s.pieces)-1].hi) // frees the last round's slots
	s.round, s.ready = s.round+1, 0
	me := s.team.Node().Rank()
	for i := range len(s.pieces) + s.lag {
		if i < len(s.pieces) && s.pieces[i].collector != me {
			s.deliver(i, samples, c)
		}
		// Collecting lags behind, so that the other ranks' parts are there by then.
		if due := i - s.lag; due >= 0 && s.pieces[due].collector == me {
			s.collect(due, samples, c)
		}
		s.team.KeepAlive()
	}
}

// deliver produces a part straight into a slot on this node.
func (s *Slots[T]) deliver(i, samples int, c Contributor[T]) {
	p, slot := &s.pieces[i], s.near.claim(i)
	if samples > 0 {
		c.Produce(slot.data.Shared(p.hi-p.lo), p.lo, p.hi)
	}
	s.near.mark(slot, s.round, samples)
}

func (s *Slots[T]) collect(i, samples int, c Contributor[T]) {
	p := &s.pieces[i]
	s.waiting(true)
	s.parts, samples = s.near.collect(s.parts[:0], i, s.round, samples)
	s.waiting(false)
	for _, part := range s.parts {
		s.fetch(part)
	}
	if !s.Owns(i) {
		s.relay(i, samples, c)
		return
	}
	if s.far != nil {
		near, farSamples := len(s.parts), 0
		s.waiting(true)
		s.parts, farSamples = s.far.collect(s.parts, i, s.round, 0)
		s.waiting(false)
		s.wire.decode(s.parts[near:], p.hi-p.lo)
		samples += farSamples
	}
	c.Consume(i, p.lo, p.hi, s.parts, samples)
}

// relay sends the sum of this node's parts to the owner.
func (s *Slots[T]) relay(i, samples int, c Contributor[T]) {
	p := &s.pieces[i]
	sum := s.staged[:p.hi-p.lo]
	if own := slices.IndexFunc(s.parts, func(part []T) bool { return part == nil }); own >= 0 {
		c.Produce(sum, p.lo, p.hi)
		s.parts[own] = sum
	}
	slot := s.far.claim(i)
	if samples > 0 {
		s.unit.Reduce(sum, s.parts, 0)
		slot.data.Put(s.wire.encode(sum))
	}
	s.far.mark(slot, s.round, samples)
}

// Publish releases a piece of the result to all ranks. Its owner calls it once a round.
func (s *Slots[T]) Publish(piece int) {
	p := &s.pieces[piece]
	for _, leader := range s.leaders {
		if leader != s.leader {
			s.pushes.Add(s.result.At(leader, p.lo).PutAsync(s.Result()[p.lo:p.hi]))
		}
	}
	raiseVersion(&s.pushes, s.versions, s.leaders, s.leader, piece, s.round)
}

// raiseVersion waits for the puts of a piece, and then tells each holder that it has this round's.
// The holder own is on the caller's node.
func raiseVersion(puts *spmd.Promise, versions *spmd.Window[int64], holders []int, own, piece int, round int64) {
	puts.Wait()
	for _, holder := range holders {
		if holder != own {
			puts.Add(spmd.Apply(versions.At(holder, piece*lineWords), spmd.Sum, 1))
		}
	}
	storeWord(versions.At(own, piece*lineWords), round)
	puts.Wait()
}

// Await returns when the first n elements of the last round's result have been published.
func (s *Slots[T]) Await(n int) {
	for ; s.ready < len(s.pieces) && s.pieces[s.ready].lo < n; s.ready++ {
		s.waiting(true)
		awaitVersion(s.team, s.versions.At(s.leader, s.ready*lineWords), s.round)
		s.waiting(false)
		p := &s.pieces[s.ready]
		if s.Source != nil {
			s.fetch(s.Source(p.lo, p.hi))
		} else {
			s.fetch(s.copy[p.lo:p.hi])
		}
	}
}

// fetch asks for all lines of a small piece at once. Read one by one, each would wait for the core that wrote it.
func (s *Slots[T]) fetch(piece []T) {
	if len(piece) > 0 && len(piece)*sizeOf[T]() <= 16<<10 {
		state := simd.State[T]{W: piece, M: piece, V: piece}
		s.unit.Prefetch(state.All())
	}
}

func (s *Slots[T]) waiting(now bool) {
	if s.OnWait != nil {
		s.OnWait(now)
	}
}

// Free releases the windows, and with them the result. It is collective.
func (s *Slots[T]) Free() {
	s.versions.Free()
	s.result.Free()
	if s.far != nil {
		s.far.free()
	}
	s.near.free()
}
