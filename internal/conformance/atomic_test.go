package conformance

import (
	"fmt"
	"slices"
	"sync"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

func fetchingAtomics(t *spmd.Team) {
	w := spmd.NewWindow[uint64](t, 5)
	defer w.Free()
	const top = 1 << 63
	copy(w.Local(), []uint64{0, 1<<64 - 1, 0, top + 1, top - 1})
	t.Barrier()
	bit, all := uint64(1)<<t.Rank(), uint64(1)<<t.Size()-1
	expect(t, "FetchOr", spmd.FetchOr(w.At(0, 0), bit)&bit, 0)
	expect(t, "FetchAnd", spmd.FetchAnd(w.At(0, 1), ^bit)&bit, bit)
	expect(t, "FetchXor", spmd.FetchXor(w.At(0, 2), bit)&bit, 0)
	expect(t, "FetchApply", spmd.FetchApply(w.At(0, 2), spmd.Xor, bit).Wait()&bit, bit)
	spmd.Apply(w.At(0, 2), spmd.Xor, bit<<32).Wait()
	lowered, raised := spmd.FetchMin(w.At(0, 3), top-bit), spmd.FetchMax(w.At(0, 4), top+bit)
	expect(t, "the first FetchMin", collectives.AllreduceValue(t, lowered, spmd.Max), top+1)
	expect(t, "the first FetchMax", collectives.AllreduceValue(t, raised, spmd.Min), top-1)
	got, highest := make([]uint64, 5), (all+1)/2
	w.At(0, 0).Get(got)
	expectSlice(t, "the elements after atomics", got, []uint64{all, ^all, all << 32, top - highest, top + highest})
}

// mixedAccumulates races long accumulates with single updates of the same elements, and with none waited for.
func mixedAccumulates(t *spmd.Team) {
	const n, period = 5000, 50
	singles := n
	if len(t.Nodes()) > 1 {
		singles = 2 * period // some MPIs take several round trips for each
	}
	w := spmd.NewWindow[int64](t, n)
	defer w.Free()
	ones := slices.Repeat([]int64{1}, n)
	for i := range singles {
		spmd.Apply(w.At(0, i*97%n), spmd.Sum, 1)
		if i%period == 0 {
			spmd.Accumulate(w.At(0, 0), ones, spmd.Sum)
		}
	}
	w.Flush()
	t.Barrier()
	if t.Rank() == 0 {
		want := slices.Repeat([]int64{int64(t.Size() * singles / period)}, n)
		for i := range singles {
			want[i*97%n] += int64(t.Size())
		}
		expectSlice(t, "mixed accumulates", w.Local(), want)
	}
}

// contendedAtomics has several goroutines of each rank update one node's elements, beside long accumulates.
func contendedAtomics(t *spmd.Team) {
	const n, rounds, goroutines = 256, 20_000, 2
	w := spmd.NewWindow[float64](t, n)
	singles := func() {
		for i := range rounds * 4 {
			spmd.FetchAdd(w.At(0, i%4), 1)
		}
	}
	var others sync.WaitGroup
	for range goroutines {
		others.Go(singles)
	}
	ones := slices.Repeat([]float64{1}, n)
	for i := range rounds {
		spmd.Accumulate(w.At(0, 0), ones, spmd.Sum)
		spmd.FetchAdd(w.At(0, i%4), 4)
	}
	others.Wait()
	t.Barrier()
	for i := range 4 {
		expect(t, "contended atomics", spmd.Load(w.At(0, i)), float64(t.Size()*rounds*(2+goroutines)))
	}
}

func stridedTransfers(t *spmd.Team) {
	const width, rows = 11, 40
	w := spmd.NewWindow[int16](t, width*rows)
	defer w.Free()
	for _, length := range []int{0, 1, 4} {
		clear(w.Local())
		t.Barrier()
		blocks := spmd.Blocks{Count: rows, Len: length, LocalStride: 5, RemoteStride: width}
		src, p := filled(5*rows, func(i int) int16 { return int16(1 + i) }), w.At(next(t), 7)
		p.PutStrided(src, blocks)
		t.Barrier()
		expectEach(t, "PutStrided", w.Local(), func(i int) int16 {
			if column := i%width - 7; column >= 0 && column < length {
				return src[i/width*5+column]
			}
			return 0
		})
		dst := make([]int16, len(src))
		p.GetStrided(dst, blocks)
		expectEach(t, "GetStrided", dst, func(i int) int16 {
			if i%5 < length {
				return src[i]
			}
			return 0
		})
		t.Barrier()
	}
	for _, bad := range []spmd.Blocks{
		{Count: rows + 1, Len: 1, LocalStride: 1, RemoteStride: width},
		{Count: 2, Len: 2, LocalStride: 2, RemoteStride: 1},
		{Count: 2, Len: 1, LocalStride: 100, RemoteStride: 1},
	} {
		expect(t, "bad blocks panic", panics(func() { w.At(0, 0).PutStrided(make([]int16, 100), bad) }), true)
	}
}

// atomicOperations compares every operation on every type with Go's own, since MPIs get single ones wrong.
func atomicOperations(t *spmd.Team) {
	w := spmd.NewHeap(t, 1024)
	defer w.Free()
	integerOperations[int32](t, w)
	integerOperations[uint32](t, w)
	integerOperations[int64](t, w)
	integerOperations[uint64](t, w)
	compareOperations[float32](t, w, 6.5, -3)
	compareOperations[float64](t, w, 6.5, -3)
}

func integerOperations[T spmd.Integer](t *spmd.Team, heap *spmd.Heap) {
	a, b := T(0x6c), ^T(0x35)
	compareOperations(t, heap, a, b, a&b, a|b, a^b)
}

func compareOperations[T spmd.Word](t *spmd.Team, heap *spmd.Heap, a, b T, bitwise ...T) {
	const n = 4
	p := collectives.AllgatherValue(t, heap.New[T](n))[next(t)]
	for i, want := range append([]T{a + b, a * b, min(a, b), max(a, b)}, bitwise...) {
		op, got := spmd.Op(i), make([]T, n)
		p.Put(slices.Repeat([]T{a}, n))
		spmd.Apply(p, op, b)
		spmd.Accumulate(p.Add(2), []T{b, b}, op)
		expect(t, "the former value of "+op.String(), spmd.FetchApply(p.Add(1), op, b).Wait(), a)
		heap.Flush()
		p.Get(got)
		expectEach(t, fmt.Sprintf("%v of %T", op, a), got, func(int) T { return want })
	}
}
