package spmd

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/cpu"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
)

// A Ptr is a global pointer: an element of some rank's array, in a [Window] or on a [Heap].
// An access outside that array panics. Pointers can be compared with ==, and the zero Ptr is nil.
//
// A Ptr is itself an element type: it can be sent, or stored in a window, and means the same to all ranks of its team.
type Ptr[T any] struct {
	home          home
	base          int // of the array, in bytes from the start of its owner's memory
	length, index int
}

// A home is one rank's memory in a window.
type home struct {
	window uint32 // its serial number
	owner  int32  // the rank in the job
}

// IsNil reports whether p is the zero Ptr.
func (p Ptr[T]) IsNil() bool { return p.home.window == 0 }

// Rank returns the rank that owns the element.
func (p Ptr[T]) Rank() int {
	w := windowOf(p.home.window)
	if p.IsNil() {
		panic("spmd: use of a nil Ptr")
	}
	if !p.home.isIn(w) {
		panic("spmd: a Ptr is used after Free of its window, or by a rank outside the window's team")
	}
	return int(w.team.rankOf[p.home.owner])
}

// Index returns the element's place in its array.
func (p Ptr[T]) Index() int { return p.index }

// Len returns the number of elements from p to the end of its array.
func (p Ptr[T]) Len() int { return p.length - p.index }

// Add returns the pointer n elements further on, or back if n is negative.
func (p Ptr[T]) Add(n int) Ptr[T] {
	p.index += n
	if uint(p.index) > uint(p.length) {
		p.outOfRange(0)
	}
	return p
}

// Sub returns the number of elements from q to p, which point into one array.
func (p Ptr[T]) Sub(q Ptr[T]) int {
	if p.home != q.home || p.base != q.base {
		panic("spmd: Sub of pointers into different arrays")
	}
	return p.index - q.index
}

// Shared returns the n elements from p on if they are on the caller's node, and else nil.
func (p Ptr[T]) Shared(n int) []T {
	_, near := p.locate(n)
	return near
}

func (p Ptr[T]) offset() int { return p.base + p.index*int(unsafe.Sizeof(*new(T))) }

// locate checks an access of n elements. It returns their window, and themselves if they are on the caller's node.
func (p Ptr[T]) locate(n int) (w *window, near []T) {
	w = windowOf(p.home.window)
	if !p.home.isIn(w) || uint(n) > uint(p.length-p.index) {
		p.outOfRange(n)
	}
	segment := w.segments[w.team.rankOf[p.home.owner]]
	if segment == nil {
		return w, nil
	}
	bytes := segment[p.offset():][:n*int(unsafe.Sizeof(*new(T)))]
	return w, unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), n)
}

// outOfRange leaves it to Rank to complain of a pointer that leads nowhere.
func (p Ptr[T]) outOfRange(n int) {
	panic(fmt.Sprintf("spmd: elements [%d:%d] are outside rank %d's %d", p.index, p.index+n, p.Rank(), p.length))
}

// Put writes src at p, and returns when it has arrived.
func (p Ptr[T]) Put(src []T) { p.PutAsync(src).Wait() }

// Get reads into dst from p.
func (p Ptr[T]) Get(dst []T) { p.GetAsync(dst).Wait() }

// PutAsync starts a Put. Unfinished operations take effect in any order.
func (p Ptr[T]) PutAsync(src []T) Future {
	w, near := p.locate(len(src))
	switch {
	case near == nil && len(src) > 0:
		return p.start("Put", w, access{kind: rmaPut}, nil, simd.As[byte](src))
	case len(src) == 1:
		near[0] = src[0]
	default:
		move(near, src)
	}
	return Future{}
}

// GetAsync starts a Get.
func (p Ptr[T]) GetAsync(dst []T) Future {
	w, near := p.locate(len(dst))
	switch {
	case near == nil && len(dst) > 0:
		return p.start("Get", w, access{kind: rmaGet}, simd.As[byte](dst), nil)
	case len(dst) == 1:
		dst[0] = near[0]
	default:
		move(dst, near)
	}
	return Future{}
}

// move is copy, by REP MOVSB where the processor makes that the faster way to reach another core.
func move[T any](dst, src []T) {
	if len(src)*int(unsafe.Sizeof(*new(T))) < 2<<10 || !cpu.X86.HasERMS || call.Overlap(dst, src) {
		copy(dst, src)
		return
	}
	simd.Copy(simd.As[byte](dst), simd.As[byte](src))
}

// Value returns the element at p.
func (p Ptr[T]) Value() T {
	if near := p.Shared(1); near != nil {
		return near[0]
	}
	return p.ValueAsync().Wait()
}

// ValueAsync starts to read the element at p.
func (p Ptr[T]) ValueAsync() Result[T] {
	value := new(T)
	return Result[T]{p.GetAsync(unsafe.Slice(value, 1)), value}
}

// Set writes the element at p, and returns when it has arrived. Unlike [Store], it is not atomic.
func (p Ptr[T]) Set(value T) {
	if near := p.Shared(1); near != nil {
		near[0] = value
		return
	}
	p.Put([]T{value})
}

// PutSignal writes src at p and then stores value at signal.
// A rank that sees the value, as with [AwaitSignal], sees all of src.
func (p Ptr[T]) PutSignal(src []T, signal Ptr[int64], value int64) {
	p.Put(src)
	Store(signal, value)
}
