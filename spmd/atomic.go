package spmd

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
)

// A Word is an element type that has atomic operations. These are atomic with
// respect to each other, but not to Put, Get or plain access. Between nodes MPI
// promises that only if concurrent updates of an element are all of one kind.
type Word interface {
	~int32 | ~int64 | ~int | ~uint32 | ~uint64 | ~uint | ~float32 | ~float64
}

// An Op combines two numbers.
type Op = simd.Op

// The operations. Integers wrap. The Min and Max of a NaN are unspecified.
const (
	Sum  = simd.Sum
	Prod = simd.Prod
	Min  = simd.Min
	Max  = simd.Max
)

const (
	replace = Max + 1 + iota
	noOp
)

// Load returns the element at p.
func Load[T Word](p Ptr[T]) T { return fetch("Load", p, noOp, 0) }

// Store sets the element at p.
func Store[T Word](p Ptr[T], value T) {
	if near := p.atomics(1); near != nil {
		update(&near[0], replace, value)
		return
	}
	// It fetches nothing, so that the flush is its only round trip.
	op, a := p.window.newOperation("Store", p.rank), p.atomicAccess(accumulate, replace)
	simd.As[T](op.words)[0] = value
	p.window.issue(op, a, nil, op.words[:a.size])
	op.future().Wait()
}

// Swap sets the element at p, and returns its former value.
func Swap[T Word](p Ptr[T], value T) T { return exchange("Swap", p, replace, value) }

// FetchAdd adds delta to the element at p, and returns its former value.
func FetchAdd[T Word](p Ptr[T], delta T) T { return exchange("FetchAdd", p, Sum, delta) }

// CompareAndSwap sets the element at p to value if it has the bits of expected,
// and returns its former value.
func CompareAndSwap[T Word](p Ptr[T], expected, value T) T {
	if near := p.atomics(1); near != nil {
		return swapIf(&near[0], expected, value)
	}
	return fetchRemote("CompareAndSwap", p, p.atomicAccess(compareAndSwap, Sum), expected, value)
}

// Accumulate starts to combine src into the elements from p on, each of them atomically.
func Accumulate[T Word](p Ptr[T], src []T, op Op) Future {
	if op < Sum || op > Max {
		panic(fmt.Sprintf("spmd: Accumulate has no operation %d", op))
	}
	if near := p.atomics(len(src)); near != nil || len(src) == 0 {
		for i, x := range src {
			update(&near[i], op, x)
		}
		return Future{}
	}
	unsigned := T(0)-1 > 0
	compares := op == Min || op == Max
	if unsigned && compares && p.window.rma != nil {
		accumulateBySwaps(p, src, op)
		return Future{}
	}
	return p.window.start("Accumulate", p.rank, p.atomicAccess(accumulate, op), nil, simd.As[byte](src))
}

// accumulateBySwaps applies Min or Max to unsigned integers, which MPICH 4.0 and Open MPI 5 may compare as signed.
// It reads all the elements at once, and then takes a round trip for each one that has to change.
// The swaps go one at a time because Open MPI 4's pt2pt component can hang with several under way.
func accumulateBySwaps[T Word](p Ptr[T], src []T, op Op) {
	current := make([]T, len(src))
	read := p.atomicAccess(accumulate, noOp)
	p.window.start("Accumulate", p.rank, read, simd.As[byte](current), simd.As[byte](src)).Wait()
	for i, x := range src {
		seen := current[i]
		for simd.Apply(op, seen, x) != seen {
			former := CompareAndSwap(p.Add(i), seen, x)
			if former == seen {
				break
			}
			seen = former
		}
	}
}

// AwaitSignal waits until the element at p, which is on the caller's node, is at least value.
func AwaitSignal(p Ptr[int64], value int64) {
	near := p.Shared(1)
	if near == nil {
		panic("spmd: AwaitSignal of an element on another node")
	}
	p.window.team.Wait("AwaitSignal", func() bool { return atomic.LoadInt64(&near[0]) >= value })
}

