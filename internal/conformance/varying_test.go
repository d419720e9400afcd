package conformance

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

func expectSlice[T comparable](t *spmd.Team, what string, got, want []T) {
	expect(t, "the length of "+what, len(got), len(want))
	expectEach(t, what, got, func(i int) T { return want[i] })
}

// varyingBlocks moves blocks of random lengths, a third of them empty, and reuses each result as the next buffer.
func varyingBlocks(t *spmd.Team) {
	type item [3]byte
	var got []item
	var lengths []int
	for trial, longest := range []int{1, 30, 3000, max(30_000, 300_000/t.Size())} {
		block := func(from, to int) []item {
			random := rand.New(rand.NewPCG(uint64(trial), uint64(from*t.Size()+to)))
			n := min(random.IntN(3), 1) * random.IntN(longest)
			return filled(n, func(i int) item { return item{byte(from), byte(to), byte(i % 251)} })
		}
		join := func(part func(rank int) []item) ([]item, []int) {
			parts := filled(t.Size(), part)
			return slices.Concat(parts...), filled(t.Size(), func(rank int) int { return len(parts[rank]) })
		}
		verify := func(what string, to int) {
			want, wantLengths := join(func(from int) []item { return block(from, to) })
			expectSlice(t, what, got, want)
			expectSlice(t, "the lengths of "+what, lengths, wantLengths)
		}
		me, root := t.Rank(), trial%t.Size()
		src, counts := join(func(to int) []item { return block(me, to) })
		got, lengths = collectives.Alltoallv(t, got, src, counts)
		verify("Alltoallv", me)
		got, lengths = collectives.Allgatherv(t, got, block(me, 0))
		verify("Allgatherv", 0)
		got, lengths = collectives.Gatherv(t, got, block(me, root), root)
		if me == root {
			verify("Gatherv", root)
		}
		expectSlice(t, "Scatterv", collectives.Scatterv(t, got, src, counts, root), block(root, me))
		got, lengths = collectives.Alltoallv(t, src, src, counts)
		verify("Alltoallv into its source", me)
	}
}

func scans(t *spmd.Team) {
	me := t.Rank()
	for _, n := range []int{0, 1, 513, 40_000} {
		value := func(i int) int32 { return int32(i + me) }
		before := func(ranks int) func(int) int32 {
			return func(i int) int32 { return int32(i*ranks + ranks*(ranks-1)/2) }
		}
		src, dst := filled(n, value), make([]int32, n)
		collectives.Scan(t, dst, src, spmd.Sum)
		expectEach(t, "Scan", dst, before(me+1))
		collectives.ExclusiveScan(t, dst, src, spmd.Sum)
		expectEach(t, "ExclusiveScan", dst, before(me))
		collectives.ExclusiveScan(t, src, src, spmd.Sum)
		expectEach(t, "ExclusiveScan in place", src, before(me))
		src = filled(n, value)
		collectives.Scan(t, src, src, spmd.Sum)
		expectEach(t, "Scan in place", src, before(me+1))
	}
	lowest := collectives.ExclusiveScanValue(t, float64(-me), spmd.Min)
	bits := collectives.ExclusiveScanValue(t, uint8(0x7f), spmd.And)
	highest := collectives.ExclusiveScanValue(t, int16(me), spmd.Max)
	got, want := [3]float64{lowest, float64(bits), float64(highest)}, [3]float64{float64(1 - me), 0x7f, float64(me - 1)}
	if me == 0 {
		want = [3]float64{math.Inf(1), math.MaxUint8, math.MinInt16}
	}
	expect(t, "ExclusiveScanValue", got, want)
}

// An affine map is x → scale·x + shift. Composing such maps is associative, but does not commute.
type affine struct {
	scale, shift uint32
	count        uint32 // makes its size divide no cache line
}

func compose(a, b affine) affine {
	return affine{a.scale * b.scale, b.scale*a.shift + b.shift, a.count + b.count}
}

func userOperations(t *spmd.Team) {
	me, root := t.Rank(), t.Size()/2
	of := func(rank, i int) affine { return affine{uint32(3 + 2*rank), uint32(i + rank*rank), 1} }
	upTo := func(last int) func(int) affine {
		return func(i int) affine {
			result := of(0, i)
			for rank := 1; rank <= last; rank++ {
				result = compose(result, of(rank, i))
			}
			return result
		}
	}
	for _, n := range []int{0, 3, 1500, 25_000} {
		src, dst := filled(n, func(i int) affine { return of(me, i) }), make([]affine, n)
		collectives.ScanFunc(t, dst, src, compose)
		expectEach(t, "ScanFunc", dst, upTo(me))
		collectives.ExclusiveScanFunc(t, dst, src, compose)
		expectEach(t, "ExclusiveScanFunc", dst, upTo(me-1))
		collectives.ReduceFunc(t, dst, src, compose, root)
		if me == root {
			expectEach(t, "ReduceFunc", dst, upTo(t.Size()-1))
		}
		collectives.AllreduceFunc(t, src, src, compose)
		expectEach(t, "AllreduceFunc", src, upTo(t.Size()-1))
	}
	own := collectives.Located[float32]{Value: float32(me % 2), At: me}
	expect(t, "MinLoc", collectives.AllreduceValueFunc(t, own, collectives.MinLoc).At, 0)
	expect(t, "MaxLoc", collectives.AllreduceValueFunc(t, own, collectives.MaxLoc).At, min(1, t.Size()-1))
}

