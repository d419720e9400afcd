package collectives

import (
	"math/bits"
	"slices"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// moveChunk lets one rank fill a chunk while another empties the last, both in their caches.
const moveChunk = 64 << 10

// pipelineChunk is the chunk for n bytes that go one way, so that the receiver starts before the sender has finished.
func pipelineChunk(n int) int { return min(max(n/4&^(simd.LineBytes-1), moveChunk/4), moveChunk) }

// chunkBytes is the most that a rank shows in one exchange.
func chunkBytes(t *spmd.Team, c call.Call) int {
	switch {
	case !onOneNode(t):
		return t.Link().Limit()
	case isOneWay(c):
		return pipelineChunk(int(c.Bytes))
	}
	return moveChunk
}

func isOneWay(c call.Call) bool { return c.Kind() == call.Gather || c.Kind() == call.Scatter }

// A route is a way to move blocks between ranks.
type route int

const (
	byExchanges route = iota
	byMessages
	byMPI
)

// routeOf chooses how to move a call's blocks, of which a rank would show this many in an exchange.
func routeOf(t *spmd.Team, c call.Call, blocks int) route {
	if onOneNode(t) {
		return byExchanges
	}
	bytes := int(c.Bytes) * blocks
	wasteful := blocks > 1 && bytes*(t.Size()-1) > spmd.EagerBytes
	switch {
	case t.Size() <= fewRanks && (isOneWay(c) || bytes > smallBytes):
		return byMessages
	case wasteful || bytes > t.Link().Limit():
		return byMPI
	}
	return byExchanges
}

// blockOf returns a rank's block, of n elements.
func blockOf[T any](all []T, rank, n int) []T { return all[rank*n:][:n] }

// eachOther visits the other ranks, from the next one on, so that ranks do not all turn to the same one first.
func eachOther(t *spmd.Team, visit func(rank int)) {
	for rank := t.Rank() + 1; rank < t.Size(); rank++ {
		visit(rank)
	}
	for rank := range t.Rank() {
		visit(rank)
	}
}

// Gather joins all ranks' src, in rank order, in root's dst. Other ranks' dst is ignored.
// Root's src may be its own block of dst.
func Gather[T any](t *spmd.Team, dst, src []T, root int) {
	c := describe[T](t, call.Gather, len(src), root)
	if t.Rank() == root {
		checkJoined(t, call.Gather, "dst", dst, src)
	}
	gather(t, c, root, simd.As[byte](dst), simd.As[byte](src))
}

// Allgather joins all ranks' src, in rank order, in every rank's dst. A rank's src may be its own block of dst.
func Allgather[T any](t *spmd.Team, dst, src []T) {
	checkJoined(t, call.Allgather, "dst", dst, src)
	gather(t, call.Of[T](call.Allgather, len(src), 0), everyRank, simd.As[byte](dst), simd.As[byte](src))
}

// checkJoined checks a buffer that has a block like own for each rank.
func checkJoined[T any](t *spmd.Team, kind call.Kind, name string, all, own []T) {
	checkLength(kind, name, len(all), len(own)*t.Size())
	if !same(blockOf(all, t.Rank(), len(own)), own) {
		checkApart(kind, all, own)
	}
}

func gather(t *spmd.Team, c call.Call, root int, dst, src []byte) {
	link, n := t.Link(), len(src)
	link.Begin(c)
	receives := root == everyRank || root == t.Rank()
	switch routeOf(t, c, 1) {
	case byMessages:
		gatherByMessages(t, root, dst, src)
	case byMPI:
		if !receives {
			dst = nil
		}
		if call.Overlap(dst, src) {
			src = slices.Clone(src)
		}
		callMPI(t, c, int(c.Root), dst, src)
	default:
		eachChunk(n, chunkBytes(t, c), func(lo, hi int) {
			shown := 0
			if t.Rank() != root {
				shown = simd.Copy(link.Outbox(hi-lo), src[lo:hi])
			}
			if receives {
				simd.Copy(dst[t.Rank()*n+lo:], src[lo:hi])
			}
			for rank, block := range link.Exchange(c, shown) {
				if receives && rank != t.Rank() {
					simd.Copy(dst[rank*n+lo:], block)
				}
			}
		})
	}
}

func gatherByMessages(t *spmd.Team, root int, dst, src []byte) {
	link := t.Link()
	round := link.OneWayRound()
	if root != everyRank && root != t.Rank() {
		round.Send(root, src).Wait()
		return
	}
	eachOther(t, func(rank int) {
		link.Pending.Add(round.Receive(rank, blockOf(dst, rank, len(src)), 1))
		if root == everyRank {
			link.Pending.Add(round.Send(rank, src))
		}
	})
	copy(blockOf(dst, t.Rank(), len(src)), src)
	link.Pending.Wait()
}

// Scatter gives rank r block r of root's src, in dst. Other ranks' src is ignored.
// Root's dst may be its own block of src.
func Scatter[T any](t *spmd.Team, dst, src []T, root int) {
	c := describe[T](t, call.Scatter, len(dst), root)
	if t.Rank() == root {
		checkJoined(t, call.Scatter, "src", src, dst)
	} else {
		src = nil
	}
	scatter(t, c, simd.As[byte](dst), simd.As[byte](src))
}

func scatter(t *spmd.Team, c call.Call, dst, src []byte) {
	link := t.Link()
	root := int(c.Root)
	n := len(dst)
	link.Begin(c)
	switch routeOf(t, c, t.Size()) {
	case byMessages:
		round := link.OneWayRound()
		if t.Rank() != root {
			round.Receive(root, dst, 1).Wait()
			return
		}
		eachOther(t, func(rank int) { link.Pending.Add(round.Send(rank, blockOf(src, rank, n))) })
		copy(dst, blockOf(src, root, n))
		link.Pending.Wait()
	case byMPI:
		if call.Overlap(dst, src) {
			dst = scratch(t, arrivalScratch, n)
		}
		callMPI(t, c, root, dst, src)
	default:
		eachChunk(n, partBytes(t, c), func(lo, hi int) {
			blocks := exchangeParts(t, c, src, lo, hi)
			if t.Rank() == root {
				simd.Copy(dst[lo:hi], src[root*n+lo:])
			} else {
				simd.Copy(dst[lo:hi], partFor(t, blocks, root, hi-lo))
			}
		})
	}
}

// Alltoall sends block r of src to rank r. Block r of dst is what rank r sent.
func Alltoall[T any](t *spmd.Team, dst, src []T) {
	count := len(src) / t.Size()
	checkLength(call.Alltoall, "src", len(src), count*t.Size())
	checkLength(call.Alltoall, "dst", len(dst), len(src))
	checkApart(call.Alltoall, dst, src)
	c := call.Of[T](call.Alltoall, count, 0)
	t.Link().Begin(c)
	alltoall(t, c, simd.As[byte](dst), simd.As[byte](src))
}

func alltoall(t *spmd.Team, c call.Call, dst, src []byte) {
	n := int(c.Bytes)
	switch routeOf(t, c, t.Size()) {
	case byMessages:
		startAlltoall(t, dst, src, n)
		copy(blockOf(dst, t.Rank(), n), blockOf(src, t.Rank(), n))
		t.Link().Pending.Wait()
	case byMPI:
		callMPI(t, c, 0, dst, src)
	default:
		eachChunk(n, partBytes(t, c), func(lo, hi int) {
			blocks := exchangeParts(t, c, src, lo, hi)
			for rank := range blocks {
				if rank == t.Rank() {
					simd.Copy(dst[rank*n+lo:], src[rank*n+lo:][:hi-lo])
				} else {
					simd.Copy(dst[rank*n+lo:], partFor(t, blocks, rank, hi-lo))
				}
			}
		})
	}
}

// startAlltoall starts the messages that trade blocks of n bytes with all other ranks.
func startAlltoall(t *spmd.Team, dst, src []byte, n int) {
	link := t.Link()
	round := link.Round()
	eachOther(t, func(rank int) {
		link.Pending.Add(round.Receive(rank, blockOf(dst, rank, n), 1))
		link.Pending.Add(round.Send(rank, blockOf(src, rank, n)))
	})
}

// partBytes is the most that a rank can show each other rank in one exchange.
func partBytes(t *spmd.Team, c call.Call) int {
	return max(1, min(chunkBytes(t, c), evenShare(t)))
}

// evenShare is a part of an exchange's limit that every rank can have. A shift is quicker than a division.
func evenShare(t *spmd.Team) int { return t.Link().Limit() >> bits.Len(uint(t.Size()-1)) }

// exchangeParts shows bytes [lo, hi) of each other rank's block of src, side by side. It shows nothing if src is empty.
func exchangeParts(t *spmd.Team, c call.Call, src []byte, lo, hi int) [][]byte {
	if len(src) == 0 {
		return t.Link().Exchange(c, 0)
	}
	outbox := t.Link().Outbox((hi - lo) * (t.Size() - 1))
	for rank, rest := 0, outbox; rank < t.Size(); rank++ {
		if rank != t.Rank() {
			rest = rest[simd.Copy(rest, src[rank*int(c.Bytes):][lo:hi]):]
		}
	}
	return t.Link().Exchange(c, len(outbox))
}

// partFor returns the n bytes that another rank has shown the caller with exchangeParts.
func partFor(t *spmd.Team, blocks [][]byte, from, n int) []byte {
	if t.Rank() > from {
		return blockOf(blocks[from], t.Rank()-1, n)
	}
	return blockOf(blocks[from], t.Rank(), n)
}
