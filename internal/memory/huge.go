package memory

import (
	"os"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/simd"
)

// By default Linux gives shared memory no huge pages, whatever MADV_HUGEPAGE says. MADV_COLLAPSE, of Linux 6.1, makes
// them all the same. They are several times quicker to fault in, and a shuffled read of them seldom misses the TLB.
// A huge page must lie at a multiple of its size both in its file and in the mapping.

// Map maps the start of a file for sharing, or private memory if the descriptor is -1. [Unmap] releases it.
func Map(descriptor, bytes int) ([]byte, error) {
	flags := unix.MAP_SHARED
	if descriptor < 0 {
		flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS
	}
	return placed(bytes, 0, func(target unsafe.Pointer) (unsafe.Pointer, error) {
		return unix.MmapPtr(descriptor, 0, target, uintptr(bytes), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED)
	})
}

// Remap maps a shared block a second time. [Unmap] releases that mapping.
func Remap(block []byte) ([]byte, error) {
	offset := 0
	if len(block) >= simd.HugePage {
		offset = offsetInFile(block)
	}
	return placed(len(block), offset, func(target unsafe.Pointer) (unsafe.Pointer, error) {
		const flags = unix.MREMAP_MAYMOVE | unix.MREMAP_FIXED
		return unix.MremapPtr(unsafe.Pointer(&block[0]), 0, target, uintptr(len(block)), flags)
	})
}

// Unmap releases a mapping, or any whole pages of one.
func Unmap(block []byte) {
	if len(block) > 0 {
		_ = unix.MunmapPtr(unsafe.Pointer(&block[0]), uintptr(len(block))) // fails only for a bad range
	}
}

// placed has mapAt map some bytes of a file, from an offset on, at free addresses that suit huge pages.
func placed(bytes, offset int, mapAt func(target unsafe.Pointer) (unsafe.Pointer, error)) ([]byte, error) {
	const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	pages, alignment := WholePages(bytes), simd.HugePage
	if bytes < simd.HugePage {
		alignment = os.Getpagesize()
	}
	room := pages + alignment - os.Getpagesize()
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(room), unix.PROT_NONE, flags)
	if err != nil {
		return nil, err
	}
	reserved := unsafe.Slice((*byte)(start), room)
	skipped := (offset - int(uintptr(start))) & (alignment - 1)
	block := reserved[skipped:][:bytes:bytes]
	Unmap(reserved[:skipped])
	Unmap(reserved[skipped+pages:])
	if _, err := mapAt(unsafe.Pointer(&block[0])); err != nil {
		Unmap(block)
		return nil, err
	}
	return block, nil
}

// WholePages rounds a size up to a multiple of the page's.
func WholePages(bytes int) int { return (bytes + os.Getpagesize() - 1) &^ (os.Getpagesize() - 1) }

// offsetInFile returns where a mapped block starts in its file, or 0 without /proc.
func offsetInFile(block []byte) int {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	mappings, _ := self.ProcMaps()
	address := uintptr(unsafe.Pointer(&block[0]))
	for _, m := range mappings {
		if m.StartAddr <= address && address < m.EndAddr {
			return int(m.Offset) + int(address-m.StartAddr)
		}
	}
	return 0
}

// MakeHuge backs a new shared block with huge pages, as far as they fit in it and the kernel has them.
// It changes no content.
func MakeHuge(block []byte) {
	if len(block) < simd.HugePage {
		return
	}
	first := int(-uintptr(unsafe.Pointer(&block[0]))) & (simd.HugePage - 1)
	for at := first; at+simd.HugePage <= len(block); at += simd.HugePage {
		huge := block[at:][:simd.HugePage]
		// The kernel collapses no range that is wholly absent.
		if unix.Madvise(huge[:1], unix.MADV_POPULATE_WRITE) != nil || unix.Madvise(huge, unix.MADV_COLLAPSE) != nil {
			return
		}
	}
}
