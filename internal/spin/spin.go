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
	// pollsPerYield keeps a server prompt, since a yield takes longer than a poll.
	pollsPerYield = 32
	servingNap    = 50 * time.Microsecond
)

// A Backoff spins at first, then yields the core, then sleeps. Use a new one for each wait.
type Backoff struct {
	// Crowded says that threads outnumber cores, so spinning would hold up the awaited one.
	Crowded bool
	// Serving says that others may be waiting for the caller's next poll, so it sleeps only if Crowded, and briefly.
	Serving bool
	// Prompt says that the wait is for a message, not for other threads' work, so a server seldom yields.
	Prompt bool

	pauses int
	polls  int
	since  time.Time
}

// Pause waits a moment. It reports whether the wait has outlasted the spinning.
func (b *Backoff) Pause() (slow bool) {
	b.pauses++
	if b.pauses < spins && !b.Crowded {
		relax()
		return false
	}
	if b.Prompt && b.Serving && !b.Crowded {
		b.polls++
		if b.polls%pollsPerYield != 0 {
			return false
		}
	}
	if b.since.IsZero() {
		b.since = time.Now()
	}
	waited := time.Since(b.since)
	switch {
	case waited < yieldFor, b.Serving && !b.Crowded:
		unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	case b.Serving:
		nap(servingNap)
	default:
		nap(min(waited/128, longestNap))
	}
	return true
}

func nap(length time.Duration) {
	spec := unix.NsecToTimespec(int64(length))
	_ = unix.Nanosleep(&spec, nil) // an interrupted nap is only shorter
}

// Reset goes back to spinning, when the caller has found work.
func (b *Backoff) Reset() {
	b.pauses = 0
	b.since = time.Time{}
}

// Spent counts n pauses' worth of work that the caller did in place of spinning.
func (b *Backoff) Spent(n int) { b.pauses += n }
