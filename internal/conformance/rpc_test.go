package conformance

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

// A record has every kind of part that a remote call can carry.
type record struct {
	name     string
	numbers  []float64
	empty    []int
	children []record
	counts   map[string][]byte
	pair     [2]string
	flag     bool
}

func recordOf(rank, n int) record {
	return record{
		name:     strings.Repeat("é", rank),
		numbers:  filled(n, func(i int) float64 { return float64(i + rank) }),
		empty:    []int{},
		children: []record{{name: "child", flag: true}, {}},
		counts:   map[string][]byte{"a": {1}, "": nil},
		pair:     [2]string{"", fmt.Sprint(n)},
	}
}

func remoteCalls(t *spmd.Team) {
	tag := t.Register(func(r record) record {
		r.name += fmt.Sprint(t.Rank())
		return r
	})
	for _, n := range []int{0, 5, 3000, 100_000} {
		for _, rank := range []int{t.Rank(), next(t)} {
			want := recordOf(t.Rank(), n)
			want.name += fmt.Sprint(rank)
			expect(t, "a call's result", reflect.DeepEqual(tag.Call(rank, recordOf(t.Rank(), n)), want), true)
		}
	}
	expect(t, "a Go pointer panics", panics(func() { t.Register(func(struct{ p *int }) int { return 0 }) }), true)

	// More calls than may be queued, which run in order.
	const calls = 2500
	seen := 0
	count := t.RegisterProcedure(func(i int) {
		expect(t, "the order of calls", i, seen)
		seen++
	})
	for i := range calls {
		count.Send(next(t), i)
	}
	t.Drain()
	expect(t, "calls run by Drain", seen, calls)
}

// chainedCalls has handlers make calls, on a team that is freed while they are under way.
func chainedCalls(t *spmd.Team) {
	const hops = 11
	part, visits := t.Split(0, 0), 0
	var hop *spmd.Function[int, struct{}]
	hop = part.RegisterProcedure(func(left int) {
		visits++
		if left > 1 {
			hop.Send(next(t), left-1)
		}
	})
	hop.Send(next(t), hops)
	part.Drain()
	expect(t, "calls that handlers made", visits, hops)
	part.Barrier()
	hop.Send(next(t), hops)
	part.Free()
	t.Barrier()
	expect(t, "calls on a freed team", visits, 2*hops)
}

// callsAreServedInEveryWait has the last rank join each call only when rank 0, which waits in it, has answered.
func callsAreServedInEveryWait(t *spmd.Team) {
	double := t.Register(func(x int) int { return 2 * x })
	signal, last := spmd.NewObject(t, int64(0)), t.Size()-1
	toRank0 := func(send, wait func()) func() {
		return func() {
			if t.Rank() == last {
				send()
			}
			if t.Rank() == 0 {
				wait()
			}
		}
	}
	for i, wait := range []func(){
		t.Barrier,
		func() { t.BarrierAsync().Wait() },
		func() { collectives.BroadcastValue(t, 1, last) },
		func() { sums(100_000)(t) },
		func() { collectives.Gatherv(t, nil, []int{1}, 0) },
		func() { spmd.NewWindow[int](t, 1).Free() },
		toRank0(func() { t.Send(0, 0, []int{1}) }, func() { t.Receive(last, 0, []int{0}) }),
		toRank0(func() { spmd.Store(signal.At(0), 1) }, func() { spmd.AwaitSignal(signal.At(0), 1) }),
	} {
		if t.Rank() == last {
			expect(t, "a call to a waiting rank", double.Call(0, i), 2*i)
		}
		wait()
	}
}

func results(t *spmd.Team) {
	square := t.Register(func(x int) int { return x * x })
	text := square.CallAsync(next(t), 3).
		Chain(func(x int) spmd.Result[int] { return square.CallAsync(previous(t), x) }).
		Then(func(x int) string { return fmt.Sprint(x) })
	all := spmd.WhenAll(filled(t.Size(), func(rank int) spmd.Result[int] { return square.CallAsync(rank, rank) })...)
	expectEach(t, "WhenAll", all.Wait(), func(rank int) int { return rank * rank })
	expect(t, "the length of WhenAll", len(all.Wait()), t.Size())
	expect(t, "Chain and Then", text.Wait(), "81")
	expect(t, "WhenAll of nothing", spmd.WhenAll[int]().Ready(), true)

	buffer := make([]int, 1)
	late, soon := t.ReceiveAsync(previous(t), 1, buffer), t.ReceiveAsync(previous(t), 2, []int{0})
	t.Send(next(t), 2, []int{2})
	expect(t, "WhenAny", spmd.WhenAny(late, soon).Wait(), 1)
	t.Barrier()
	t.Send(next(t), 1, []int{1})
	expect(t, "the other of WhenAny", late.Wait().Tag, buffer[0])

	// Callbacks run when their operations finish, without being waited for.
	w, done := spmd.NewWindow[int](t, 2), false
	defer w.Free()
	p := w.At(next(t), 0)
	var puts spmd.Promise
	puts.Add(p.PutAsync([]int{5}))
	puts.Add(p.Add(1).PutAsync([]int{6}))
	sum := puts.Future().Then(func() int { return 0 }).
		Chain(func(int) spmd.Result[[]int] { return spmd.WhenAll(p.ValueAsync(), p.Add(1).ValueAsync()) }).
		Then(func(values []int) int {
			done = true
			return values[0] + values[1]
		})
	t.Wait("a callback", func() bool { return done })
	expect(t, "gets after puts", sum.Wait(), 11)
}

// sharedHeaps builds a list that goes through all ranks, and follows it.
func sharedHeaps(t *spmd.Team) {
	type node struct {
		values spmd.Ptr[int32]
		next   spmd.Ptr[node]
	}
	const size = 4096
	heap := spmd.NewHeap(t, size)
	defer heap.Free()
	allocate := t.Register(func(n int) spmd.Ptr[int32] { return heap.New[int32](n) })
	own := heap.New[node](1)
	nodes := collectives.AllgatherValue(t, own)
	values := allocate.Call(next(t), 3)
	values.Put([]int32{1, 2, int32(t.Rank())})
	own.Set(node{values, append(nodes, spmd.Ptr[node]{})[t.Rank()+1]})
	t.Barrier()

	visited := 0
	for p := nodes[0]; !p.IsNil(); p = p.Value().next {
		expect(t, "the owner of a stored Ptr", p.Rank(), visited)
		expect(t, "a value behind a stored Ptr", p.Value().values.Add(2).Value(), int32(visited))
		visited++
	}
	expect(t, "the length of the list", visited, t.Size())
	expect(t, "a Put past an allocation panics", panics(func() { values.Put(make([]int32, 4)) }), true)
	expect(t, "a nil Ptr panics", panics(func() { spmd.Ptr[int]{}.Value() }), true)
	t.Barrier()

	t.RegisterProcedure(heap.Delete[int32]).Send(next(t), values)
	t.Drain()
	pieces := filled(20, func(i int) spmd.Ptr[byte] { return heap.New[byte](1 + 7*i) })
	heap.Delete(own)
	for i := range pieces {
		heap.Delete(pieces[i*7%len(pieces)])
	}
	expect(t, "a second Delete panics", panics(func() { heap.Delete(own) }), true)
	expect(t, "freed memory is whole and zeroed", slices.Max(heap.New[byte](size).Shared(size)), 0)
	expect(t, "a full heap panics", panics(func() { heap.New[byte](1) }), true)
}
