package collectives

import (
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/reduce"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Scan sets dst[i] on rank r to the combination of src[i] of ranks 0 to r. dst may be src.
func Scan[T Reducible](t *spmd.Team, dst, src []T, op spmd.Op) {
	r := reduction{call: byOp[T](t, call.Scan, len(src), 0, op)}
	r.scan(r.begin(t, dst, src))
}

// ExclusiveScan is a [Scan] that leaves out the caller's own src. Rank 0 gets the operation's identity: 0 for Sum.
func ExclusiveScan[T Reducible](t *spmd.Team, dst, src []T, op spmd.Op) {
	r := reduction{call: byOp[T](t, call.ExclusiveScan, len(src), 0, op)}
	r.scan(r.begin(t, dst, src))
	if t.Rank() == 0 {
		fill(dst, reduce.Identity[T](r.call.Op()))
	}
}

// ScanFunc is [Scan] by a function, like [AllreduceFunc].
func ScanFunc[T any](t *spmd.Team, dst, src []T, op func(a, b T) T) {
	r := byFunc(t, call.Scan, len(src), 0, op)
	r.scan(r.begin(t, dst, src))
}

// ExclusiveScanFunc is [ExclusiveScan] by a function, like [AllreduceFunc]. It leaves rank 0's dst as it is.
func ExclusiveScanFunc[T any](t *spmd.Team, dst, src []T, op func(a, b T) T) {
	r := byFunc(t, call.ExclusiveScan, len(src), 0, op)
	r.scan(r.begin(t, dst, src))
}

func fill[T any](dst []T, value T) {
	for i := range dst {
		dst[i] = value
	}
}

func (r *reduction) scan(dst, src []byte) {
	if r.fitsExchanges() {
		r.scanByExchanges(dst, src)
	} else {
		r.scanByDoubling(dst, src)
	}
}

// scanByExchanges has each rank combine the operands of the ranks before it.
func (r *reduction) scanByExchanges(dst, src []byte) {
	t, link := r.team, r.team.Link()
	ranks := t.Rank()
	if r.call.Kind() == call.Scan {
		ranks++
	}
	eachChunk(len(src), max(r.whole(pipelineChunk(len(src))), r.size), func(lo, hi int) {
		shown := 0
		if t.Rank() < t.Size()-1 {
			shown = simd.Copy(link.Outbox(hi-lo), src[lo:hi])
		}
		blocks, sums := link.Exchange(r.call, shown), dst[lo:hi]
		if ranks > 2 { // dst may be src, which is read after the first sums are written
			sums = scratch(t, sumsScratch, hi-lo)
		}
		if ranks > 0 {
			r.fold(ranks, sums, dst[lo:hi], operands(t, blocks, src[lo:hi], 0))
		}
	})
}

// scanByDoubling takes ⌈log₂ N⌉ steps. Before the step at distance d = 1, 2, 4, ... a rank's partial result
// covers the d ranks that end with itself. It sends that to rank+d, and puts what rank-d sends in front of it.
func (r *reduction) scanByDoubling(dst, src []byte) {
	t, link := r.team, r.team.Link()
	round, exclusive := link.OneWayRound(), r.call.Kind() == call.ExclusiveScan
	partial, sums := src, dst
	if exclusive {
		sums = scratch(t, partialScratch, len(src))
	}
	arrival := scratch(t, arrivalScratch, len(src))
	for distance := 1; distance < t.Size(); distance *= 2 {
		hears := t.Rank() >= distance
		if hears {
			link.Pending.Add(round.Receive(t.Rank()-distance, arrival, r.size))
		}
		if t.Rank()+distance < t.Size() {
			link.Pending.Add(round.Send(t.Rank()+distance, partial))
		}
		link.Pending.Wait()
		if !hears {
			continue
		}
		if !exclusive || t.Rank()+2*distance < t.Size() {
			r.combine(sums, sums, arrival, partial)
			partial = sums
		}
		if exclusive && distance == 1 {
			copy(dst, arrival)
		} else if exclusive {
			r.combine(dst, dst, arrival, dst)
		}
	}
	if !exclusive && t.Rank() == 0 {
		copy(dst, src)
	}
}
