package conformance

import (
	"math"
	"slices"
	"unsafe"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/conformance/library"
	"github.com/convoy/convoy/spmd"
)

func next(t *spmd.Team) int     { return (t.Rank() + 1) % t.Size() }
func previous(t *spmd.Team) int { return (t.Rank() + t.Size() - 1) % t.Size() }

func barriers(t *spmd.Team) {
	w := spmd.NewWindow[int64](t, 1)
	defer w.Free()
	for round := range int64(5) {
		w.At(next(t), 0).Put([]int64{round + 1})
		t.Barrier()
		expect(t, "a put before a barrier", w.Local()[0], round+1)
		t.Barrier()
	}
}

func putsAndGets(t *spmd.Team) {
	for _, n := range []int{0, 1, 7, 1000, 600_001} {
		w := spmd.NewWindow[float64](t, n+t.Rank()) // uneven sizes tempt MPI to misalign
		expect(t, "alignment", uintptr(unsafe.Pointer(unsafe.SliceData(w.Local())))%64, 0)
		expectEach(t, "a new window", w.Local(), func(int) float64 { return 0 })
		expect(t, "Len", w.Len(next(t)), n+next(t))
		t.Barrier()

		pattern := func(rank int) func(int) float64 { return func(i int) float64 { return float64(i*64 + rank) } }
		src, half := filled(n, pattern(t.Rank())), n/2
		var puts spmd.Promise
		puts.Add(w.At(next(t), 0).PutAsync(src[:half]))
		puts.Add(w.At(next(t), half).PutAsync(src[half:]))
		puts.Wait()
		expect(t, "Pending", puts.Pending(), 0)
		t.Barrier()
		expectEach(t, "Put", w.Local()[:n], pattern(previous(t)))

		dst := make([]float64, n)
		get := w.At(next(t), 0).GetAsync(dst)
		w.Flush()
		expect(t, "Ready after Flush", get.Ready(), true)
		expectEach(t, "Get", dst, pattern(t.Rank()))
		w.Free()
	}
}

func pointers(t *spmd.Team) {
	w := spmd.NewWindow[[3]byte](t, 10)
	defer w.Free()
	p := w.At(next(t), 2)
	expect(t, "Add", p.Add(5).Add(-1), w.At(next(t), 6))
	expect(t, "Sub", p.Add(8).Sub(p), 8)
	expect(t, "Rank and Index", [2]int{p.Rank(), p.Index()}, [2]int{next(t), 2})
	expect(t, "Add past the end panics", panics(func() { p.Add(9) }), true)
	expect(t, "Add before the start panics", panics(func() { p.Add(-3) }), true)
	expect(t, "Put past the end panics", panics(func() { p.Put(make([][3]byte, 9)) }), true)
	expect(t, "a missing rank panics", panics(func() { w.At(t.Size(), 0) }), true)
	expect(t, "a type with pointers panics", panics(func() { spmd.NewWindow[struct{ s string }](t, 1) }), true)
}

func objects(t *spmd.Team) {
	type point struct {
		rank int16
		at   [2]float32
	}
	o := spmd.NewObject(t, point{int16(t.Rank()), [2]float32{1, float32(t.Rank())}})
	defer o.Free()
	for rank := range t.Size() {
		expect(t, "Fetch", o.Fetch(rank), point{int16(rank), [2]float32{1, float32(rank)}})
	}
}

func atomics(t *spmd.Team) {
	atomicsOf[int32](t)
	atomicsOf[uint64](t)
	atomicsOf[float32](t)
	atomicsOf[float64](t)
}

func atomicsOf[T spmd.Word](t *spmd.Team) {
	const draws = 8
	w := spmd.NewWindow[T](t, 4)
	defer w.Free()
	last := t.Size() - 1
	tickets := filled(draws, func(int) T { return spmd.FetchAdd(w.At(0, 0), 1) })
	all := make([]T, draws*t.Size())
	collectives.Allgather(t, all, tickets)
	slices.Sort(all)
	expectEach(t, "FetchAdd", all, func(i int) T { return T(i) })

	for seen := T(0); ; { // an increment by compare-and-swap
		former := spmd.CompareAndSwap(w.At(last, 1), seen, seen+1)
		if former == seen {
			break
		}
		seen = former
	}
	spmd.Store(w.At(next(t), 2), T(t.Rank()+1))
	swapped := []T{spmd.Swap(w.At(0, 3), T(t.Rank()+1))}
	collectives.Allreduce(t, swapped, swapped, spmd.Sum)
	expect(t, "CompareAndSwap", spmd.Load(w.At(last, 1)), T(t.Size()))
	expect(t, "Store", spmd.Load(w.At(t.Rank(), 2)), T(previous(t)+1))
	expect(t, "Swap loses no value", swapped[0]+spmd.Load(w.At(0, 3)), T(t.Size()*(t.Size()+1)/2))
}

