package simd

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// HugePage is the size of a huge page, in bytes.
const HugePage = 2 << 20

// Alloc returns n zeroed elements that start on a cache line and share none with other data.
func Alloc[T any](n int) []T {
	size, alignment := Allocated[T](n), LineBytes
	if size >= HugePage {
		alignment = HugePage
	}
	block := make([]byte, size+alignment)
	block = block[int(-uintptr(address(block)))&(alignment-1):][:size]
	if alignment == HugePage {
		_ = unix.Madvise(block, unix.MADV_HUGEPAGE) // only a hint
	}
	return unsafe.Slice((*T)(address(block)), n)
}

// Allocated returns the bytes that [Alloc] uses for n elements.
func Allocated[T any](n int) int {
	size := Padded[T](n) * sizeOf[T]()
	if size >= HugePage/2 {
		return (size + HugePage - 1) &^ (HugePage - 1)
	}
	return size
}
