package collectives

import (
	"fmt"
	"slices"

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
	t.Link().Begin(call.Of[T](call.Alltoallv, 0, 0))
	round := t.Link().Round()
	own := sendBlocks(t, &round, src, counts)
	return receiveBlocks(t, &round, dst, src, own)
}

// Gatherv is [Gather] for blocks of any lengths. On root it returns all ranks' src, joined in rank order,
// and their lengths; elsewhere it returns nil. It uses dst as [Alltoallv] does.
func Gatherv[T any](t *spmd.Team, dst, src []T, root int) (joined []T, lengths []int) {
	t.Link().Begin(describe[T](t, call.Gatherv, 0, root))
	round := t.Link().OneWayRound()
	if t.Rank() != root {
		round.Send(root, simd.As[byte](src)).Wait()
		return nil, nil
	}
	return receiveBlocks(t, &round, dst, src, src)
}

// Scatterv is [Scatter] for blocks of any lengths: rank r gets the next counts[r] elements of root's src.
// Other ranks' src and counts are ignored. It returns the caller's block, and uses dst as [Alltoallv] does.
func Scatterv[T any](t *spmd.Team, dst, src []T, counts []int, root int) []T {
	c, link := describe[T](t, call.Scatterv, 0, root), t.Link()
	if t.Rank() == root {
		checkCounts(t, call.Scatterv, len(src), counts)
	}
	link.Begin(c)
	round := link.OneWayRound()
	if t.Rank() != root {
		dst = resize(dst, round.Probe(root)/sizeOf[T](), nil)
		round.Receive(root, simd.As[byte](dst), sizeOf[T]()).Wait()
		return dst
	}
	own := sendBlocks(t, &round, src, counts)
	dst = resize(dst, len(own), src)
	copyWhilePolling(t, simd.As[byte](dst), simd.As[byte](own))
	return dst
}

// Allgatherv is a [Gatherv] whose result goes to every rank.
func Allgatherv[T any](t *spmd.Team, dst, src []T) (joined []T, lengths []int) {
	c, link := call.Of[T](call.Allgatherv, 0, 0), t.Link()
	link.Begin(c)
	if !onOneNode(t) && t.Size() <= fewRanks {
		round := link.Round()
		eachOther(t, func(rank int) { link.Pending.Add(round.Send(rank, simd.As[byte](src))) })
		return receiveBlocks(t, &round, dst, src, src)
	}
	// The first exchange has each rank's length, and then as much of its block as fits.
	const lengthBytes = 8
	own, chunk := simd.As[byte](src), chunkBytes(t)-lengthBytes
	outbox := link.Outbox(lengthBytes + min(chunk, len(own)))
	simd.As[int](outbox)[0] = len(src)
	simd.Copy(outbox[lengthBytes:], own)
	blocks, total := link.Exchange(c, len(outbox)), 0
	lengths = make([]int, t.Size())
	for rank, block := range blocks {
		lengths[rank] = simd.As[int](block)[0]
		total += lengths[rank]
		blocks[rank] = block[lengthBytes:]
	}
	joined = resize(dst, total, src)
	eachChunk(slices.Max(lengths)*sizeOf[T](), chunk, func(lo, hi int) {
		part := own[min(lo, len(own)):min(hi, len(own))]
		if lo > 0 {
			blocks = link.Exchange(c, simd.Copy(link.Outbox(len(part)), part))
		}
		blocks[t.Rank()] = part
		rest := simd.As[byte](joined)
		for rank, block := range blocks {
			if len(block) > 0 {
				simd.Copy(rest[lo:], block)
			}
			rest = rest[lengths[rank]*sizeOf[T]():]
		}
	})
	return joined, lengths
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

// sendBlocks starts to send each other rank its block of src, and returns the caller's own.
func sendBlocks[T any](t *spmd.Team, round *spmd.Round, src []T, counts []int) (own []T) {
	start := 0
	for _, count := range counts[:t.Rank()] {
		start += count
	}
	own = src[start:][:counts[t.Rank()]]
	start += len(own)
	eachOther(t, func(rank int) {
		if rank == 0 {
			start = 0
		}
		t.Link().Pending.Add(round.Send(rank, simd.As[byte](src[start:][:counts[rank]])))
		start += counts[rank]
	})
	return own
}

// receiveBlocks joins a block from each other rank with the caller's own, and waits for all of the round's messages.
func receiveBlocks[T any](t *spmd.Team, round *spmd.Round, dst, src, own []T) (joined []T, lengths []int) {
	lengths, total := make([]int, t.Size()), len(own)
	lengths[t.Rank()] = len(own)
	eachOther(t, func(rank int) {
		lengths[rank] = round.Probe(rank) / sizeOf[T]()
		total += lengths[rank]
	})
	joined = resize(dst, total, src)
	var ownPlace []byte
	rest := simd.As[byte](joined)
	for rank, length := range lengths {
		block := rest[:length*sizeOf[T]()]
		rest = rest[len(block):]
		if rank == t.Rank() {
			ownPlace = block
		} else {
			t.Link().Pending.Add(round.Receive(rank, block, sizeOf[T]()))
		}
	}
	copyWhilePolling(t, ownPlace, simd.As[byte](own))
	return joined, lengths
}

// copyWhilePolling copies the caller's own block while the round's messages move, and then waits for them.
func copyWhilePolling(t *spmd.Team, dst, src []byte) {
	eachChunk(len(src), moveChunk, func(lo, hi int) {
		if len(src) > smallBytes && onOneNode(t) {
			t.KeepAlive()
		}
		simd.Copy(dst[lo:hi], src[lo:hi])
	})
	t.Link().Pending.Wait()
}
