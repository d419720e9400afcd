package collectives

import (
	"slices"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/reduce"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Allreduce sets dst[i] on every rank to the combination of all ranks' src[i]. dst may be src.
func Allreduce[T Reducible](t *spmd.Team, dst, src []T, op spmd.Op) {
	r := reduction{call: byOp[T](t, call.Allreduce, len(src), 0, op)}
	r.allreduce(r.begin(t, dst, src))
}

// AllreduceFunc is [Allreduce] for elements of any type, combined by a function such as [MinLoc].
// The function is associative, and the same on all ranks. It need not commute: a always comes from lower ranks than b.
func AllreduceFunc[T any](t *spmd.Team, dst, src []T, op func(a, b T) T) {
	r := byFunc(t, call.Allreduce, len(src), 0, op)
	r.allreduce(r.begin(t, dst, src))
}

// AllreduceAsync starts an [Allreduce], which is MPI's own. Ranks start theirs in the same order.
func AllreduceAsync[T Reducible](t *spmd.Team, dst, src []T, op spmd.Op) spmd.Future {
	c := byOp[T](t, call.Allreduce, len(src), 0, op)
	checkOperands(call.Allreduce, dst, src)
	return t.Link().StartAllreduce(c, simd.As[byte](dst), simd.As[byte](src))
}

// Reduce is an [Allreduce] whose result goes only to root. Other ranks' dst is ignored.
func Reduce[T Reducible](t *spmd.Team, dst, src []T, op spmd.Op, root int) {
	r := reduction{call: byOp[T](t, call.Reduce, len(src), root, op)}
	r.reduce(r.begin(t, dst, src))
}

// ReduceFunc is an [AllreduceFunc] whose result goes only to root. Other ranks' dst is ignored.
func ReduceFunc[T any](t *spmd.Team, dst, src []T, op func(a, b T) T, root int) {
	r := byFunc(t, call.Reduce, len(src), root, op)
	r.reduce(r.begin(t, dst, src))
}

// A reduction is a collective that combines elements, which it handles as bytes.
type reduction struct {
	team *spmd.Team
	call call.Call
	size int // of an element
	user func(dst, echo, a, b []byte)
}

// byOp describes a reduction by one of the operations.
func byOp[T Reducible](t *spmd.Team, kind call.Kind, count, root int, op spmd.Op) call.Call {
	c := describe[T](t, kind, count, root)
	if uint(op) > uint(spmd.Prod) { // every type has the first two
		reduce.Checked(kind.String(), int(op), c.Element())
	}
	return c.With(reduce.Op(op))
}

func byFunc[T any](t *spmd.Team, kind call.Kind, count, root int, op func(a, b T) T) reduction {
	return reduction{
		call: describe[T](t, kind, count, root).With(reduce.User),
		user: func(dst, echo, a, b []byte) { reduce.CombineFunc(op, dst, echo, a, b) },
	}
}

func checkOperands[T any](kind call.Kind, dst, src []T) {
	checkLength(kind, "dst", len(dst), len(src))
	if !same(dst, src) {
		checkApart(kind, dst, src)
	}
}

// begin starts the collective, and returns its buffers as bytes. A dst that is ignored becomes nil.
func (r *reduction) begin[T any](t *spmd.Team, dst, src []T) (to, from []byte) {
	r.team, r.size = t, sizeOf[T]()
	if r.call.Kind() == call.Reduce && int(r.call.Root) != r.team.Rank() {
		dst = nil
	} else {
		checkOperands(r.call.Kind(), dst, src)
	}
	r.team.Link().Begin(r.call)
	return simd.As[byte](dst), simd.As[byte](src)
}

// combine sets each element of dst and of echo to that of a, op that of b. Any of them may be the same.
func (r *reduction) combine(dst, echo, a, b []byte) {
	if r.user != nil {
		r.user(dst, echo, a, b)
		return
	}
	reduce.Combine(r.team.Link().Combiner, r.call.Op(), r.call.Element(), dst, echo, a, b)
}

// whole rounds bytes down to whole elements.
func (r *reduction) whole(bytes int) int {
	if r.user == nil { // a number's size is a power of two, which saves a division
		return bytes &^ (r.size - 1)
	}
	return bytes - bytes%r.size
}

// fitsExchanges reports whether exchanges among all ranks are the way to reduce, whatever the operation.
func (r *reduction) fitsExchanges() bool { return onOneNode(r.team) && r.size <= r.team.Link().Limit() }

func (r *reduction) allreduce(dst, src []byte) {
	t := r.team
	leaders := t.Link().Leaders()
	switch {
	case r.fitsExchanges():
		r.byChunks(t, everyRank, dst, src)
	case r.user != nil && len(src) <= min(smallBytes, t.Link().Limit()):
		r.wholeChunk(t, everyRank, dst, src)
	case r.user != nil:
		r.inRankOrder(0, dst, src)
		broadcast(t, r.call, 0, dst)
	case leaders == t:
		r.amongLeaders(t, dst, src)
	case leaders == nil:
		r.byChunks(t.Node(), 0, nil, src)
		broadcastOnNode(t.Node(), r.call, 0, dst)
	default:
		r.byChunks(t.Node(), 0, dst, src)
		r.amongLeaders(leaders, dst, dst)
		broadcastOnNode(t.Node(), r.call, 0, dst)
	}
}

func (r *reduction) amongLeaders(leaders *spmd.Team, dst, src []byte) {
	if len(src) <= leaders.Link().Limit() {
		r.byChunks(leaders, everyRank, dst, src)
	} else {
		callMPI(leaders, r.call, 0, dst, src)
	}
}

func (r *reduction) reduce(dst, src []byte) {
	switch root := int(r.call.Root); {
	case r.fitsExchanges():
		r.byChunks(r.team, root, dst, src)
	case r.user != nil:
		r.inRankOrder(root, dst, src)
	default:
		r.byNodes(root, dst, src)
	}
}

// inRankOrder reduces up a tree of all ranks, in which operands keep their order.
func (r *reduction) inRankOrder(root int, dst, src []byte) {
	t := r.team
	round := t.Link().OneWayRound()
	place := treeOf(t.Rank(), 0, t.Size(), func(rank int) int { return rank })
	sums := r.upTree(&round, place, r.sumsFor(root, dst), src)
	r.handOver(&round, 0, root, dst, sums)
}

// byNodes reduces each node to its leader, and then the leaders to that of root's node.
func (r *reduction) byNodes(root int, dst, src []byte) {
	t, link := r.team, r.team.Link()
	round, home := link.OneWayRound(), link.NodeOf(root)
	var sums []byte
	if link.Leaders() != nil {
		sums = r.sumsFor(root, dst)
	}
	if t.Node().Size() > 1 {
		r.byChunks(t.Node(), 0, sums, src)
		src = sums
	}
	switch {
	case link.Leaders() == nil:
	case pipelinesBetter(t, len(src)) && link.NodeOf(t.Rank()) == home:
		callMPI(link.Leaders(), r.call, home, sums, src)
	case pipelinesBetter(t, len(src)):
		callMPI(link.Leaders(), r.call, home, nil, src)
	default:
		sums = r.upTree(&round, leadersTree(t, root), sums, src)
	}
	r.handOver(&round, t.Nodes()[home][0], root, dst, sums)
}

// sumsFor returns where the caller may keep partial results.
func (r *reduction) sumsFor(root int, dst []byte) []byte {
	if r.team.Rank() == root {
		return dst
	}
	return scratch(r.team, partialScratch, int(r.call.Bytes))
}

// upTree combines own with what the children send, in sums, and sends the result to the parent. It returns that result.
func (r *reduction) upTree(round *spmd.Round, place tree, sums, own []byte) []byte {
	for _, child := range place.children {
		arrival := scratch(r.team, arrivalScratch, len(own))
		round.Receive(child, arrival, r.size).Wait()
		r.combine(sums, sums, own, arrival)
		own = sums
	}
	if place.parent != spmd.NoRank {
		round.Send(place.parent, own).Wait()
	}
	return own
}

// handOver moves the result from the rank at the top of a tree to root.
func (r *reduction) handOver(round *spmd.Round, top, root int, dst, result []byte) {
	switch me := r.team.Rank(); {
	case me == top && top == root:
		if !same(dst, result) {
			copy(dst, result)
		}
	case me == top:
		round.Send(root, result).Wait()
	case me == root:
		round.Receive(top, dst, r.size).Wait()
	}
}

// ReduceScatter combines all ranks' src, which is one block of dst's length for
// each rank, and gives rank r block r of the result.
func ReduceScatter[T Reducible](t *spmd.Team, dst, src []T, op spmd.Op) {
	checkLength(call.ReduceScatter, "src", len(src), len(dst)*t.Size())
	checkApart(call.ReduceScatter, dst, src)
	r := reduction{team: t, call: byOp[T](t, call.ReduceScatter, len(dst), 0, op), size: sizeOf[T]()}
	t.Link().Begin(r.call)
	r.scatter(simd.As[byte](dst), simd.As[byte](src))
}

func (r *reduction) scatter(dst, src []byte) {
	t, n := r.team, len(dst)
	own := blockOf(src, t.Rank(), n)
	switch routeOf(t, r.call, t.Size()) {
	case byMessages:
		arrivals := scratch(t, arrivalScratch, len(src))
		startAlltoall(t, arrivals, src, n)
		t.Link().Pending.Wait()
		r.fold(t.Size(), dst, dst, operands(t, slices.Collect(slices.Chunk(arrivals, n)), own, 0))
	case byMPI:
		callMPI(t, r.call, 0, dst, src)
	default:
		eachChunk(n, max(r.whole(partBytes(t, r.call)), r.size), func(lo, hi int) {
			blocks := exchangeParts(t, r.call, src, lo, hi)
			r.fold(t.Size(), dst[lo:hi], dst[lo:hi], func(rank int) []byte {
				if rank == t.Rank() {
					return own[lo:]
				}
				return partFor(t, blocks, rank, hi-lo)
			})
		})
	}
}
