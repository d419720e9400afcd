package conformance

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// lengths, in 4-byte elements, lie on both sides of every change of algorithm and past every chunk size.
func lengths(t *spmd.Team) []int {
	limit := t.Link().Limit() / 4
	return []int{0, 1, 8, 9, 169, 513, 2049, 8193, limit, limit + 1, 1 + 600_000/t.Size()}
}

func reductions(t *spmd.Team) {
	for _, n := range lengths(t) {
		reduceAll(t, n)
	}
}

func reduceAll(t *spmd.Team, n int) {
	size, root := t.Size(), n%t.Size()
	value := func(i int) float32 { return float32(i%1000 + t.Rank()) }
	sum := func(i int) float32 { return float32(i%1000*size + size*(size-1)/2) }
	src, dst := filled(n, value), make([]float32, n)

	collectives.Allreduce(t, dst, src, spmd.Sum)
	expectEach(t, "Allreduce", dst, sum)
	clear(dst)
	collectives.Reduce(t, dst, src, spmd.Sum, root)
	expectEach(t, "the source of a reduction", src, value)
	collectives.Reduce(t, src, src, spmd.Sum, root)
	if t.Rank() == root {
		expectEach(t, "Reduce", dst, sum)
		expectEach(t, "Reduce in place", src, sum)
	} else {
		expectEach(t, "dst away from the root", dst, func(int) float32 { return 0 })
	}
	src = filled(n, value)
	collectives.Allreduce(t, src, src, spmd.Sum)
	expectEach(t, "Allreduce in place", src, sum)
	collectives.ReduceScatter(t, dst, filled(n*size, value), spmd.Sum)
	expectEach(t, "ReduceScatter", dst, func(i int) float32 { return sum(t.Rank()*n + i) })
}

func reductionTypes(t *spmd.Team) {
	type named int16
	whole := func(r *rand.Rand) int64 { return int64(r.Uint64()) }
	exact := func(r *rand.Rand) int64 { return int64(r.IntN(5) - 2) }
	reduceRandom[int8](t, whole)
	reduceRandom[uint8](t, whole)
	reduceRandom[named](t, whole)
	reduceRandom[int32](t, whole)
	reduceRandom[uint32](t, whole)
	reduceRandom[int](t, whole)
	reduceRandom[uint64](t, whole)
	reduceRandom[float32](t, exact)
	reduceRandom[float64](t, exact)
}

// reduceRandom compares every operation with Go's own, overflow included, by our algorithm and by MPI's.
func reduceRandom[T collectives.Number](t *spmd.Team, draw func(*rand.Rand) int64) {
	const n = 203
	of := func(rank int) []T {
		r := rand.New(rand.NewPCG(1, uint64(rank)))
		return filled(n, func(int) T { return T(draw(r)) })
	}
	all := filled(t.Size(), of)
	for op := spmd.Sum; op <= spmd.Max; op++ {
		want := func(i int) T {
			result := all[0][i]
			for _, values := range all[1:] {
				result = simd.Apply(simd.Op(op), result, values[i])
			}
			return result
		}
		got := make([]T, n)
		collectives.Allreduce(t, got, all[t.Rank()], op)
		expectEach(t, "Allreduce of random numbers", got, want)
		if !ranksAreGoroutines {
			collectives.AllreduceAsync(t, got, all[t.Rank()], op).Wait()
			expectEach(t, "AllreduceAsync of random numbers", got, want)
		}
	}
}

func asyncReductions(t *spmd.Team) {
	var all spmd.Promise
	var buffers [][]int32
	for _, n := range []int{0, 1, 50_000} {
		buffer := filled(n, func(i int) int32 { return int32(i + t.Rank()) })
		buffers = append(buffers, buffer)
		all.Add(collectives.AllreduceAsync(t, buffer, buffer, spmd.Max))
	}
	t.Barrier()
	all.Wait()
	for _, buffer := range buffers {
		expectEach(t, "AllreduceAsync", buffer, func(i int) int32 { return int32(i + t.Size() - 1) })
	}
}

func windowReductions(t *spmd.Team) {
	w := spmd.NewWindow[int32](t, 100_002)
	defer w.Free()
	for _, n := range []int{0, 1, 513, 4099, 100_001} {
		copy(w.Local(), filled(n+1, func(i int) int32 { return int32(i) }))
		collectives.AllreduceWindow(w, n, spmd.Sum)
		expectEach(t, "AllreduceWindow", w.Local()[:n], func(i int) int32 { return int32(i * t.Size()) })
		expect(t, "the element after AllreduceWindow", w.Local()[n], int32(n))
	}
}

func movements(t *spmd.Team) {
	for _, n := range lengths(t) {
		moveAll(t, n)
	}
}

func moveAll(t *spmd.Team, n int) {
	type item struct{ rank, index uint16 }
	me, size, root := t.Rank(), t.Size(), n%t.Size()
	from := func(rank, skip int) func(int) item {
		return func(i int) item { return item{uint16(rank), uint16((skip + i) % 65521)} }
	}
	joined := func(skip int) func(int) item { return func(i int) item { return from(i/n, skip)(i % n) } }

	block := filled(n, from(me, 0))
	collectives.Broadcast(t, block, root)
	expectEach(t, "Broadcast", block, from(root, 0))

	src, all := filled(n*size, from(me, 0)), make([]item, n*size)
	if collectives.Gather(t, all, src[:n], root); me == root {
		expectEach(t, "Gather", all, joined(0))
	}
	clear(all)
	collectives.Allgather(t, all, src[:n])
	expectEach(t, "Allgather", all, joined(0))
	clear(block)
	collectives.Scatter(t, block, src, root)
	expectEach(t, "Scatter", block, from(root, me*n))
	clear(all)
	collectives.Alltoall(t, all, src)
	expectEach(t, "Alltoall", all, joined(me*n))
}

