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
	for s := newScrambler(n, key); ; {
		if i = s.scramble(i); i < n {
			return i
		}
	}
}

type scrambler struct {
	key, mask uint64
	shift     uint
}

func newScrambler(n int, key uint64) scrambler {
	width := uint(max(bits.Len(uint(n-1)), 4))
	return scrambler{key, 1<<width - 1, (width + 1) / 2}
}

func (s scrambler) scramble(i int) int {
	x := uint64(i)
	for round := range 4 {
		x = (x + bits.RotateLeft64(s.key, 16*round)) * 0x9e3779b97f4a7c15 & s.mask
		x ^= x >> (s.shift & 63)
	}
	return int(x)
}

// permuteRun is permute for first, first+1, and so on. It takes all through each round
// together, so that their multiplications overlap and no branch depends on one.
func permuteRun(dst []int, first, n int, key uint64) {
	var outside [128]uint8
	for s := newScrambler(n, key); len(dst) > 0; {
		run, left := dst[:min(len(dst), len(outside))], 0
		for k := range run {
			run[k], outside[k] = first+k, uint8(k)
		}
		for pending := len(run); pending > 0; pending, left = left, 0 {
			for _, k := range outside[:pending] {
				i := s.scramble(run[k])
				run[k], outside[left] = i, k
				left += int(uint(n-1-i) >> 63)
			}
		}
		dst, first = dst[len(run):], first+len(run)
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
	if n := o.set.Rows(); n <= o.window {
		permuteRun(dst, o.Start+position, n, o.key)
	} else {
		for k := range dst {
			dst[k] = o.inWindows(o.Start+position+k, n)
		}
	}
	if o.set.split.held == 0 {
		return
	}
	for k, i := range dst {
		if o.set.heldOut {
			dst[k] = o.set.split.heldRow(i)
		} else {
			dst[k] = o.set.split.keptRow(i)
		}
	}
}

func (o *Order) inWindows(i, n int) int {
	if o.window == 0 {
		return i
	}
	first := i / o.window * o.window
	i = first + permute(i-first, min(o.window, n-first), mix(o.key, uint64(first)))
	if block := i / o.block; block < n/o.block {
		i += (permute(block, n/o.block, o.key) - block) * o.block
	}
	return i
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