// atomics returns the elements if the CPU may update them. It may not in a window
// of MPI's, even on the caller's node, as the two do not see each other's updates.
func (p Ptr[T]) atomics(n int) []T {
	near, t := p.Shared(n), p.window.team
	if len(t.nodes) > 1 {
		t.job.post.poll() // the caller may be spinning until a remote update arrives
	}
	if p.window.rma != nil {
		return nil
	}
	return near
}

func (p Ptr[T]) atomicAccess(verb verb, op Op) access {
	a := p.access(verb)
	a.op, a.number, a.size = uint8(op), uint8(call.TypeOf[T]()), uint8(unsafe.Sizeof(*new(T)))
	return a
}

// exchange is fetch, and then waits for the update to reach the target's memory, which MPI may put off until after its answer.
func exchange[T Word](what string, p Ptr[T], op Op, x T) T {
	former := fetch(what, p, op, x)
	if w := p.window; w.rma != nil {
		w.team.job.block(what, w.team.members[p.rank], func() { w.rma.Flush(p.rank) })
	}
	return former
}

func fetch[T Word](what string, p Ptr[T], op Op, x T) T {
	if near := p.atomics(1); near != nil {
		return update(&near[0], op, x)
	}
	return fetchRemote(what, p, p.atomicAccess(accumulate, op), x, 0)
}

func fetchRemote[T Word](what string, p Ptr[T], a access, first, second T) T {
	op := p.window.newOperation(what, p.rank)
	words, size := simd.As[T](op.words), int(a.size)
	words[1], words[2] = first, second
	operands := op.words[size : 2*size]
	if a.verb == compareAndSwap {
		operands = op.words[size : 3*size]
	}
	p.window.issue(op, a, op.words[:size], operands)
	op.future().Wait()
	return words[0]
}

// update applies op atomically, and returns the former value.
func update[T Word](p *T, op Op, x T) T {
	integer := T(1)/2 == 0
	switch {
	case op == noOp:
		return load(p)
	case op == Sum && integer && unsafe.Sizeof(x) == 8:
		return T(atomic.AddUint64(bitsAt[uint64](p), uint64(x))) - x
	case op == Sum && integer:
		return T(atomic.AddUint32(bitsAt[uint32](p), uint32(x))) - x
	case op == replace && unsafe.Sizeof(x) == 8:
		return cast[T](atomic.SwapUint64(bitsAt[uint64](p), cast[uint64](x)))
	case op == replace:
		return cast[T](atomic.SwapUint32(bitsAt[uint32](p), cast[uint32](x)))
	}
	for {
		if old := load(p); trySwap(p, old, simd.Apply(op, old, x)) {
			return old
		}
	}
}

func swapIf[T Word](p *T, expected, value T) T {
	for !trySwap(p, expected, value) {
		if old := load(p); !sameBits(old, expected) {
			return old
		}
	}
	return expected
}

func sameBits[T Word](a, b T) bool {
	if unsafe.Sizeof(a) == 8 {
		return cast[uint64](a) == cast[uint64](b)
	}
	return cast[uint32](a) == cast[uint32](b)
}

func load[T Word](p *T) T {
	if unsafe.Sizeof(*p) == 8 {
		return cast[T](atomic.LoadUint64(bitsAt[uint64](p)))
	}
	return cast[T](atomic.LoadUint32(bitsAt[uint32](p)))
}

func trySwap[T Word](p *T, old, value T) bool {
	if unsafe.Sizeof(old) == 8 {
		return atomic.CompareAndSwapUint64(bitsAt[uint64](p), cast[uint64](old), cast[uint64](value))
	}
	return atomic.CompareAndSwapUint32(bitsAt[uint32](p), cast[uint32](old), cast[uint32](value))
}

func bitsAt[To, From any](p *From) *To { return (*To)(unsafe.Pointer(p)) }

func cast[To, From any](x From) To { return *bitsAt[To](&x) }
