package simd

import "golang.org/x/sys/unix"

// adviseHugePages is only a hint, so its failure does not matter.
func adviseHugePages(block []byte) { _ = unix.Madvise(block, unix.MADV_HUGEPAGE) }
