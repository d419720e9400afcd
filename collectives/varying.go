package collectives

import (
	"fmt"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Alltoallv is [Alltoall] for blocks of any lengths. The first counts[0] elements of src go to rank 0, the next
// counts[1] to rank 1, and so on. It returns the blocks that the caller gets, joined in rank order, and their lengths.
//
// The receiver need not know the lengths. The result is in dst's memory if that has the capacity and is apart from
// src, and otherwise in new memory. So dst may be nil, or the result of an earlier call.
func Alltoallv[T any](t *spmd.Team, dst, src []T, counts []int) (joined []T, lengths []int) {
	checkCounts(t, call.Alltoallv, len(src), counts)
	var v varying
	v.begin(t, call.Of[T](call.Alltoallv, 0, 0), sizeOf[T]())
	own := v.sendEach(simd.As[byte](src), counts)
	return v.receiveAll(dst, src, own)
}

// Allgatherv is [Allgather] for blocks of any lengths. It returns all ranks' src, joined
// in rank order, and their lengths. It uses dst as [Alltoallv] does.
func Allgatherv[T any](t *spmd.Team, dst, src []T) (joined []T, lengths []int) {
	var v varying
	v.begin(t, call.Of[T](call.Allgatherv, 0, 0), sizeOf[T]())
	if !v.show(simd.As[byte](src)) {
		eachOther(t, func(rank int) { t.Link().Pending.Add(v.round.Send(rank, simd.As[byte](src))) })
	}
	return v.receiveAll(dst, src, simd.As[byte](src))
}

// Gatherv is an [Allgatherv] whose result goes only to root. Elsewhere it returns nil.
func Gatherv[T any](t *spmd.Team, dst, src []T, root int) (joined []T, lengths []int) {
	var v varying
	v.begin(t, describe[T](t, call.Gatherv, 0, root), sizeOf[T]())
	if t.Rank() == root {
		v.show(nil)
		return v.receiveAll(dst, src, simd.As[byte](src))
	}
	if !v.show(simd.As[byte](src)) {
		v.round.SendAndWait(root, simd.As[byte](src))
	}
	return nil, nil
}

// Scatterv is [Scatter] for blocks of any lengths: rank r gets the next counts[r] elements of root's src.
// Other ranks' src and counts are ignored. It returns the caller's block, and uses dst as [Alltoallv] does.
func Scatterv[T any](t *spmd.Team, dst, src []T, counts []int, root int) []T {
	c := describe[T](t, call.Scatterv, 0, root)
	if t.Rank() == root {
		checkCounts(t, call.Scatterv, len(src), counts)
	}
	var v varying
	v.begin(t, c, sizeOf[T]())
	if t.Rank() == root {
		own := v.sendEach(simd.As[byte](src), counts)
		dst = resize(dst, counts[root], src)
		simd.Copy(simd.As[byte](dst), own)
	} else {
		v.show(nil)
		dst = resize(dst, v.bytesFrom(root)/sizeOf[T](), nil)
		v.receive(root, simd.As[byte](dst))
	}
	t.Link().Pending.Wait()
	return dst
}

func checkCounts(t *spmd.Team, kind call.Kind, elements int, counts []int) {
	checkLength(kind, "counts", len(counts), t.Size())
	total := 0
	for rank, count := range counts {
		if count < 0 || count > elements {
			panic(fmt.Sprintf("collectives: %v has a count of %d for rank %d, and %d elements in src",
				kind, count, rank, elements))
		}
		total += count
	}
	checkLength(kind, "src", elements, total)
}

// resize returns n elements that are apart from src.
func resize[T any](dst []T, n int, src []T) []T {
	if cap(dst) < n || call.Overlap(dst[:n], src) {
		return make([]T, n)
	}
	return dst[:n]
}

// A varying is a collective on blocks whose lengths only their senders know.
//
// Within a node it starts with an exchange of entries. An entry is a block's length, and then the block if that
// is short; a long one follows as a message. A rank shows one entry for all, or else equally spaced ones for
// each other rank. Between nodes, every block is a message, which has a length of its own.
type varying struct {
	team     *spmd.Team
	call     call.Call
	round    spmd.Round
	size     int      // of an element
	shortest int      // the bytes of the shortest block that goes as a message
	shown    [][]byte // by rank
}

const lengthBytes = 8

func (v *varying) begin(t *spmd.Team, c call.Call, size int) {
	link := t.Link()
	link.Begin(c)
	v.team, v.call = t, c
	v.size = size
	switch {
	case onOneNode(t):
		v.round, v.shortest = link.Round(), moveChunk+1
		if c.Kind() == call.Gatherv { // root could start on a longer block before its sender has finished
			v.shortest = moveChunk/4 + 1
		}
		if v.hasEntryForEach() {
			v.shortest = min(v.shortest, evenShare(t)-2*lengthBytes)
		}
	case c.Kind() == call.Allgatherv && t.Size() > fewRanks: // an exchange takes fewer messages
		v.round, v.shortest = link.Round(), link.Limit()-lengthBytes
	default:
		v.round = link.OneWayRound()
	}
}

func (v *varying) hasEntries() bool { return v.shortest > 0 }

func (v *varying) hasEntryForEach() bool {
	return v.call.Kind() == call.Alltoallv || v.call.Kind() == call.Scatterv
}

// shortBytes returns how much of a block its entry holds.
func (v *varying) shortBytes(bytes int) int {
	if bytes >= v.shortest {
		return 0
	}
	return bytes
}

// write fills an entry, and reports whether it holds the block.
func (v *varying) write(entry, block []byte) bool {
	simd.As[int](entry)[0] = len(block)
	simd.Copy(entry[lengthBytes:], block[:v.shortBytes(len(block))])
	return len(block) < v.shortest
}

// show takes part in the exchange, if there is one, with one entry for all. It reports whether that holds the block.
func (v *varying) show(block []byte) (delivered bool) {
	if !v.hasEntries() {
		return false
	}
	link := v.team.Link()
	entry := link.Outbox(lengthBytes + v.shortBytes(len(block)))
	delivered = v.write(entry, block)
	v.shown = link.Exchange(v.call, len(entry))
	return delivered
}

// sendEach starts to send each other rank its block of src, and returns the caller's own.
func (v *varying) sendEach(src []byte, counts []int) (own []byte) {
	t, link := v.team, v.team.Link()
	var entries []byte
	stride := lengthBytes
	if v.hasEntries() {
		for rank, count := range counts {
			if rank != t.Rank() {
				stride = max(stride, lengthBytes+(v.shortBytes(count*v.size)+7)&^7)
			}
		}
		entries = link.Outbox(stride * (t.Size() - 1))
	}
	for rank, rest := 0, entries; rank < t.Size(); rank++ {
		block := src[:counts[rank]*v.size]
		src = src[len(block):]
		if rank == t.Rank() {
			own = block
			continue
		}
		if !v.hasEntries() || !v.write(rest, block) {
			link.Pending.Add(v.round.Send(rank, block))
		}
		rest = rest[min(stride, len(rest)):]
	}
	if v.hasEntries() {
		v.shown = link.Exchange(v.call, len(entries))
	}
	return own
}

func (v *varying) entryFrom(rank int) []byte {
	if v.hasEntryForEach() && v.team.Size() > 2 {
		return partFor(v.team, v.shown, rank, len(v.shown[rank])/(v.team.Size()-1))
	}
	return v.shown[rank]
}

// bytesFrom returns the length of another rank's block for the caller.
func (v *varying) bytesFrom(rank int) int {
	if v.hasEntries() {
		return simd.As[int](v.entryFrom(rank))[0]
	}
	return v.round.Probe(rank)
}

// receive starts to receive another rank's block.
func (v *varying) receive(rank int, block []byte) {
	if len(block) < v.shortest {
		simd.Copy(block, v.entryFrom(rank)[lengthBytes:])
	} else {
		v.team.Link().Pending.Add(v.round.Receive(rank, block, v.size))
	}
}

// receiveAll joins a block from each other rank with the caller's own, and waits for all of the round's messages.
func (v *varying) receiveAll[T any](dst, src []T, own []byte) (joined []T, lengths []int) {
	t, total := v.team, 0
	lengths = make([]int, t.Size())
	for rank := range lengths {
		if rank == t.Rank() {
			lengths[rank] = len(own) / sizeOf[T]()
		} else {
			lengths[rank] = v.bytesFrom(rank) / sizeOf[T]()
		}
		total += lengths[rank]
	}
	joined = resize(dst, total, src)
	var ownPlace []byte
	rest := simd.As[byte](joined)
	for rank, length := range lengths {
		block := rest[:length*sizeOf[T]()]
		rest = rest[len(block):]
		if rank == t.Rank() {
			ownPlace = block
		} else {
			v.receive(rank, block)
		}
	}
	simd.Copy(ownPlace, own)
	t.Link().Pending.Wait()
	return joined, lengths
}