func accumulates(t *spmd.Team) {
	const n = 300
	w := spmd.NewWindow[float64](t, n)
	defer w.Free()
	size := float64(t.Size())
	for _, c := range []struct {
		op   spmd.Op
		from func(i float64) float64
		want func(i float64) float64
	}{
		{spmd.Sum, func(i float64) float64 { return i }, func(i float64) float64 { return i * size }},
		{spmd.Prod, func(float64) float64 { return 2 }, func(i float64) float64 { return i * size * math.Exp2(size) }},
		{spmd.Min, func(i float64) float64 { return -i - float64(t.Rank()) }, func(i float64) float64 { return 1 - i - size }},
		{spmd.Max, func(i float64) float64 { return i + float64(t.Rank()) }, func(i float64) float64 { return i + size - 1 }},
	} {
		spmd.Accumulate(w.At(0, 0), filled(n, func(i int) float64 { return c.from(float64(i)) }), c.op).Wait()
		t.Barrier()
		if t.Rank() == 0 {
			expectEach(t, "Accumulate", w.Local(), func(i int) float64 { return c.want(float64(i)) })
		}
		t.Barrier()
	}
}

func unsignedExtremes(t *spmd.Team) {
	unsignedExtremesOf[uint32](t)
	unsignedExtremesOf[uint64](t)
}

// unsignedExtremesOf has all ranks combine values on both sides of the top bit into the same elements.
func unsignedExtremesOf[T uint32 | uint64](t *spmd.Team) {
	const n = 20
	w := spmd.NewWindow[T](t, n)
	defer w.Free()
	middle := ^T(0) / 2
	value := func(rank, i int) T { return middle + T((7*rank+3*i)%11) - 5 }
	for _, op := range []spmd.Op{spmd.Min, spmd.Max} {
		for i := range n {
			w.Local()[i] = value(t.Size(), i)
		}
		t.Barrier()
		spmd.Accumulate(w.At(0, 0), filled(n, func(i int) T { return value(t.Rank(), i) }), op).Wait()
		t.Barrier()
		if t.Rank() == 0 {
			expectEach(t, "an unsigned Min or Max", w.Local(), func(i int) T {
				all := filled(t.Size()+1, func(rank int) T { return value(rank, i) })
				if op == spmd.Min {
					return slices.Min(all)
				}
				return slices.Max(all)
			})
		}
	}
}

func signals(t *spmd.Team) {
	const n, rounds = 5000, 3
	data, flags := spmd.NewWindow[int32](t, n*rounds), spmd.NewWindow[int64](t, 1)
	for round := range rounds {
		data.At(next(t), n*round).PutSignal(slices.Repeat([]int32{int32(round + 1)}, n), flags.At(next(t), 0), int64(round+1))
		spmd.AwaitSignal(flags.At(t.Rank(), 0), int64(round+1))
		expectEach(t, "PutSignal", data.Local()[n*round:][:n], func(int) int32 { return int32(round + 1) })
	}
	// These windows are left for Run to free.
}

func messages(t *spmd.Team) {
	for _, n := range []int{0, 3, 200_000} {
		in := make([]int, n)
		arrival := spmd.ReceiveAsync(t, previous(t), 1, in)
		spmd.Send(t, next(t), 1, filled(n, func(i int) int { return i + t.Rank() }))
		arrival.Wait()
		expectEach(t, "ReceiveAsync", in, func(i int) int { return i + previous(t) })
	}
	sent := spmd.SendAsync(t, 0, spmd.MaxTag, make([]uint16, t.Rank()))
	if t.Rank() == 0 {
		senders := filled(t.Size(), func(int) int {
			n, sender := spmd.Receive(t, spmd.AnyRank, spmd.MaxTag, make([]uint16, t.Size()))
			expect(t, "the length received", n, sender)
			return sender
		})
		slices.Sort(senders)
		expectEach(t, "senders", senders, func(i int) int { return i })
	}
	sent.Wait()
}

func splits(t *spmd.Team) {
	part := t.Split(-(t.Rank() % 2), -t.Rank())
	expect(t, "the size of a part", part.Size(), (t.Size()+1-t.Rank()%2)/2)
	ranks := make([]int, part.Size())
	collectives.Allgather(part, ranks, []int{t.Rank()})
	expectEach(t, "the order of a part", ranks, func(i int) int { return t.Rank() + 2*(part.Rank()-i) })
	for _, team := range []*spmd.Team{part, t.Node()} {
		barriers(team)
		atomicsOf[int64](team)
		reduceAll(team, 20_000)
		moveAll(team, 100)
	}
	part.Free()
}

func communicators(t *spmd.Team) {
	reversed := t.Split(0, -t.Rank())
	defer reversed.Free()
	expect(t, "a team's communicator", library.SumUpTo(t.Communicator(), 1), t.Rank()+1)
	expect(t, "a part's communicator", library.SumUpTo(reversed.Communicator(), 1), t.Size()-t.Rank())
}
