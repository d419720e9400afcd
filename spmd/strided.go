package spmd

import (
	"fmt"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// Blocks are evenly spaced runs of elements, such as a tile or a column of a matrix.
// A stride is the number of elements from the start of one block to the start of the next, and at least Len.
type Blocks struct {
	Count, Len   int
	LocalStride  int // in the caller's slice
	RemoteStride int // in the array that the pointer is in
}

// span returns the number of elements from the start of the first block to the end of the last.
func (b Blocks) span(stride int) int {
	const most = 1 << 48
	negative := b.Count < 0 || b.Len < 0
	overlapping := b.Count > 1 && stride < b.Len
	if negative || overlapping || b.Len > most || (b.Count > 1 && stride > most/b.Count) {
		panic(fmt.Sprintf("spmd: the blocks %+v overlap, or a size is negative or too large", b))
	}
	if b.Count == 0 || b.Len == 0 {
		return 0
	}
	return (b.Count-1)*stride + b.Len
}

// PutStrided writes blocks of src into blocks from p on, and returns when they have arrived.
func (p Ptr[T]) PutStrided(src []T, blocks Blocks) { p.PutStridedAsync(src, blocks).Wait() }

// GetStrided reads blocks from p on into blocks of dst.
func (p Ptr[T]) GetStrided(dst []T, blocks Blocks) { p.GetStridedAsync(dst, blocks).Wait() }

// PutStridedAsync starts a PutStrided.
func (p Ptr[T]) PutStridedAsync(src []T, blocks Blocks) Future {
	return p.moveBlocks("PutStrided", rmaPut, src, blocks)
}

// GetStridedAsync starts a GetStrided.
func (p Ptr[T]) GetStridedAsync(dst []T, blocks Blocks) Future {
	return p.moveBlocks("GetStrided", rmaGet, dst, blocks)
}

func (p Ptr[T]) moveBlocks(what string, kind rmaKind, own []T, b Blocks) Future {
	needed := b.span(b.LocalStride)
	if len(own) < needed {
		panic(fmt.Sprintf("spmd: %s needs a slice of %d elements, not %d", what, needed, len(own)))
	}
	w, near := p.locate(b.span(b.RemoteStride))
	switch {
	case needed == 0:
	case near != nil && kind == rmaPut:
		copyBlocks(near, b.RemoteStride, own, b.LocalStride, b)
	case near != nil:
		copyBlocks(own, b.LocalStride, near, b.RemoteStride, b)
	default:
		size := sizeOf[T]()
		inBytes := Blocks{b.Count, b.Len * size, b.LocalStride * size, b.RemoteStride * size}
		a := access{kind: kind, offset: int64(p.offset())}
		return w.startBlocks(w.newOperation(what, p.home.owner), a, simd.As[byte](own[:needed]), inBytes)
	}
	return Future{}
}

func copyBlocks[T any](dst []T, dstStride int, src []T, srcStride int, b Blocks) {
	if b.Len == 1 {
		for i := range b.Count {
			dst[i*dstStride] = src[i*srcStride]
		}
		return
	}
	for i := range b.Count {
		copy(dst[i*dstStride:][:b.Len], src[i*srcStride:])
	}
}

// startBlocks moves blocks of bytes: in one operation of MPI's if it can, and else one by one.
func (w *window) startBlocks(op *operation, a access, own []byte, b Blocks) Future {
	op.keep(own)
	if w.rma != nil && b.Count*b.Len <= mpi.MaxBytes {
		at := w.target(op, a)
		w.team.job.block(op.what, op.peer, func() {
			w.rma.MoveBlocks(a.kind == rmaPut, own, b.Count, b.Len, b.LocalStride, b.RemoteStride, at)
		})
		w.flushLater(op)
		return op.future()
	}
	op.pending++
	for i := range b.Count {
		dst, src := own[i*b.LocalStride:][:b.Len], []byte(nil)
		if a.kind == rmaPut {
			dst, src = src, dst
		}
		op.after(w.start(op.what, int32(op.peer), a, dst, src))
		a.offset += int64(b.RemoteStride)
	}
	future := op.future()
	op.resolve()
	return future
}