// A summer contributes small whole numbers, which bfloat16 holds exactly, and publishes their sums.
type summer struct {
	t     *spmd.Team
	slots *collectives.Slots[float32]
	round int
}

func (s *summer) samples(rank int) int { return (rank + s.round) % 3 * 5 } // a third of the ranks are empty
func (s *summer) value(rank, i int) float32 {
	return float32(min(s.samples(rank), 1) * ((rank + i + s.round) % 7))
}

func (s *summer) Produce(dst []float32, lo, _ int) {
	for i := range dst {
		dst[i] = s.value(s.t.Rank(), lo+i)
	}
}

func (s *summer) Consume(piece, lo, hi int, parts [][]float32, samples int) {
	expect(s.t, "Owns", s.slots.Owns(piece), true)
	var active []int
	for rank := range s.t.Size() {
		if samples -= s.samples(rank); s.samples(rank) > 0 {
			active = append(active, rank)
		}
	}
	expect(s.t, "samples unaccounted for", samples, 0)
	result := s.slots.Result()[lo:hi]
	clear(result)
	for k, part := range parts {
		if part == nil {
			part = make([]float32, hi-lo)
			s.Produce(part, lo, hi)
		}
		if len(s.t.Nodes()) == 1 {
			expectEach(s.t, "rank order", part, func(i int) float32 { return s.value(active[k], lo+i) })
		}
		for i, x := range part {
			result[i] += x
		}
	}
	s.slots.Publish(piece)
}

func (s *summer) step() {
	s.round++
	s.slots.Round(s.samples(s.t.Rank()), s)
}

func (s *summer) verify() {
	s.slots.Await(len(s.slots.Result()))
	expectEach(s.t, "the result of Slots", s.slots.Result(), func(i int) (sum float32) {
		for rank := range s.t.Size() {
			sum += s.value(rank, i)
		}
		return sum
	})
}

func slotProtocol(t *spmd.Team) {
	for _, options := range []collectives.SlotOptions{{}, {Sharded: true}, {BF16: true}} {
		s := summer{t: t, slots: collectives.NewSlots[float32](t, []int{0, 16, 48, 2048, 2064}, options)}
		for range 10 {
			s.step()
			s.verify()
		}
		s.slots.Free()
	}
}

// soak mixes the shared-memory protocols, while ranks drift apart at random.
func soak(t *spmd.Team, rounds int) {
	cuts := []int{0, 16, 32}
	summers := []*summer{
		{t: t, slots: collectives.NewSlots[float32](t, cuts, collectives.SlotOptions{})},
		{t: t, slots: collectives.NewSlots[float32](t, cuts, collectives.SlotOptions{Sharded: true})},
	}
	random := rand.New(rand.NewPCG(7, uint64(t.Rank())))
	delay := func() {
		if draw := random.IntN(1 << 15); draw == 0 {
			time.Sleep(time.Millisecond)
		} else if draw < 1<<10 {
			for start := time.Now(); time.Since(start) < time.Duration(draw)*20; {
				t.KeepAlive()
			}
		}
	}
	for round := range rounds {
		s := summers[round%2]
		delay()
		s.step()
		delay()
		sums := slices.Repeat([]int{round}, 1+round%9)
		collectives.Allreduce(t, sums, sums, spmd.Sum)
		expectEach(t, "Allreduce in the soak", sums, func(int) int { return round * t.Size() })
		s.verify()
	}
}

// inboxes has every sender keep two messages under way, and checks that none is torn, lost or out of order.
func inboxes(t *spmd.Team) {
	const messages, length = 30, 3000
	type header struct{ number, value int }
	inbox := collectives.NewInbox[header, int](t, 2, length)
	defer inbox.Free()
	heard, answer := make([]int, t.Size()), make([]header, 1)
	for n := 0; t.Rank() == 0 && n < messages*(t.Size()-1); n++ {
		t.Wait("a message", func() bool {
			sender, h, data, found := inbox.Take()
			if found {
				expect(t, "a message's header", *h, header{heard[sender], sender})
				expectEach(t, "a message", data, func(i int) int { return i + sender*h.number })
				heard[sender], h.value = heard[sender]+1, n
				copy(data, slices.Repeat([]int{n}, length))
				inbox.Answer()
			}
			return found
		})
	}
	for n := 0; t.Rank() > 0 && n <= messages; n++ {
		data := filled(length, func(i int) int { return i + t.Rank()*n })
		if n < messages {
			inbox.Send([]header{{n, t.Rank()}}, data)
		}
		if n > 0 {
			inbox.Receive(answer, data)
			expect(t, "an answer's header", answer[0].number, n-1)
			expectEach(t, "an answer", data, func(int) int { return answer[0].value })
		}
	}
}
