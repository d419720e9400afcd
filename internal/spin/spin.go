// Package spin paces loops that wait for another core.
package spin

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	spins      = 1024 // some tens of microseconds
	yieldFor   = 10 * time.Millisecond
	longestNap = time.Millisecond
)

// A Backoff spins at first, then yields the core, then sleeps. Use a new one for each wait.
type Backoff struct {
	// Crowded says that threads outnumber cores, so spinning would hold up the awaited one.
	Crowded bool

	pauses int
	since  time.Time
}

// Pause waits a moment. It reports whether the wait has outlasted the spinning.
func (b *Backoff) Pause() (slow bool) {
	if b.pauses++; b.pauses < spins && !b.Crowded {
		relax()
		return false
	}
	if b.since.IsZero() {
		b.since = time.Now()
	}
	if waited := time.Since(b.since); waited < yieldFor {
		unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	} else {
		nap := unix.NsecToTimespec(int64(min(waited/128, longestNap)))
		_ = unix.Nanosleep(&nap, nil) // an interrupted nap is only shorter
	}
	return true
}

// Spent counts n pauses' worth of work that the caller did in place of spinning.
func (b *Backoff) Spent(n int) { b.pauses += n }
