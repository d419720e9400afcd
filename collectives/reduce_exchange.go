package collectives

import (
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// windowChunk stays in the L1 cache while all ranks' operands are added to it.
const windowChunk = 16 << 10

// byChunks reduces over a team by exchanges. It leaves the result in dst on root, or on every rank.
func (r *reduction) byChunks(t *spmd.Team, root int, dst, src []byte) {
	inParts := onOneNode(t) && len(src)*(t.Size()-1) > 2*smallBytes
	chunk := t.Link().Limit()
	if !onOneNode(t) && len(src) <= 2*spmd.EagerBytes {
		chunk = min(chunk, spmd.EagerBytes)
	}
	if len(src) > chunk {
		chunk = r.whole(chunk)
	}
	eachChunk(len(src), chunk, func(lo, hi int) {
		result := dst
		if dst != nil {
			result = dst[lo:hi]
		}
		if inParts {
			r.chunkInParts(t, root, result, src[lo:hi])
		} else {
			r.wholeChunk(t, root, result, src[lo:hi])
		}
	})
}

// wholeChunk has each rank that wants the result combine all N copies itself, after one exchange.
func (r *reduction) wholeChunk(t *spmd.Team, root int, dst, src []byte) {
	link, shown := t.Link(), 0
	if t.Rank() != root {
		shown = simd.Copy(link.Outbox(len(src)), src)
	}
	blocks, sums := link.Exchange(r.call, shown), dst
	if dst == nil {
		return
	}
	if t.Rank() >= 2 { // dst may be src, which is read after the first sums are written
		sums = scratch(t, sumsScratch, len(dst))
	}
	r.fold(t.Size(), sums, dst, operands(t, blocks, src, 0))
}

// chunkInParts has each rank combine 1/N of a chunk, and write the result back over the
// operands that it read. Their cache lines thus cross between cores once each way, and no more.
func (r *reduction) chunkInParts(t *spmd.Team, root int, dst, src []byte) {
	link := t.Link()
	from, to := r.partOf(t, len(src))
	copyOthers := func(dst, src []byte) {
		simd.Copy(dst[:from], src)
		simd.Copy(dst[to:], src[to:])
	}
	box := link.Outbox(len(src))
	copyOthers(box, src)
	blocks := link.Exchange(r.call, len(box))
	link.Keep()
	resultFor := func(rank int) []byte {
		if rank == t.Rank() {
			return dst[from:to]
		}
		return blocks[rank][from:to]
	}
	first, last := 0, t.Size()-1 // of the ranks that want the result
	if root != everyRank {
		first, last = root, root
	}
	sums := resultFor(first)
	if first >= 2 { // an operand that is read after the first sums are written
		sums = scratch(t, sumsScratch, to-from)
	}
	r.fold(t.Size(), sums, resultFor(last), operands(t, blocks, src, from))
	for rank := first + 1; rank < last; rank++ {
		simd.Copy(resultFor(rank), sums)
	}
	link.Exchange(r.call, 0)
	if dst != nil {
		copyOthers(dst, box)
	}
}

// operands gives each rank's block from a byte on, and own in place of the caller's.
func operands(t *spmd.Team, blocks [][]byte, own []byte, from int) func(rank int) []byte {
	return func(rank int) []byte {
		if rank == t.Rank() {
			return own[from:]
		}
		return blocks[rank][from:]
	}
}

// partOf returns the caller's even share of n bytes: whole elements, and for numbers whole cache lines.
func (r *reduction) partOf(t *spmd.Team, n int) (lo, hi int) {
	unit := max(r.whole(simd.LineBytes), r.size)
	units := (n + unit - 1) / unit
	return min(n, units*t.Rank()/t.Size()*unit), min(n, units*(t.Rank()+1)/t.Size()*unit)
}

// fold combines the operands of the first few ranks, in rank order, into sums. It writes the result to echo too.
func (r *reduction) fold(ranks int, sums, echo []byte, operand func(rank int) []byte) {
	left, last := operand(0), ranks-1
	if last == 0 {
		copy(echo, left)
		return
	}
	for rank := 1; rank < last; rank++ {
		r.combine(sums, sums, left, operand(rank))
		left = sums
	}
	r.combine(sums, echo, left, operand(last))
}

// AllreduceWindow combines the first n elements of all ranks' arrays, in place.
// Within a node it copies nothing: each rank combines 1/N of the elements straight
// from all arrays, and writes the result straight into them.
func AllreduceWindow[T Reducible](w *spmd.Window[T], n int, op spmd.Op) {
	t := w.Team()
	link, own := t.Link(), w.At(t.Rank(), 0).Shared(n)
	r := reduction{call: byOp[T](t, call.AllreduceWindow, n, 0, op)}
	r.call.Subject = link.SerialOf(w)
	bytes, _ := r.begin(t, own, own)
	if !onOneNode(t) || len(bytes) <= smallBytes/4 {
		r.allreduce(bytes, bytes)
		return
	}
	link.Exchange(r.call, 0)
	from, to := r.partOf(t, len(bytes))
	eachChunk(to-from, windowChunk, func(lo, hi int) {
		array := func(rank int) []byte { return simd.As[byte](w.At(rank, 0).Shared(n))[from+lo : from+hi] }
		r.fold(t.Size(), array(0), array(t.Size()-1), array)
		for rank := 1; rank < t.Size()-1; rank++ {
			copy(array(rank), array(0))
		}
	})
	link.Exchange(r.call, 0)
}
