package spmd

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/call"
)

// A Heap is memory on each rank of a team, from which that rank allocates arrays by itself.
// All ranks of the team can reach an array through its [Ptr].
type Heap struct {
	window    *Window[byte]
	free      []extent    // in ascending order, none touching the next
	allocated map[int]int // the bytes of each array, by its start
}

type extent struct{ start, end int }

// heapAlignment suits every element type.
const heapAlignment = 16

// NewHeap gives the caller a heap of a fixed number of bytes. Ranks may pass different sizes. It is collective.
func NewHeap(t *Team, bytes int) *Heap {
	return &Heap{window: NewWindow[byte](t, bytes), free: []extent{{0, bytes}}, allocated: map[int]int{}}
}

// New allocates n zeroed elements on the caller, which take a multiple of 16 bytes.
// It panics if the heap has no room for them.
func (h *Heap) New[T any](n int) Ptr[T] {
	h.window.team.job.checkCaller()
	memory, element := h.window.Local(), call.Of[T](call.NewWindow, 1, 0)
	checkLength[T](n)
	bytes := (max(n*sizeOf[T](), 1) + heapAlignment - 1) &^ (heapAlignment - 1)
	i := slices.IndexFunc(h.free, func(e extent) bool { return e.end-e.start >= bytes })
	if i < 0 {
		panic(fmt.Sprintf("spmd: a heap of %d bytes has no room for %d %s", len(memory), n, element.TypeName()))
	}
	start := h.free[i].start
	h.free[i].start += bytes
	if h.free[i].start == h.free[i].end {
		h.free = slices.Delete(h.free, i, i+1)
	}
	h.allocated[start] = bytes
	clear(memory[start:][:bytes])
	return Ptr[T]{home: h.home(), base: start, length: n}
}

func (h *Heap) home() home { return home{h.window.serial, int32(h.window.team.job.rank)} }

// Delete frees an array that the caller has allocated, given the pointer that New returned.
// No rank may use the array afterwards.
func (h *Heap) Delete[T any](p Ptr[T]) {
	h.window.team.job.checkCaller()
	h.window.checkOpen()
	bytes, found := h.allocated[p.base]
	if p.home != h.home() || p.index != 0 || !found {
		panic("spmd: Delete of a pointer that New did not return on this rank, or that is deleted already")
	}
	delete(h.allocated, p.base)
	freed := extent{p.base, p.base + bytes}
	lo, _ := slices.BinarySearchFunc(h.free, freed.start, func(e extent, start int) int { return e.start - start })
	hi := lo
	if hi < len(h.free) && h.free[hi].start == freed.end {
		freed.end = h.free[hi].end
		hi++
	}
	if lo > 0 && h.free[lo-1].end == freed.start {
		lo--
		freed.start = h.free[lo].start
	}
	h.free = slices.Replace(h.free, lo, hi, freed)
}

// Flush returns when all of the caller's operations on the heap have finished.
func (h *Heap) Flush() { h.window.Flush() }

// Free releases the heap and all its arrays, like [Window.Free].
func (h *Heap) Free() { h.window.Free() }
