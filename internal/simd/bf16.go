package simd

import (
	"math"
	"unsafe"
)

// A BF16 is the high half of a float32.
type BF16 uint16

// ToBF16 rounds to the nearest, and ties to even.
func ToBF16(x float32) BF16 {
	if math.IsNaN(float64(x)) {
		return 0x7fc0
	}
	bits := math.Float32bits(x)
	return BF16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns the same number.
func (x BF16) Float32() float32 { return math.Float32frombits(uint32(x) << 16) }

// A BF16Unit multiplies factors in bf16, with sums in float32, for one goroutine at a time.
//
// VDPBF16PS takes a pair of numbers that are neighbours in depth where an FMA takes one float32. So a pair stands in
// for a float32, and the kernels and blocks are those of a [Unit], for half the depth. A row-major matrix of bf16
// already has its pairs along the rows. A factor whose depth runs down the columns is interleaved, a block at a time,
// which also brings the block into the L1 cache.
type BF16Unit struct {
	unit  *Unit[float32] // for pairs, unless this is the twin
	twin  *bf16Twin
	a, b  []float32 // blocks of pairs
	ahead [1][]float32
}

// pairedDepth is the depth of a block, in numbers.
const pairedDepth = 2 * blockDepth

// NewBF16Unit returns one for [AVX512], which needs [HasBF16], or its [Portable] twin.
func NewBF16Unit(isa ISA) *BF16Unit {
	u := &BF16Unit{
		a: Alloc[float32](blockDepth * (blockRows + Line[float32]())), b: Alloc[float32](blockDepth * Panel[float32]()),
	}
	if isa == Portable {
		u.twin = newBF16Twin()
		return u
	}
	u.unit = NewUnit[float32](isa)
	u.unit.asm = bf16Table
	return u
}

// Round writes src to dst in bf16. The columns are whole lines of float32.
func (u *BF16Unit) Round(dst Matrix[BF16], src Matrix[float32], rows, cols int) {
	if u.twin != nil {
		roundRows(dst, src, rows, cols)
		return
	}
	args := &u.unit.rows
	args.x, args.xRow = src.checked(rows, cols)
	args.y, args.yRow = dst.checked(rows, cols)
	args.rows, args.bytes = rows, cols*sizeOf[BF16]()
	u.unit.asm.round(args)
}

// pairOrder interleaves the lower halves of two vectors.
var pairOrder = func() (order [32]uint16) {
	for i := range order {
		order[i] = uint16(i/2 + i%2*len(order))
	}
	return order
}()

// A factor is a matrix in bf16, or else in float32, to be rounded as it is read.
type factor struct {
	rounded Matrix[BF16]
	exact   Matrix[float32]
}

func (f factor) from(i, j int) factor {
	if f.rounded.Data != nil {
		return factor{rounded: f.rounded.From(i, j)}
	}
	return factor{exact: f.exact.From(i, j)}
}

// pair makes each two rows of src a row of pairs in dst. An odd last row is paired with zeros.
func (u *BF16Unit) pair(dst Matrix[float32], src factor, rows, cols int) {
	if u.twin != nil {
		pairRows(dst, src, rows, cols)
		return
	}
	args := &u.unit.rows
	args.y, args.yRow = dst.checked((rows+1)/2, cols)
	args.rows, args.bytes = rows, cols*sizeOf[BF16]()
	args.masks = unsafe.Pointer(&pairOrder)
	if src.rounded.Data != nil {
		args.x, args.xRow = src.rounded.checked(rows, cols)
		u.unit.asm.pair(args)
	} else {
		args.x, args.xRow = src.exact.checked(rows, cols)
		u.unit.asm.roundAndPair(args)
	}
}

// pairsOf views a matrix as the pairs along its rows.
func pairsOf(m Matrix[BF16]) Matrix[float32] {
	return Matrix[float32]{As[float32](m.Data), m.Stride / 2}
}

// transpose writes the pairs along the rows of src down the columns of dst.
func (u *BF16Unit) transpose(dst Matrix[float32], src factor, rows, cols int) {
	const strip = 32 // rows, which stay in the L1 cache between rounding and transposing
	for row := 0; row < rows; row += strip {
		part, n := src.from(row, 0), min(strip, rows-row)
		if part.rounded.Data == nil {
			part.rounded = Matrix[BF16]{As[BF16](u.a), pairedDepth}
			u.Round(part.rounded, part.exact, n, Padded[float32](cols))
		}
		if u.twin != nil {
			u.twin.unit.Transpose(dst.From(0, row), pairsOf(part.rounded), n, (cols+1)/2)
		} else {
			u.unit.transposePadded(dst.From(0, row), pairsOf(part.rounded), n, Padded[float32]((cols+1)/2))
		}
	}
}

// Multiply computes a product of some depth, with a in place of its A. B is rounded as it is read, unless b has that
// ready. Both have even strides, rows that are padded as in float32, and a line to spare at the end. Unless a is
// transposed, it starts at an even element.
func (u *BF16Unit) Multiply(p *GEMM[float32], a, b Matrix[BF16]) {
	second := factor{rounded: b, exact: p.B}
	for row := 0; row < p.Rows; row += blockRows {
		block := GEMM[float32]{
			Rows: min(blockRows, p.Rows-row), Cols: p.Cols, Sparse: p.Sparse, High: p.High,
			B: Matrix[float32]{u.b, Padded[float32](p.Cols)}, C: p.C.From(row, 0),
		}
		if p.Start.Data != nil {
			block.Start = p.Start.From(row, 0)
		}
		if p.Epilogue >= Unclamped {
			block.Gate = p.Gate.From(row, 0)
		}
		for done := 0; done < p.Depth; done += pairedDepth {
			depth := min(pairedDepth, p.Depth-done)
			block.Depth = (depth + 1) / 2
			if p.Form == TransposedA {
				block.Form = TransposedA
				block.A = Matrix[float32]{u.a, Padded[float32](block.Rows) | Line[float32]()}
				u.pair(block.A, factor{rounded: a.From(done, row)}, depth, Padded[float32](block.Rows))
			} else {
				block.A = pairsOf(a.From(row, done))
			}
			if p.Form == TransposedB {
				u.transpose(block.B, second.from(0, done), p.Cols, depth)
			} else {
				u.pair(block.B, second.from(done, 0), depth, block.B.Stride)
			}
			if done+depth == p.Depth {
				block.Epilogue = p.Epilogue
			}
			if row == 0 {
				block.Ahead = u.aheadOf(p, second, done+depth)
			}
			u.multiplyPairs(&block)
			block.Start = block.C
		}
	}
}

// aheadOf returns what to prefetch during the block that ends at this depth: the next block of weights, or at the end
// what the caller will use.
func (u *BF16Unit) aheadOf(p *GEMM[float32], b factor, done int) [][]float32 {
	if done == p.Depth {
		return p.Ahead
	} else if p.Form != AsWritten {
		return nil
	}
	next := b.from(done, 0)
	weights := next.exact
	if next.rounded.Data != nil {
		weights = pairsOf(next.rounded)
	}
	u.ahead[0] = weights.Data[:min(pairedDepth, p.Depth-done)*weights.Stride]
	return u.ahead[:]
}

func (u *BF16Unit) multiplyPairs(p *GEMM[float32]) {
	if u.twin != nil {
		u.twin.multiplyPairs(p)
	} else {
		u.unit.multiplyByRows(p)
	}
}
