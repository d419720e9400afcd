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
	if !onOneNode(t) && (n > chunk || int(c.Bytes)*t.Size() > smallBytes) {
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
	// reduceChunk keeps a chunk in the caches between its writing and its reading.
	reduceChunk = 32 << 10
)

// reduceByChunks leaves the result in dst on root, or on every rank.
//
// Each rank that wants a chunk's result can combine all N copies itself, after one
// exchange. With more than two ranks and much data it is quicker for each to combine
// 1/N of the chunk, and to show the others that part in a second exchange.
func reduceByChunks[T Number](t *spmd.Team, c call.Call, root int, dst, src []T) {
	link, me, op := t.Link(), t.Rank(), spmd.Op(c.Op)
	inParts := onOneNode(t) && t.Size() > 2 && int(c.Bytes)*t.Size() > 2*smallBytes
	chunk := link.Limit()
	if onOneNode(t) && !inParts {
		chunk = reduceChunk
	}
	eachChunk(len(src), elementsIn[T](chunk), func(lo, hi int) {
		own, shown := src[lo:hi], 0
		if inParts || me != root {
			shown = copy(link.Outbox(len(own)*sizeOf[T]()), simd.As[byte](own))
		}
		blocks := link.Exchange(c, shown)
		from, to := 0, len(own)
		operand := func(rank int) []T {
			if rank == me {
				return own[from:]
			}
			return simd.As[T](blocks[rank])[from:]
		}
		if !inParts {
			if dst != nil {
				combineInto(t, op, dst[lo:hi], operand)
			}
			return
		}
		from, to = partOf[T](len(own), me, t.Size())
		part := simd.As[T](link.Outbox((to - from) * sizeOf[T]()))
		combine(t, op, part, part, operand)
		if parts := link.Exchange(c, len(part)*sizeOf[T]()); dst != nil {
			rest := simd.As[byte](dst[lo:hi])
			for _, part := range parts {
				rest = rest[copy(rest, part):]
			}
		}
	})
}

// partOf cuts n elements into whole cache lines, evenly.
func partOf[T any](n, part, parts int) (lo, hi int) {
	line := simd.Line[T]()
	lines := (n + line - 1) / line
	return min(n, lines*part/parts*line), min(n, lines*(part+1)/parts*line)
}

// combineInto is combine for a dst that may be the caller's own operand.
func combineInto[T Number](t *spmd.Team, op spmd.Op, dst []T, operand func(rank int) []T) {
	sums := dst
	if t.Rank() >= 2 {
		sums = scratch[T](t, len(dst))
	}
	combine(t, op, sums, dst, operand)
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
	eachChunk(to-from, elementsIn[T](reduceChunk/2), func(lo, hi int) {
		array := func(rank int) []T { return w.At(rank, from+lo).Shared(hi - lo) }
		combine(t, op, array(0), array(t.Size()-1), array)
		for rank := 1; rank < t.Size()-1; rank++ {
			copy(array(rank), array(0))
		}
	})
	t.Link().Exchange(c, 0)
}
