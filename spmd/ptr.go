package spmd

import (
	"fmt"
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
)

// A Ptr is a global pointer: an element of some rank's array in a window.
// An access past that array's end panics. Pointers can be compared with ==.
// To pass one to another rank, send its Rank and Index.
type Ptr[T any] struct {
	window      *Window[T]
	rank, index int
}

// Rank returns the rank that owns the element.
func (p Ptr[T]) Rank() int { return p.rank }

// Index returns the element's place in its owner's array.
func (p Ptr[T]) Index() int { return p.index }

// Add returns the pointer n elements further on, or back if n is negative.
func (p Ptr[T]) Add(n int) Ptr[T] {
	p.index += n
	p.check(0)
	return p
}

// Sub returns the number of elements from q to p, which point into one array.
func (p Ptr[T]) Sub(q Ptr[T]) int {
	if p.window != q.window || p.rank != q.rank {
		panic("spmd: Sub of pointers into different arrays")
	}
	return p.index - q.index
}

// Shared returns the n elements from p on if they are on the caller's node, and else nil.
func (p Ptr[T]) Shared(n int) []T {
	p.check(n)
	if array := p.window.shared[p.rank]; array != nil {
		return array[p.index:][:n:n]
	}
	return nil
}

func (p Ptr[T]) check(n int) {
	if length := p.window.Len(p.rank); p.index < 0 || n > length-p.index {
		p.outOfRange(n)
	}
}

func (p Ptr[T]) outOfRange(n int) {
	panic(fmt.Sprintf("spmd: elements [%d:%d] are outside rank %d's %d", p.index, p.index+n, p.rank, p.window.Len(p.rank)))
}

func (p Ptr[T]) access(verb verb) access {
	return access{verb: verb, offset: int64(p.index) * int64(unsafe.Sizeof(*new(T)))}
}

// Put writes src at p, and returns when it has arrived.
func (p Ptr[T]) Put(src []T) { p.PutAsync(src).Wait() }

// Get reads into dst from p.
func (p Ptr[T]) Get(dst []T) { p.GetAsync(dst).Wait() }

// PutAsync starts a Put. Unfinished operations take effect in any order.
func (p Ptr[T]) PutAsync(src []T) Future {
	if near := p.Shared(len(src)); near != nil || len(src) == 0 {
		copy(near, src)
		return Future{}
	}
	return p.window.start("Put", p.rank, p.access(put), nil, simd.As[byte](src))
}

// GetAsync starts a Get.
func (p Ptr[T]) GetAsync(dst []T) Future {
	if near := p.Shared(len(dst)); near != nil || len(dst) == 0 {
		copy(dst, near)
		return Future{}
	}
	return p.window.start("Get", p.rank, p.access(get), simd.As[byte](dst), nil)
}

// PutSignal writes src at p and then stores value at signal.
// A rank that sees the value, as with [AwaitSignal], sees all of src.
func (p Ptr[T]) PutSignal(src []T, signal Ptr[int64], value int64) {
	p.Put(src)
	Store(signal, value)
}
