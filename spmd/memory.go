package spmd

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/memory"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

var pageBytes = os.Getpagesize()

// A sharing is a block of memory that the ranks of a node all map.
type sharing struct {
	segments [][]byte // by rank
	revoke   func()   // ends this rank's use of the block before it is released
}

// share gives each rank of one node a zeroed, page-aligned segment of the listed size.
// The members are their ranks in the job. The communicator is nil for goroutines.
func (j *job) share(comm *mpi.Comm, members, sizes []int) sharing {
	total := 0
	for _, size := range sizes {
		total += memory.WholePages(size)
	}
	total = max(total, pageBytes)
	var block []byte
	shared := sharing{revoke: func() {}}
	switch {
	case comm == nil:
		block = j.shareHeap(members, total)
	case comm.Size == 1:
		block = j.mapPrivate(total)
		shared.revoke = j.ownMapping(block)
	default:
		block = j.mapShared(comm, total)
		// MPI does not give a second mapping's addresses back when it frees the block. Some kernels make none.
		if view, err := memory.Remap(block); err == nil {
			block, shared.revoke = view, j.ownMapping(view)
		}
	}
	for _, size := range sizes {
		shared.segments = append(shared.segments, block[:size:size])
		block = block[memory.WholePages(size):]
	}
	if comm != nil && comm.Size > 1 {
		j.populate(shared.segments[comm.Rank])
		comm.Barrier()
	}
	return shared
}

// ownMapping has a block revoked when it is released, or sooner by the function that it returns.
func (j *job) ownMapping(block []byte) func() {
	once := sync.OnceFunc(func() { revoke(block) })
	j.own(once)
	return once
}

// mapPrivate returns memory that MPI may keep pointers to.
func (j *job) mapPrivate(bytes int) []byte {
	block, err := memory.Map(-1, bytes)
	if err != nil {
		j.fail(fmt.Errorf("allocating a window of %d bytes: %w", bytes, err))
	}
	_ = unix.Madvise(block, unix.MADV_HUGEPAGE) // only a hint
	return block
}

func (j *job) mapShared(comm *mpi.Comm, bytes int) []byte {
	if free, known := memory.FreeIn(memory.SharedFolder()); comm.Rank == 0 && known && free < bytes+bytes/16 {
		j.fail(fmt.Errorf("a shared window needs %.1f MiB, but %s has %.1f MiB free; "+
			"enlarge it (for Docker, --shm-size)",
			float64(bytes)/(1<<20), memory.SharedFolder(), float64(free)/(1<<20)))
	}
	win, block, err := comm.AllocateShared(bytes + pageBytes)
	if err != nil {
		j.fail(fmt.Errorf("allocating a shared window of %d bytes: %w", bytes, err))
	}
	j.own(win.Free)
	return block[int(-uintptr(unsafe.Pointer(&block[0])))&(pageBytes-1):][:bytes]
}

// populate zeroes a shared segment, near its owner's core. Asking for the
// pages first turns a full file system into an error instead of SIGBUS.
func (j *job) populate(segment []byte) {
	memory.MakeHuge(segment)
	err := unix.Madvise(segment, unix.MADV_POPULATE_WRITE)
	if errors.Is(err, unix.EFAULT) || errors.Is(err, unix.ENOMEM) {
		j.fail(fmt.Errorf("%s ran out of space for a shared window of %d bytes", memory.SharedFolder(), len(segment)))
	}
	clear(segment)
}

func (j *job) shareHeap(members []int, bytes int) []byte {
	if j.rank != members[0] {
		return <-j.handoff[j.rank]
	}
	block := simd.Alloc[byte](bytes)
	for _, member := range members[1:] {
		j.handoff[member] <- block
	}
	return block
}
