package spmd

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

const (
	tick       = 50 * time.Millisecond
	grace      = time.Second // lets the rank that knows most about a failure report first
	graceTicks = int64(grace / tick)
	nobody     = -1
	startUp    = "start-up"
)

// watch starts the goroutine that keeps the clock, and that ends the job when the
// rank's own goroutine cannot: it is stuck in MPI, or computing while a neighbour has stopped.
func (j *job) watch() (stop func()) {
	ticker, stopped := time.NewTicker(tick), make(chan struct{})
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-stopped:
				return
			case <-ticker.C:
				now := j.clock.Add(1)
				j.pulses.Load().check(j, now)
				j.checkBlocked(now)
			}
		}
	}()
	return func() { close(stopped) }
}

// A blockedCall is a call into MPI that returns only when other ranks act.
type blockedCall struct {
	what  string
	peer  int
	since int64
}

// block runs calls into MPI under the stall timeout. The peer is the rank they wait for, or nobody.
func (j *job) block(what string, peer int, calls func()) {
	if j.blocked.Load() != nil {
		calls()
		return
	}
	j.inMPI = blockedCall{what, peer, j.clock.Load()}
	j.blocked.Store(&j.inMPI)
	calls()
	j.blocked.Store(nil)
}

func (j *job) checkBlocked(now int64) {
	b := j.blocked.Load()
	if b == nil {
		return
	}
	switch stalled := now - b.since; {
	case b.what == startUp && stalled < int64(time.Minute/tick): // a short timeout is not meant for a large launch
	case b.peer != nobody && stalled > j.timeout+graceTicks/4:
		j.quit(fmt.Sprintf("stalled for %s: rank %d is missing while rank %d waits at %s",
			j.timeoutText(), b.peer, j.rank, b.what))
	case stalled > j.timeout+graceTicks+j.stagger():
		j.quit(fmt.Sprintf("stalled for %s: rank %d waits inside MPI at %s, "+
			"for a rank that has stopped or never came", j.timeoutText(), j.rank, b.what))
	}
}

// pulses are the clocks of a node's ranks, in shared memory. Each rank watches the next one's.
type pulses struct {
	lock       sync.Mutex // keeps the watchdog out while the memory is freed
	mine, next *atomic.Int64
	failed     *atomic.Int64 // set by the first rank of the node to report a failure
	nextRank   int
	last, at   int64 // the next rank's clock, and ours when it last moved
}

func (j *job) startPulses(node *mpi.Comm, members []int) {
	sizes := make([]int, node.Size)
	sizes[0] = 8 * (node.Size + 1)
	words, next := simd.As[atomic.Int64](j.share(node, members, sizes).segments[0]), (node.Rank+1)%node.Size
	j.pulses.Store(&pulses{
		mine: &words[node.Rank], next: &words[next], failed: &words[node.Size],
		nextRank: members[next], at: j.clock.Load(),
	})
}

func (p *pulses) check(j *job, now int64) {
	if p.beat(now) > j.timeout {
		j.quit(fmt.Sprintf("rank %d is missing: its process has been stopped or dead for %s",
			p.nextRank, j.timeoutText()))
	}
}

// beat publishes the time, and returns how long the next rank's clock has stood still.
func (p *pulses) beat(now int64) (still int64) {
	p.whileOpen(func() {
		p.mine.Store(now)
		if next := p.next.Load(); next != p.last {
			p.last, p.at = next, now
		}
		still = now - p.at
	})
	return still
}

// firstToFail reports whether no other rank of the node has reported a failure.
func (p *pulses) firstToFail() bool {
	first := true
	p.whileOpen(func() { first = p.failed.CompareAndSwap(0, 1) })
	return first
}

func (p *pulses) close() { p.whileOpen(func() { p.mine = nil }) }

func (p *pulses) whileOpen(use func()) {
	if p == nil {
		return
	}
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.mine != nil {
		use()
	}
}
