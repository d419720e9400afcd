package frame

import "github.com/convoy/convoy/internal/simd"

// An Arena is memory that one thread uses again for each block that it reads. New pages would cost more than
// reading a block of numbers does.
type Arena struct {
	memory []byte
	used   int // which may be more than the memory has
}

// Take returns n zeroed bytes, which last until the next Reset. A nil arena takes them from the heap.
func (a *Arena) Take(n int) []byte {
	if a == nil {
		return make([]byte, n)
	}
	start := a.used
	a.used += simd.Padded[byte](n)
	if a.used > len(a.memory) {
		return simd.Alloc[byte](n)
	}
	taken := a.memory[start : start+n : start+n]
	clear(taken)
	return taken
}

// Reset takes everything back, and makes room for as much again.
func (a *Arena) Reset() {
	if a.used > len(a.memory) {
		a.memory = simd.Alloc[byte](a.used + a.used/8)
	}
	a.used = 0
}

// Alone is the group of one thread.
type Alone struct{}

// Rank implements [Group].
func (Alone) Rank() int { return 0 }

// Size implements [Group].
func (Alone) Size() int { return 1 }

// Cores implements [Group].
func (Alone) Cores() int { return 1 }

// Busy implements [Group].
func (Alone) Busy(work func() error) error { return work() }

// Allgather implements [Group].
func (Alone) Allgather(block []byte) [][]byte { return [][]byte{block} }
