package spmd

import (
	"reflect"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/convoy/convoy/internal/reduce"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A Word is an element type that has atomic operations. These are atomic with
// respect to each other, but not to Put, Get or plain access. Between nodes MPI
// promises that only if concurrent updates of an element are all of one kind.
type Word interface {
	Integer | ~float32 | ~float64
}

// An Integer is a [Word] that has bitwise operations.
type Integer interface {
	~int32 | ~int64 | ~int | ~uint32 | ~uint64 | ~uint
}

// Load returns the element at p.
func Load[T Word](p Ptr[T]) T { return fetch("Load", p, reduce.Keep, 0) }

// Store sets the element at p.
func Store[T Word](p Ptr[T], value T) { apply("Store", p, reduce.Replace, value).Wait() }

// Swap sets the element at p, and returns its former value.
func Swap[T Word](p Ptr[T], value T) T { return fetch("Swap", p, reduce.Replace, value) }

// FetchAdd adds delta to the element at p, and returns its former value.
func FetchAdd[T Word](p Ptr[T], delta T) T { return fetch("FetchAdd", p, reduce.Sum, delta) }

// FetchMin lowers the element at p to x, unless it is lower, and returns its former value.
func FetchMin[T Word](p Ptr[T], x T) T { return fetch("FetchMin", p, reduce.Min, x) }

// FetchMax raises the element at p to x, unless it is higher, and returns its former value.
func FetchMax[T Word](p Ptr[T], x T) T { return fetch("FetchMax", p, reduce.Max, x) }

// FetchAnd clears the bits of the element at p that mask lacks, and returns its former value.
func FetchAnd[T Integer](p Ptr[T], mask T) T { return fetch("FetchAnd", p, reduce.And, mask) }

// FetchOr sets the bits of mask in the element at p, and returns its former value.
func FetchOr[T Integer](p Ptr[T], mask T) T { return fetch("FetchOr", p, reduce.Or, mask) }

// FetchXor flips the bits of mask in the element at p, and returns its former value.
func FetchXor[T Integer](p Ptr[T], mask T) T { return fetch("FetchXor", p, reduce.Xor, mask) }

// Apply starts to combine x into the element at p. To wait for many, drop their futures and call [Window.Flush].
func Apply[T Word](p Ptr[T], op Op, x T) Future { return apply("Apply", p, checked[T]("Apply", op), x) }

// FetchApply is an [Apply] whose result is the element's former value.
func FetchApply[T Word](p Ptr[T], op Op, x T) Result[T] {
	const what = "FetchApply"
	o := checked[T](what, op)
	w, near := p.atomics(1)
	if near != nil || needsSwaps[T](w, o) {
		return ResultOf(fetch(what, p, o, x))
	}
	remote := startAtomic(what, w, p, atomicAccess[T](rmaFetch, o), x, 0)
	return remote.yields(func(op *operation) T { return simd.As[T](op.words)[0] })
}

// CompareAndSwap sets the element at p to value if it has the bits of expected,
// and returns its former value.
func CompareAndSwap[T Word](p Ptr[T], expected, value T) T {
	w, near := p.atomics(1)
	if near == nil {
		return fetchRemote("CompareAndSwap", w, p, atomicAccess[T](rmaCompareAndSwap, 0), expected, value)
	}
	guard := w.guard(p.home.owner, p.offset())
	former := swapIf(&near[0], expected, value)
	guard.leave()
	w.serveSpinner()
	return former
}

// serveSpinner serves other ranks now and then, as the caller may be repeating an atomic operation until one acts.
func (w *window) serveSpinner() {
	if j := w.caller(); j != nil {
		j.serveNowAndThen()
	}
}

// AwaitSignal waits until the element at p, which is on the caller's node, is at least value.
func AwaitSignal(p Ptr[int64], value int64) {
	w, near := p.locate(1)
	if near == nil {
		panic("spmd: AwaitSignal of an element on another node")
	}
	j := w.caller()
	if j == nil {
		w.team.job.failOnStranger()
	}
	// MPI may change a word a byte at a time, so a value that seems large enough is confirmed by MPI's atomic read.
	j.wait("AwaitSignal", func() bool {
		return atomic.LoadInt64(&near[0]) >= value && (w.rma == nil || Load(p) >= value)
	})
}

func checked[T Word](what string, op Op) reduce.Op {
	if uint(op) <= uint(Max) {
		return reduce.Op(op)
	}
	return reduce.Checked(what, int(op), reflect.TypeFor[T]().Kind())
}

// atomics returns the elements if the CPU may update them. It may not in a window
// of MPI's, even on the caller's node, as the two do not see each other's updates.
func (p Ptr[T]) atomics(n int) (w *window, near []T) {
	w, near = p.locate(n)
	if w.rma != nil {
		return w, nil
	}
	return w, near
}

// losesBitwiseOperands says that MPI may combine a remote element with itself in place of the operand of a
// bitwise accumulate, as Open MPI 5.0 does.
var losesBitwiseOperands = strings.HasPrefix(mpi.Version(), "Open MPI v5")

// needsSwaps reports an operation that MPI may get wrong. MPICH 4.0 and Open MPI 5 may compare unsigned as signed.
func needsSwaps[T Word](w *window, op reduce.Op) bool {
	if w.rma == nil {
		return false
	}
	switch op {
	case reduce.Min, reduce.Max:
		return T(0)-1 > 0
	case reduce.And, reduce.Or, reduce.Xor:
		return losesBitwiseOperands
	}
	return false
}

// applyBySwaps combines x into an element that was last seen with some value, and returns its former value.
// The swaps go one at a time because Open MPI 4's pt2pt component can hang with several under way.
func applyBySwaps[T Word](p Ptr[T], op reduce.Op, x, seen T) T {
	for combined(op, seen, x) != seen {
		former := CompareAndSwap(p, seen, combined(op, seen, x))
		if former == seen {
			break
		}
		seen = former
	}
	return seen
}

func combined[T Word](op reduce.Op, a, b T) T {
	if op >= reduce.And {
		return T(reduce.Bits(op, uint64(a), uint64(b)))
	}
	return simd.Apply(simd.Op(op), a, b)
}

func apply[T Word](what string, p Ptr[T], op reduce.Op, x T) Future {
	w, near := p.atomics(1)
	switch {
	case near != nil:
		updateNear(w, p.home.owner, p.offset(), &near[0], op, x)
	case needsSwaps[T](w, op):
		applyBySwaps(p, op, x, Load(p))
	default:
		return startAtomic(what, w, p, atomicAccess[T](rmaAccumulate, op), x, 0).future()
	}
	return Future{}
}

func fetch[T Word](what string, p Ptr[T], op reduce.Op, x T) T {
	w, near := p.atomics(1)
	switch {
	case near != nil:
		former := updateNear(w, p.home.owner, p.offset(), &near[0], op, x)
		w.serveSpinner()
		return former
	case needsSwaps[T](w, op):
		return applyBySwaps(p, op, x, Load(p))
	case op == reduce.Keep:
		return fetchRemote(what, w, p, atomicAccess[T](rmaGetAccumulate, op), x, 0)
	}
	return fetchRemote(what, w, p, atomicAccess[T](rmaFetch, op), x, 0)
}

func atomicAccess[T Word](kind rmaKind, op reduce.Op) access {
	a := access{kind: kind}
	a.Op = op
	a.Kind, a.Size = uint8(reflect.TypeFor[T]().Kind()), uint8(sizeOf[T]())
	return a
}

// startAtomic starts an access to one element. The operation's words are its former value, and then the operands.
func startAtomic[T Word](what string, w *window, p Ptr[T], a access, first, second T) *operation {
	op, size := w.newOperation(what, p.home.owner), sizeOf[T]()
	words := simd.As[T](op.words)
	words[1], words[2] = first, second
	former, operands := op.words[:size], op.words[size:2*size]
	switch a.kind {
	case rmaCompareAndSwap:
		operands = op.words[size : 3*size]
	case rmaAccumulate:
		former = nil
	}
	a.offset = int64(p.offset())
	op.keep(op.words)
	w.issue(op, a, former, operands)
	return op
}

func fetchRemote[T Word](what string, w *window, p Ptr[T], a access, first, second T) T {
	op := startAtomic(what, w, p, a, first, second)
	op.held = true
	op.future().Wait()
	former := simd.As[T](op.words)[0]
	op.recycle()
	return former
}

// updateNear is update for an element at an offset in the memory of a rank of this node.
func updateNear[T Word](w *window, owner int32, offset int, element *T, op reduce.Op, x T) T {
	guard := w.guard(owner, offset)
	former := update(element, op, x)
	guard.leave()
	return former
}

// update applies op atomically, and returns the former value.
func update[T Word](p *T, op reduce.Op, x T) T {
	integer := T(1)/2 == 0
	switch {
	case op == reduce.Keep:
		return load(p)
	case op == reduce.Sum && integer && unsafe.Sizeof(x) == 8:
		return T(atomic.AddUint64(bitsAt[uint64](p), uint64(x))) - x
	case op == reduce.Sum && integer:
		return T(atomic.AddUint32(bitsAt[uint32](p), uint32(x))) - x
	case op == reduce.Replace && unsafe.Sizeof(x) == 8:
		return cast[T](atomic.SwapUint64(bitsAt[uint64](p), cast[uint64](x)))
	case op == reduce.Replace:
		return cast[T](atomic.SwapUint32(bitsAt[uint32](p), cast[uint32](x)))
	}
	for {
		old := load(p)
		if trySwap(p, old, combined(op, old, x)) {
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

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }
