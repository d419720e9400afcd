package spmd

import (
	"runtime/debug"
	"time"

	"github.com/convoy/convoy/internal/spin"
)

const (
	// ringsPerSpin keeps a turn of a waiting loop short, however many ranks a node has.
	ringsPerSpin = 2
	// ringSpins is how often a wait for one neighbour looks at the others.
	ringSpins = 4
	// pollSpins is about how many spins one poll of MPI lasts.
	pollSpins = 4
	// patientPollSpins has a wait for other ranks' work yield sooner, in case their threads need the core.
	patientPollSpins = 32
)

// A cadence is the spins, a power of two, in which a wait polls MPI once. A poll outlasts most waits for a neighbour.
type cadence int

const (
	never  cadence = 0
	always cadence = 1
	seldom cadence = 32
)

// Wait returns when ready does. Meanwhile it serves other ranks, gives up the
// core if the wait is long, and applies the stall timeout, whose message says
// that the rank "waits at" what.
func (t *Team) Wait(what string, ready func() bool) {
	t.job.checkCaller()
	t.job.wait(what, ready)
}

// wait is for a condition that no particular frame brings about.
func (j *job) wait(what string, ready func() bool) {
	if !ready() {
		j.keepWaiting(what, nil, j.cadence(always), false, ready)
	}
	j.noteProgress()
}

// waitFor is for a condition that depends on a rank of the job, or on any if peer is nobody.
func (j *job) waitFor(what string, peer int, ready func() bool) {
	if !ready() {
		var near *neighbour
		if peer != nobody {
			near = j.channel.neighbourOf[peer]
		}
		polls := j.cadence(seldom)
		if near == nil && j.spread {
			polls = always
		}
		j.keepWaiting(what, near, polls, true, ready)
	}
	j.noteProgress()
}

// waitForMPI is for a condition that drives MPI's progress itself. That serves MPI's windows, but reads no frames.
func (j *job) waitForMPI(what string, ready func() bool) {
	if !ready() {
		polls := j.cadence(seldom)
		if j.spread && (j.hasFunctions || j.transport == messages) {
			polls = always
		}
		j.keepWaiting(what, nil, polls, true, ready)
	}
	j.noteProgress()
}

// cadence returns the usual one if the caller is listening.
func (j *job) cadence(usual cadence) cadence {
	if j.listening() {
		return usual
	}
	return never
}

// serving reports whether other ranks may need this one to act on operations that it knows nothing of.
func (j *job) serving() bool { return j.transport != local || j.hasFunctions }

// attentive reports whether any rank may be waiting for this one to poll.
func (j *job) attentive() bool { return j.serving() || len(j.active)+j.queued() > 0 }

// listening reports whether a rank on another node may be waiting for this one to poll.
func (j *job) listening() bool { return j.spread && j.attentive() }

func (j *job) keepWaiting(what string, near *neighbour, polls cadence, prompt bool, ready func() bool) {
	c := &j.channel
	backoff := spin.Backoff{Crowded: j.host.crowded, Serving: j.serving(), Prompt: prompt}
	pollCost := patientPollSpins
	if prompt {
		pollCost = pollSpins
	}
	since, slowPauses := j.clock.Load(), 0
	for spins, attended := 0, since; ; spins++ {
		moved := near != nil && c.pollRing(near)
		if near == nil || spins%ringSpins == ringSpins-1 {
			moved = c.pollRings(ringsPerSpin) || moved
		}
		if polls != never && (spins+1)&int(polls-1) == 0 {
			moved = c.network.poll() || moved
			backoff.Spent(pollCost)
		}
		if j.watched.len() > 0 {
			moved = j.advanceWatched() || moved
		}
		if j.serve() {
			since, moved = j.clock.Load(), true
		}
		if ready() {
			return
		}
		if moved {
			backoff.Reset()
		} else if backoff.Pause() {
			slowPauses++
			j.pollAll(slowPauses%8 == 0)
		}
		if now := j.clock.Load(); now != attended {
			attended = now
			j.attend(what, since)
		}
	}
}

// pollAll acts on what has arrived, but runs none of the program's code.
func (j *job) pollAll(pollMPI bool) {
	c := &j.channel
	for range 1024 {
		if !c.pollRings(len(c.neighbours)) {
			break
		}
	}
	if pollMPI {
		c.network.pollAll()
	}
	j.advanceWatched()
}

// serveNowAndThen is for calls that do not wait, but that a program may make in a long loop.
func (j *job) serveNowAndThen() {
	j.quickCalls++
	if j.quickCalls%64 == 0 && j.attentive() {
		j.pollAll(j.spread)
		j.serve()
	}
}

// KeepAlive tells waiting ranks that the caller is making progress, and serves their one-sided
// operations, messages and remote calls. It is cheap enough to call between pieces of work.
func (t *Team) KeepAlive() {
	t.job.checkCaller()
	t.job.keepAlive()
	t.job.serve()
}

func (j *job) keepAlive() {
	j.noteProgress()
	if j.attentive() {
		j.pollAll(j.spread)
	}
}

// Busy runs work on another goroutine, and meanwhile does what [Team.KeepAlive] does. Use it for loading, saving and
// other long work. The work must not call this package. Remote calls and callbacks, which could race with it,
// wait until it returns.
func (t *Team) Busy(work func() error) error {
	t.job.checkCaller()
	done := make(chan error, 1)
	go func() {
		debug.SetPanicOnFault(true)
		defer func() {
			if value := recover(); value != nil {
				done <- panicked(value, debug.Stack())
			}
		}()
		done <- work()
	}()
	interval := tick
	if t.job.attentive() {
		interval = time.Millisecond
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			t.job.keepAlive()
		}
	}
}
