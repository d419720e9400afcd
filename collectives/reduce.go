package collectives

import (
	"unsafe"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Allreduce sets dst[i] on every rank to the combination of all ranks' src[i]. dst may be src.
func Allreduce[T Number](t *spmd.Team, dst, src []T, op spmd.Op) {
	checkLength(call.Allreduce, "dst", len(dst), len(src))
	c := call.Of[T](call.Allreduce, len(src), 0).With(op)
	if !hasTwoLevels(t) {
		reduceFlat(t, c, dst, src)
		return
	}
	node, leaders := t.Node(), t.Link().Leaders()
	if leaders == nil {
		reduceByChunks(node, c, 0, nil, src)
	} else {
		reduceByChunks(node, c, 0, dst, src)
		reduceFlat(leaders, c, dst, dst)
	}
	broadcastByChunks(node, c, 0, simd.As[byte](dst))
}

// AllreduceAsync starts an [Allreduce], which is MPI's own. Ranks start theirs in the same order.
func AllreduceAsync[T Number](t *spmd.Team, dst, src []T, op spmd.Op) spmd.Future {
	checkLength(call.Allreduce, "dst", len(dst), len(src))
	return t.Link().StartAllreduce(call.Of[T](call.Allreduce, len(src), 0).With(op), simd.As[byte](dst), simd.As[byte](src))
}

// Reduce is an [Allreduce] whose result goes only to root. Other ranks' dst is ignored.
func Reduce[T Number](t *spmd.Team, dst, src []T, op spmd.Op, root int) {
	c := describe[T](t, call.Reduce, len(src), root).With(op)
	if t.Rank() == root {
		checkLength(call.Reduce, "dst", len(dst), len(src))
	} else {
		dst = nil
	}
	reduceFlat(t, c, dst, src)
}

// ReduceScatter combines all ranks' src, which is one block of dst's length for
// each rank, and gives rank r block r of the result.
func ReduceScatter[T Number](t *spmd.Team, dst, src []T, op spmd.Op) {
	n, link := len(dst), t.Link()
	checkLength(call.ReduceScatter, "src", len(src), n*t.Size())
	c := call.Of[T](call.ReduceScatter, n, 0).With(op)
	chunk := elementsIn[T](link.Limit()) / t.Size()
	if prefersMPI(t, c, t.Size()) {
		callMPI(t, c, dst, src)
		return
	}
	eachChunk(n, max(chunk, 1), func(lo, hi int) {
		blocks := exchangeParts(t, c, simd.As[byte](src), n*sizeOf[T](), lo*sizeOf[T](), hi*sizeOf[T]())
		combine(t, op, dst[lo:hi], dst[lo:hi], func(rank int) []T {
			if rank == t.Rank() {
				return src[rank*n+lo:]
			}
			return simd.As[T](blocks[rank])[t.Rank()*(hi-lo):]
		})
	})
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

func elementsIn[T any](bytes int) int { return bytes / sizeOf[T]() }

// hasTwoLevels reports whether the team has several nodes, and several ranks on one of them.
func hasTwoLevels(t *spmd.Team) bool { return !onOneNode(t) && len(t.Nodes()) < t.Size() }

// reduceFlat takes no account of which ranks share a node.
func reduceFlat[T Number](t *spmd.Team, c call.Call, dst, src []T) {
	root := everyRank
	if c.Kind == call.Reduce {
		root = int(c.Root)
	}
	if onOneNode(t) || int(c.Bytes) <= t.Link().Limit() {
		reduceByChunks(t, c, root, dst, src)
	} else {
		callMPI(t, c, dst, src)
	}
}

const (
	everyRank = -1
	// smallBytes is how much a rank reads in less time than another exchange takes.
	smallBytes = 8 << 10
	// eagerBytes is the most that MPI sends over TCP without first asking the receiver.
	eagerBytes = 60 << 10
	// windowChunk stays in the L1 cache while all ranks' operands are added to it.
	windowChunk = 16 << 10
)

// reduceByChunks leaves the result in dst on root, or on every rank.
func reduceByChunks[T Number](t *spmd.Team, c call.Call, root int, dst, src []T) {
	chunk := elementsIn[T](t.Link().Limit())
	if !onOneNode(t) && int(c.Bytes) <= 2*eagerBytes {
		chunk = min(chunk, elementsIn[T](eagerBytes))
	}
	inParts := onOneNode(t) && int(c.Bytes)*(t.Size()-1) > 2*smallBytes
	for lo := 0; lo == 0 || lo < len(src); lo += chunk {
		hi, result := min(lo+chunk, len(src)), dst
		if dst != nil {
			result = dst[lo:hi]
		}
		if inParts {
			reduceInParts(t, c, root, result, src[lo:hi])
		} else {
			reduceWhole(t, c, root, result, src[lo:hi])
		}
	}
}

// reduceWhole has each rank that wants the result combine all N copies itself, after one exchange.
func reduceWhole[T Number](t *spmd.Team, c call.Call, root int, dst, src []T) {
	link, shown := t.Link(), 0
	if t.Rank() != root {
		shown = simd.Copy(link.Outbox(len(src)*sizeOf[T]()), simd.As[byte](src))
	}
	blocks, sums := link.Exchange(c, shown), dst
	if dst == nil {
		return
	}
	if t.Rank() >= 2 { // dst may be src, which is read after the first sums are written
		sums = scratch[T](t, len(dst))
	}
	combine(t, spmd.Op(c.Op), sums, dst, operands(t, blocks, src, 0))
}

// reduceInParts has each rank combine 1/N of a chunk, and write the result back over the
// operands that it read. Their cache lines thus cross between cores once each way, and no more.
func reduceInParts[T Number](t *spmd.Team, c call.Call, root int, dst, src []T) {
	link, me := t.Link(), t.Rank()
	from, to := partOf[T](len(src), me, t.Size())
	copyOthers := func(dst, src []T) {
		simd.Copy(simd.As[byte](dst[:from]), simd.As[byte](src))
		simd.Copy(simd.As[byte](dst[to:]), simd.As[byte](src[to:]))
	}
	box := simd.As[T](link.Outbox(len(src) * sizeOf[T]()))
	copyOthers(box, src)
	blocks := link.Exchange(c, len(box)*sizeOf[T]())
	link.Keep()
	partFor := func(rank int) []T {
		if rank == me {
			return dst[from:to]
		}
		return simd.As[T](blocks[rank])[from:to]
	}
	first, last := 0, t.Size()-1 // of the ranks that want the result
	if root != everyRank {
		first, last = root, root
	}
	sums := partFor(first)
	if first >= 2 { // an operand that is read after the first sums are written
		sums = scratch[T](t, to-from)
	}
	combine(t, spmd.Op(c.Op), sums, partFor(last), operands(t, blocks, src, from))
	for rank := first + 1; rank < last; rank++ {
		simd.Copy(simd.As[byte](partFor(rank)), simd.As[byte](sums))
	}
	if link.Exchange(c, 0); dst != nil {
		copyOthers(dst, box)
	}
}

// operands gives each rank's block from an element on, and own in place of the caller's.
func operands[T any](t *spmd.Team, blocks [][]byte, own []T, from int) func(rank int) []T {
	return func(rank int) []T {
		if rank == t.Rank() {
			return own[from:]
		}
		return simd.As[T](blocks[rank])[from:]
	}
}

// partOf cuts n elements into whole cache lines, evenly.
func partOf[T any](n, part, parts int) (lo, hi int) {
	line := simd.Line[T]()
	lines := (n + line - 1) / line
	return min(n, lines*part/parts*line), min(n, lines*(part+1)/parts*line)
}

func scratch[T any](t *spmd.Team, n int) []T {
	link := t.Link()
	if bytes := n * sizeOf[T](); len(link.Scratch) < bytes {
		link.Scratch = simd.Alloc[byte](bytes)
	}
	return simd.As[T](link.Scratch)[:n]
}

// combine folds all ranks' operands, in rank order, into sums. It writes the result to echo too.
func combine[T Number](t *spmd.Team, op spmd.Op, sums, echo []T, operand func(rank int) []T) {
	left, last := operand(0), t.Size()-1
	if last == 0 {
		copy(sums, left)
		copy(echo, left)
		return
	}
	for rank := 1; rank < last; rank++ {
		simd.Combine(t.Link().Combiner, op, sums, sums, left, operand(rank))
		left = sums
	}
	simd.Combine(t.Link().Combiner, op, sums, echo, left, operand(last))
}

// AllreduceWindow combines the first n elements of all ranks' arrays, in place.
// Within a node it copies nothing: each rank combines 1/N of the elements straight
// from all arrays, and writes the result straight into them.
func AllreduceWindow[T Number](w *spmd.Window[T], n int, op spmd.Op) {
	t := w.Team()
	own := w.At(t.Rank(), 0).Shared(n)
	if !onOneNode(t) || n*sizeOf[T]() <= smallBytes/4 {
		Allreduce(t, own, own, op)
		return
	}
	c := call.Of[T](call.AllreduceWindow, n, 0).With(op)
	t.Link().Exchange(c, 0)
	from, to := partOf[T](n, t.Rank(), t.Size())
	eachChunk(to-from, elementsIn[T](windowChunk), func(lo, hi int) {
		array := func(rank int) []T { return w.At(rank, from+lo).Shared(hi - lo) }
		combine(t, op, array(0), array(t.Size()-1), array)
		for rank := 1; rank < t.Size()-1; rank++ {
			copy(array(rank), array(0))
		}
	})
	t.Link().Exchange(c, 0)
}
