package sampler

import (
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/kernels"
)

// A large set is shuffled in windows, each a random choice of blocks, so that
// one mapped from a disk is read in long runs.
var windowBytes, blockBytes = 256 << 20, 128 << 10

// An Order is one pass over a set. It needs no memory, and any position can be looked
// up at once, so it is the same on any number of ranks. It implements [kernels.Pass].
type Order struct {
	// Start is the position of the batch's first sample.
	Start int

	set           *Set
	key           uint64
	known         [128]int // the rows at positions [first, end)
	first, end    int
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
	return Order{set: s, key: Mix(^seed, uint64(epoch)), block: block, window: block * (windowBytes / blockBytes)}
}

// Rows implements [kernels.Batch].
func (o *Order) Rows(dst []int, position int) {
	position += o.Start
	if position >= o.first && position+len(dst) <= o.end {
		copy(dst, o.known[position-o.first:])
	} else {
		o.lookUp(dst, position)
	}
}

// Foresee comes before each small batch of n. It looks up several batches' rows at once, and has the cache fetch those
// of a later batch, since a step of a few samples would otherwise spend much of its time waiting for memory.
// Fetching all of them in one burst would lose most, since a core drops the prefetches that it has no room for.
func (o *Order) Foresee(n int) {
	const mostRows, rowsAhead = 16, 16
	if n > mostRows {
		return
	}
	wanted := min(o.Start+n+rowsAhead, o.set.Rows())
	if o.Start < o.first || wanted > o.end {
		o.first, o.end = o.Start, min(o.Start+len(o.known), o.set.Rows())
		o.lookUp(o.known[:o.end-o.first], o.first)
	}
	for _, row := range o.known[max(wanted-n, o.first)-o.first : wanted-o.first] {
		prefetchRow(&o.set.X, row)
		prefetchRow(&o.set.Y, row)
	}
}

func prefetchRow(table *simd.Table, row int) {
	bytes := table.RowBytes(row, row+1)
	for at := 0; at < min(len(bytes), 4*simd.LineBytes); at += 2 * simd.LineBytes {
		spin.Prefetch(&bytes[at])
	}
}

func (o *Order) lookUp(dst []int, position int) {
	for k := range dst {
		dst[k] = position + k
	}
	if n := o.set.Rows(); n <= o.window {
		permute(dst, n, o.key)
	} else if o.window > 0 {
		o.inWindows(dst, n)
	}
	if o.set.split.Held == 0 {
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

// inWindows turns consecutive positions into rows: by a shuffle within their window, and then one of the whole blocks.
func (o *Order) inWindows(rows []int, n int) {
	var blocks [permuteRun]int
	for whole := n / o.block; len(rows) > 0; {
		first := rows[0] / o.window * o.window
		run := rows[:min(len(rows), len(blocks), first+o.window-rows[0])]
		for k := range run {
			run[k] -= first
		}
		permute(run, min(o.window, n-first), Mix(o.key, uint64(first)))
		for k := range run {
			run[k] += first
			blocks[k] = min(run[k]/o.block, whole-1)
		}
		permute(blocks[:len(run)], whole, o.key)
		for k, i := range run {
			if i < whole*o.block {
				run[k] = blocks[k]*o.block + i%o.block
			}
		}
		rows = rows[len(run):]
	}
}

// Pack returns how many rows from the start have at most this many entries together, and at least one.
// An empty row counts as one entry.
func (o *Order) Pack(budget int) (n int) {
	for left := o.set.Rows() - o.Start; n < left; {
		var scratch [32]int
		rows := scratch[:min(len(scratch), left-n)]
		o.lookUp(rows, o.Start+n)
		for _, row := range rows {
			budget -= max(o.set.Sparse.Length(row), 1)
			if budget < 0 {
				return max(n, 1)
			}
			n++
		}
	}
	return n
}

// Shuffle implements [kernels.Pass].
func (o *Order) Shuffle() kernels.Shuffle {
	return kernels.Shuffle{
		Key:    o.key,
		Start:  int32(o.Start),
		Rows:   int32(o.set.Rows()),
		Block:  int32(o.block),
		Window: int32(o.window),
	}
}

// Set implements [kernels.Pass].
func (o *Order) Set() kernels.Batch { return new(o.set.InOrder()) }
