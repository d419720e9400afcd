package spmd

import (
	"runtime/debug"
	"time"

	"github.com/convoy/convoy/internal/spin"
)

// Wait returns when ready does. Meanwhile it serves other ranks, gives up the
// core if the wait is long, and applies the stall timeout, whose message says
// that the rank "waits at" what.
func (t *Team) Wait(what string, ready func() bool) { t.job.wait(what, ready) }

func (j *job) wait(what string, ready func() bool) { j.waitPolling(what, j.transport != local, ready) }

// waitForMPI is for a condition that drives MPI's progress itself.
func (j *job) waitForMPI(what string, ready func() bool) {
	j.waitPolling(what, j.transport == messages, ready)
}

func (j *job) waitPolling(what string, serving bool, ready func() bool) {
	if !ready() {
		since, backoff := j.clock.Load(), spin.Backoff{Crowded: j.host.crowded}
		for slowPauses := 0; !ready(); {
			if serving {
				j.post.poll()
				backoff.Spent(32)
			}
			if backoff.Pause() && j.post != nil {
				if slowPauses++; slowPauses%8 == 0 {
					j.post.poll()
					j.attend(what, since)
				}
			}
		}
	}
	if j.roll.aliveAt != j.clock.Load() {
		j.showLife()
	}
}

// KeepAlive tells waiting ranks that the caller is making progress, and serves
// their one-sided operations. It is cheap enough to call between pieces of work.
func (t *Team) KeepAlive() {
	j := t.job
	if j.roll.aliveAt != j.clock.Load() {
		j.showLife()
	} else if j.transport != local {
		j.post.poll()
	}
}

// Busy runs work on another goroutine and calls [Team.KeepAlive] until it returns.
// Use it for loading, saving and other long work. The work must not call this package.
func (t *Team) Busy(work func() error) error {
	done := make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				done <- panicked(value, debug.Stack())
			}
		}()
		done <- work()
	}()
	interval := tick
	if t.job.transport != local {
		interval = time.Millisecond
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			t.KeepAlive()
		}
	}
}
