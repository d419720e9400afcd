package spmd

import (
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/memory"
)

// The quarantine holds the addresses of freed windows, with no memory behind them.
// A slice that outlives its window then faults, instead of reaching the next window to be given its addresses.
var quarantine struct {
	lock   sync.Mutex
	blocks [][]byte // oldest first
	bytes  int
}

// The oldest blocks leave the quarantine when it holds more than this.
const (
	mostQuarantined      = 4096
	mostQuarantinedBytes = 1 << 42
)

// revoke replaces a mapping of the runtime's own by one that faults.
func revoke(block []byte) {
	const flags = unix.MAP_FIXED | unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	_, err := unix.MmapPtr(-1, 0, unsafe.Pointer(&block[0]), uintptr(len(block)), unix.PROT_NONE, flags)
	if err != nil {
		memory.Unmap(block)
		return
	}
	q := &quarantine
	q.lock.Lock()
	defer q.lock.Unlock()
	q.blocks = append(q.blocks, block)
	q.bytes += len(block)
	for len(q.blocks) > mostQuarantined || q.bytes > quarantineBytes() {
		memory.Unmap(q.blocks[0])
		q.bytes -= len(q.blocks[0])
		q.blocks = q.blocks[1:]
	}
}

// quarantineBytes leaves most of a limited address space to the program.
func quarantineBytes() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil {
		return mostQuarantinedBytes
	}
	return int(min(limit.Cur/16, mostQuarantinedBytes))
}

func quarantined(address uintptr) bool {
	quarantine.lock.Lock()
	defer quarantine.lock.Unlock()
	return slices.ContainsFunc(quarantine.blocks, func(block []byte) bool {
		return address-uintptr(unsafe.Pointer(unsafe.SliceData(block))) < uintptr(len(block))
	})
}
