package collectives

import (
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Broadcast copies root's data over every other rank's.
func Broadcast[T any](t *spmd.Team, data []T, root int) {
	c, bytes := describe[T](t, call.Broadcast, len(data), root), simd.As[byte](data)
	if onOneNode(t) || len(bytes) <= t.Link().Limit() {
		broadcastByChunks(t, c, root, bytes)
	} else {
		callMPI(t, c, bytes, nil)
	}
}

// moveChunk lets one rank fill a chunk while another empties the last, both in their caches.
const moveChunk = 64 << 10

func chunkBytes(t *spmd.Team) int {
	if onOneNode(t) {
		return moveChunk
	}
	return t.Link().Limit()
}

func broadcastByChunks(t *spmd.Team, c call.Call, root int, data []byte) {
	link := t.Link()
	eachChunk(len(data), chunkBytes(t), func(lo, hi int) {
		if t.Rank() == root {
			link.Exchange(c, simd.Copy(link.Outbox(hi-lo), data[lo:hi]))
		} else {
			simd.Copy(data[lo:hi], link.Exchange(c, 0)[root])
		}
	})
}

// Gather joins all ranks' src, in rank order, in root's dst. Other ranks' dst is ignored.
func Gather[T any](t *spmd.Team, dst, src []T, root int) {
	c := describe[T](t, call.Gather, len(src), root)
	if t.Rank() == root {
		checkLength(call.Gather, "dst", len(dst), len(src)*t.Size())
	} else {
		dst = nil
	}
	gather(t, c, simd.As[byte](dst), simd.As[byte](src))
}

// Allgather joins all ranks' src, in rank order, in every rank's dst.
func Allgather[T any](t *spmd.Team, dst, src []T) {
	checkLength(call.Allgather, "dst", len(dst), len(src)*t.Size())
	gather(t, call.Of[T](call.Allgather, len(src), 0), simd.As[byte](dst), simd.As[byte](src))
}

// prefersMPI reports whether MPI moves blocks of this size sooner than exchanges
// do, when a rank shows that many of them at once.
func prefersMPI(t *spmd.Team, c call.Call, blocks int) bool {
	bytes := int(c.Bytes) * blocks
	return !onOneNode(t) && (bytes > t.Link().Limit() || blocks > 1 && bytes*(t.Size()-1) > eagerBytes)
}

func gather(t *spmd.Team, c call.Call, dst, src []byte) {
	if prefersMPI(t, c, 1) {
		callMPI(t, c, dst, src)
		return
	}
	link, n := t.Link(), len(src)
	eachChunk(n, chunkBytes(t), func(lo, hi int) {
		shown := 0
		if dst == nil || c.Kind == call.Allgather {
			shown = simd.Copy(link.Outbox(hi-lo), src[lo:hi])
		}
		if dst != nil {
			simd.Copy(dst[t.Rank()*n+lo:], src[lo:hi])
		}
		for rank, block := range link.Exchange(c, shown) {
			if dst != nil && rank != t.Rank() {
				simd.Copy(dst[rank*n+lo:], block)
			}
		}
	})
}

// Scatter gives rank r block r of root's src, in dst. Other ranks' src is ignored.
func Scatter[T any](t *spmd.Team, dst, src []T, root int) {
	c := describe[T](t, call.Scatter, len(dst), root)
	if t.Rank() == root {
		checkLength(call.Scatter, "src", len(src), len(dst)*t.Size())
	} else {
		src = nil
	}
	if prefersMPI(t, c, t.Size()) {
		callMPI(t, c, dst, src)
		return
	}
	to, from := simd.As[byte](dst), simd.As[byte](src)
	eachChunk(len(to), partBytes(t), func(lo, hi int) {
		if blocks := exchangeParts(t, c, from, len(to), lo, hi); t.Rank() == root {
			simd.Copy(to[lo:hi], from[root*len(to)+lo:])
		} else {
			simd.Copy(to[lo:hi], blocks[root][t.Rank()*(hi-lo):])
		}
	})
}

// Alltoall sends block r of src to rank r. Block r of dst is what rank r sent.
func Alltoall[T any](t *spmd.Team, dst, src []T) {
	checkLength(call.Alltoall, "src", len(src), len(src)/t.Size()*t.Size())
	checkLength(call.Alltoall, "dst", len(dst), len(src))
	c := call.Of[T](call.Alltoall, len(src)/t.Size(), 0)
	if prefersMPI(t, c, t.Size()) {
		callMPI(t, c, dst, src)
		return
	}
	to, from, n := simd.As[byte](dst), simd.As[byte](src), int(c.Bytes)
	eachChunk(n, partBytes(t), func(lo, hi int) {
		for rank, block := range exchangeParts(t, c, from, n, lo, hi) {
			if rank == t.Rank() {
				simd.Copy(to[rank*n+lo:], from[rank*n+lo:][:hi-lo])
			} else {
				simd.Copy(to[rank*n+lo:], block[t.Rank()*(hi-lo):][:hi-lo])
			}
		}
	})
}

// partBytes is the most that a rank can show each other rank in one exchange.
func partBytes(t *spmd.Team) int { return max(1, min(chunkBytes(t), t.Link().Limit()/t.Size())) }

// exchangeParts shows bytes [lo, hi) of each n-byte block of src, side by side.
// It leaves a gap for the caller's own, and shows nothing if src is empty.
func exchangeParts(t *spmd.Team, c call.Call, src []byte, n, lo, hi int) [][]byte {
	if len(src) == 0 {
		return t.Link().Exchange(c, 0)
	}
	outbox := t.Link().Outbox((hi - lo) * t.Size())
	for rank := range t.Size() {
		if rank != t.Rank() {
			simd.Copy(outbox[rank*(hi-lo):], src[rank*n+lo:][:hi-lo])
		}
	}
	return t.Link().Exchange(c, len(outbox))
}
