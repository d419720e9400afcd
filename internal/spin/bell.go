package spin

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Bell lets one thread sleep until another has work for it. It may lie in memory that processes share.
// Where threads outnumber cores, one that only yields would still use up its share of a core.
type Bell struct{ asleep atomic.Uint32 }

// The operations of futex(2).
const futexWait, futexWake = 0, 1

// Sleep returns at once if ready does, and otherwise when the bell rings, or after a millisecond.
func (b *Bell) Sleep(ready func() bool) {
	b.asleep.Store(1)
	if !ready() {
		timeout := unix.NsecToTimespec(int64(time.Millisecond))
		// Any failure only shortens the sleep.
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b)), futexWait, 1,
			uintptr(unsafe.Pointer(&timeout)), 0, 0)
	}
	b.asleep.Store(0)
}

// Ring wakes the sleeper, if there is one. Call it after making ready true.
func (b *Bell) Ring() {
	if b.asleep.Load() == 1 && b.asleep.Swap(0) == 1 {
		unix.RawSyscallNoError(unix.SYS_FUTEX, uintptr(unsafe.Pointer(b)), futexWake, 1)
	}
}
