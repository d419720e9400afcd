package main

import (
	"math"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

func (b *bench) moves() []call {
	t, n := b.Team, b.n
	in, out := b.src[:n], b.dst[:n]
	allIn, allOut := b.src[:n*b.Size()], b.dst[:n*b.Size()]
	counts := slices.Repeat([]int{n}, b.Size())
	joined := func(from int) func() {
		return func() {
			for rank := range b.Size() {
				b.expectSum(allOut[rank*n:][:n], rank, 1, from)
			}
		}
	}
	transposed := joined(b.Rank() * n)
	broadcast := func() { b.expectSum(in, 0, 1, 0) }
	scattered := func() { b.expectSum(out, 0, 1, b.Rank()*n) }
	return []call{
		{name: "barrier", run: t.Barrier, check: func() {}, oneValue: true},
		{name: "barrier_async", run: func() { t.BarrierAsync().Wait() }, check: func() {}, oneValue: true},
		{name: "broadcast", run: func() { collectives.Broadcast(t, in, 0) }, check: broadcast},
		{name: "broadcast_async", run: func() { collectives.BroadcastAsync(t, in, 0).Wait() }, check: broadcast},
		{name: "gather", run: func() { collectives.Gather(t, allOut, in, 0) }, check: b.on(0, joined(0))},
		{name: "gatherv", run: func() { collectives.Gatherv(t, allOut, in, 0) }, check: b.on(0, joined(0))},
		{name: "allgather", run: func() { collectives.Allgather(t, allOut, in) }, check: joined(0)},
		{name: "allgatherv", run: func() { collectives.Allgatherv(t, allOut, in) }, check: joined(0)},
		{name: "scatter", run: func() { collectives.Scatter(t, out, allIn, 0) }, check: scattered},
		{name: "scatterv", run: func() { collectives.Scatterv(t, out, allIn, counts, 0) }, check: scattered},
		{name: "alltoall", run: func() { collectives.Alltoall(t, allOut, allIn) }, check: transposed},
		{name: "alltoallv", run: func() { collectives.Alltoallv(t, allOut, allIn, counts) }, check: transposed},
	}
}

func (b *bench) reductions() []call {
	t, n := b.Team, b.n
	in := b.src[:n]
	out := b.dst[:n]
	allIn := b.src[:n*b.Size()]
	sumOf := func(ranks, from int) func() { return func() { b.expectSum(out, 0, ranks, from) } }
	all, before := sumOf(b.Size(), 0), sumOf(b.Rank(), 0)
	return []call{
		{name: "reduce", run: func() { collectives.Reduce(t, out, in, spmd.Sum, 0) }, check: b.on(0, all)},
		{name: "allreduce", run: func() { collectives.Allreduce(t, out, in, spmd.Sum) }, check: all},
		{
			name:  "reduce_scatter",
			run:   func() { collectives.ReduceScatter(t, out, allIn, spmd.Sum) },
			check: sumOf(b.Size(), b.Rank()*n),
		},
		{name: "scan", run: func() { collectives.Scan(t, out, in, spmd.Sum) }, check: sumOf(b.Rank()+1, 0)},
		{name: "exclusive_scan", run: func() { collectives.ExclusiveScan(t, out, in, spmd.Sum) }, check: before},
		b.exclusiveOr(),
		b.minimumWithLocation(),
	}
}

func (b *bench) exclusiveOr() call {
	in, out := simd.As[uint64](b.src[:b.n]), simd.As[uint64](b.dst[:b.n])
	check := func() {
		for i, bits := range out {
			for rank := 1; rank < b.Size(); rank++ {
				bits ^= math.Float64bits(b.input(rank, i))
			}
			b.expect(math.Float64frombits(bits), b.input(0, i))
		}
	}
	return call{name: "allreduce_xor", run: func() { collectives.Allreduce(b.Team, out, in, spmd.Xor) }, check: check}
}

// minimumWithLocation reduces pairs, each of which takes the room of two numbers.
func (b *bench) minimumWithLocation() call {
	type pair = collectives.Located[float64]
	in, out := simd.As[pair](b.src)[:(b.n+1)/2], simd.As[pair](b.dst)[:(b.n+1)/2]
	return call{
		name: "allreduce_minloc",
		prepare: func() {
			for i := range in {
				in[i] = pair{Value: -b.input(b.Rank(), i), At: b.Rank()}
			}
		},
		run: func() { collectives.AllreduceFunc(b.Team, out, in, collectives.MinLoc) },
		check: func() {
			for i, got := range out {
				b.expect(got.Value, -b.input(b.Size()-1, i))
				b.expect(float64(got.At), float64(b.Size()-1))
			}
		},
	}
}

// messages go between rank 0 and the last rank, or round a ring.
func (b *bench) messages() []call {
	n, last := b.n, b.Size()-1
	in, out := b.src[:n], b.dst[:n]
	ring := b.Grid(spmd.Axis{Periodic: true})
	before, after := ring.Neighbour(0, -1), ring.Neighbour(0, 1)
	halos, edges := [][]float64{out, b.dst[n : 2*n]}, [][]float64{in, b.src[n : 2*n]}
	pingPong := func() {
		switch b.Rank() {
		case 0:
			b.Send(last, 0, in)
			b.Receive(last, 0, out)
		case last:
			b.Receive(0, 0, out)
			b.Send(0, 0, out)
		}
	}
	return []call{
		{name: "ping_pong", run: pingPong, check: b.on(0, func() { b.expectSum(out, 0, 1, 0) }), repeats: 2},
		{
			name:  "send_receive",
			run:   func() { b.SendReceive(after, in, before, out, 0) },
			check: func() { b.expectSum(out, before, 1, 0) },
		},
		{
			name: "neighbours",
			run:  func() { collectives.NeighbourExchange(ring, halos, edges) },
			check: func() {
				b.expectSum(halos[0], before, 1, n)
				b.expectSum(halos[1], after, 1, 0)
			},
		},
	}
}

// oneSided calls go from rank 0 to the last rank, which waits in the next barrier.
func (b *bench) oneSided() []call {
	n, last := b.n, b.Size()-1
	w, own := b.window, b.src[:n*b.burst]
	prepare := func() {
		b.fill(own, 0)
		b.fill(w.Local(), 1)
	}
	burst := func(each func(p spmd.Ptr[float64], data []float64)) func() {
		return b.on(0, func() {
			for i := range b.burst {
				each(w.At(last, i*n), own[i*n:][:n])
			}
		})
	}
	startPuts := burst(func(p spmd.Ptr[float64], data []float64) { p.PutAsync(data) })
	putAsync := func() {
		startPuts()
		w.Flush()
	}
	accumulate := func(p spmd.Ptr[float64], data []float64) { spmd.Accumulate(p, data, spmd.Sum).Wait() }
	fetchAdd := func(p spmd.Ptr[float64], data []float64) { data[0] = spmd.FetchAdd(p, data[0]) }
	put := b.on(last, func() { b.expectSum(w.Local(), 0, 1, 0) })
	got := b.on(0, func() { b.expectSum(own, 1, 1, 0) })
	added := b.on(last, func() { b.expectSum(w.Local(), 0, 2, 0) })
	calls := []call{
		{name: "put", run: burst(spmd.Ptr[float64].Put), check: put},
		{name: "put_async", run: putAsync, check: put},
		{name: "get", run: burst(spmd.Ptr[float64].Get), check: got},
		{name: "accumulate", run: burst(accumulate), check: added},
		{name: "fetch_add", run: burst(fetchAdd), check: func() { got(); added() }, oneValue: true},
	}
	for i := range calls {
		calls[i].prepare, calls[i].repeats = prepare, b.burst
	}
	return calls
}