func bitsAndComplexNumbers(t *spmd.Team) {
	for _, n := range []int{13, 150_001} {
		of := func(rank, i int) uint16 { return uint16((i + 1) * (rank*2654435761 + 40503) >> 3) }
		for op, apply := range []func(a, b uint16) uint16{
			func(a, b uint16) uint16 { return a & b },
			func(a, b uint16) uint16 { return a | b },
			func(a, b uint16) uint16 { return a ^ b },
		} {
			values := filled(n, func(i int) uint16 { return of(t.Rank(), i) })
			collectives.Allreduce(t, values, values, spmd.And+spmd.Op(op))
			expectEach(t, "a bitwise Allreduce", values, func(i int) uint16 {
				result := of(0, i)
				for rank := 1; rank < t.Size(); rank++ {
					result = apply(result, of(rank, i))
				}
				return result
			})
		}
		turns := slices.Repeat([]complex64{1i}, n)
		collectives.Allreduce(t, turns, turns, spmd.Prod)
		expectEach(t, "a complex Prod", turns, func(int) complex64 { return []complex64{1, 1i, -1, -1i}[t.Size()%4] })
	}
	size := float64(t.Size())
	expect(t, "a complex Sum", collectives.AllreduceValue(t, 1+2i, spmd.Sum), complex(size, 2*size))
	expect(t, "a complex Min panics", panics(func() { collectives.AllreduceValue(t, 1i, spmd.Min) }), true)
	expect(t, "Xor of floats panics", panics(func() { collectives.AllreduceValue(t, 1.5, spmd.Xor) }), true)
}

func singleValues(t *spmd.Team) {
	me, last := t.Rank(), t.Size()-1
	ranks := filled(t.Size(), func(rank int) int { return rank })
	expect(t, "ScanValue", collectives.ScanValue(t, 1, spmd.Sum), me+1)
	expectSlice(t, "AllgatherValue", collectives.AllgatherValue(t, me), ranks)
	gathered, sum := collectives.GatherValue(t, me, last), collectives.ReduceValue(t, 1, spmd.Sum, last)
	if me == last {
		expectSlice(t, "GatherValue", gathered, ranks)
		expect(t, "ReduceValue", sum, t.Size())
	}
	// The root gets further ahead than the others remember.
	for i := range 150 {
		expect(t, "BroadcastValue", collectives.BroadcastValue(t, [2]int{me, i}, last), [2]int{last, i})
	}
	all := make([]int, t.Size())
	all[me] = me
	collectives.Allgather(t, all, all[me:me+1])
	expectSlice(t, "Allgather in place", all, ranks)
}

func asyncCollectives(t *spmd.Team) {
	var all spmd.Promise
	var buffers [][]int
	for i, n := range []int{0, 1, 30_000} {
		buffers = append(buffers, filled(n, func(k int) int { return k + t.Rank() }))
		all.Add(collectives.BroadcastAsync(t, buffers[i], i%t.Size()))
	}
	t.Barrier()
	all.Wait()
	for i, buffer := range buffers {
		expectEach(t, "BroadcastAsync", buffer, func(k int) int { return k + i%t.Size() })
	}

	// The last rank starts the barrier only when every other has found it unfinished.
	last := t.Size() - 1
	for rank := 0; rank < last && t.Rank() == last; rank++ {
		t.Receive(rank, 0, []bool{})
	}
	barrier := t.BarrierAsync()
	if t.Rank() < last {
		expect(t, "a barrier that one rank has not started", barrier.Ready(), false)
		t.Send(last, 0, []bool{})
	}
	barrier.Wait()
}

func slotSums(t *spmd.Team) {
	sizes := []int{20_001}
	if len(t.Nodes()) == 1 { // elsewhere their windows take long to make
		sizes = append(sizes, 0, 5)
	}
	for _, n := range sizes {
		sum := collectives.NewSlotSum[float32](t, n, collectives.SlotOptions{Sharded: n > 5})
		for round := range 2 {
			values := filled(n, func(i int) float32 { return float32(i%100 + round*t.Rank()) })
			sum.Sum(values, values)
			expectEach(t, "SlotSum", values, func(i int) float32 {
				return float32(i%100*t.Size() + round*t.Size()*(t.Size()-1)/2)
			})
		}
		sum.Free()
	}
}
