package data

import (
	"math/bits"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Set is some rows of a table, ready for a device.
type Set struct {
	kernels.Samples
	split   split
	heldOut bool
}

// Whole returns the set of all the samples.
func Whole(samples kernels.Samples) *Set {
	return &Set{Samples: samples, split: split{rows: samples.X.Rows}}
}

// Rows returns the number of samples.
func (s *Set) Rows() int {
	if s.heldOut {
		return s.split.held
	}
	return s.split.rows - s.split.held
}

// A split cuts the rows into as many runs as it holds out, and holds out a random
// row of each. So a file sorted by class gives both sides each class's share.
type split struct {
	rows, held int
	seed       uint64
}

func (s split) heldRow(run int) int {
	start, end := run*s.rows/s.held, (run+1)*s.rows/s.held
	offset, _ := bits.Mul64(mix(s.seed, uint64(run)), uint64(end-start))
	return start + int(offset)
}

func (s split) keptRow(i int) int {
	if s.held == 0 {
		return i
	}
	run := ((i+1)*s.held - 1) / (s.rows - s.held)
	// One more if the run's held row is not after it, without a branch to mispredict.
	return i + run + int(uint(s.heldRow(run)-1-i-run)>>63)
}

func (s split) isHeld(row int) bool {
	return s.held > 0 && s.heldRow(((row+1)*s.held-1)/s.rows) == row
}

// mix is a hash of two numbers, with SplitMix64's finaliser.
func mix(a, b uint64) uint64 {
	x := a*0xd1342543de82ef95 + (b+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// permute returns where a random permutation of [0, n), chosen by key, takes i. It
// applies a bijection of the next power of two until the result is in range.
func permute(i, n int, key uint64) int {
	width := uint(max(bits.Len(uint(n-1)), 4))
	x, mask, shift := uint64(i), uint64(1)<<width-1, (width+1)/2&63
	for {
		for round := range 4 {
			x = (x + bits.RotateLeft64(key, 16*round)) * 0x9e3779b97f4a7c15 & mask
			x ^= x >> shift
		}
		if x < uint64(n) {
			return int(x)
		}
	}
}

// A large set is shuffled in windows, each a random choice of blocks, so that
// one mapped from a disk is read in long runs.
var windowBytes, blockBytes = 256 << 20, 128 << 10

// An Order is one pass over a set. It needs no memory, and any position can be looked
// up at once, so it is the same on any number of ranks. It implements [kernels.Batch].
type Order struct {
	// Start is the position of the batch's first sample.
	Start int

	set           *Set
	key           uint64
	scratch       [32]int
	block, window int // in rows; 0 for the file's order
}

// InOrder returns the pass in the file's order.
func (s *Set) InOrder() Order { return Order{set: s} }

// Shuffled returns the pass of an epoch.
func (s *Set) Shuffled(seed uint64, epoch int) Order {
	rowBytes := s.X.Stride * s.X.Element.Size()
	if s.Sparse != nil && s.X.Element != simd.Uint8 { // the row's entries lie elsewhere
		rowBytes += 8 * s.Sparse.Total / s.X.Rows
	}
	block := max(1, blockBytes/rowBytes)
	return Order{set: s, key: mix(^seed, uint64(epoch)), block: block, window: block * (windowBytes / blockBytes)}
}

// Rows implements [kernels.Batch].
func (o *Order) Rows(dst []int, position int) {
	n := o.set.Rows()
	for k := range dst {
		i := o.Start + position + k
		switch {
		case o.window == 0:
		case n <= o.window:
			i = permute(i, n, o.key)
		default:
			first := i / o.window * o.window
			i = first + permute(i-first, min(o.window, n-first), mix(o.key, uint64(first)))
			if block := i / o.block; block < n/o.block {
				i += (permute(block, n/o.block, o.key) - block) * o.block
			}
		}
		dst[k] = i
	}
	for k, i := range dst {
		if o.set.heldOut {
			dst[k] = o.set.split.heldRow(i)
		} else {
			dst[k] = o.set.split.keptRow(i)
		}
	}
}

// Pack returns how many rows from the start have at most this many entries together, and at least one. An empty row counts as one entry.
func (o *Order) Pack(budget int) (n int) {
	for left := o.set.Rows() - o.Start; n < left; {
		rows := o.scratch[:min(len(o.scratch), left-n)]
		o.Rows(rows, n)
		for _, row := range rows {
			if budget -= max(o.set.Sparse.Length(row), 1); budget < 0 {
				return max(n, 1)
			}
			n++
		}
	}
	return n
}
