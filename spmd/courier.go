package spmd

import (
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A courier carries exchanges between nodes, in ⌈log₂ N⌉ messages (Bruck's allgather).
// A rank holds a run of blocks that starts with its own. At distance d = 1, 2, 4, ...
// it sends the run to rank-d, and appends the run of rank+d. The pattern is the same
// for every call, so ranks in different calls still meet.
type courier struct {
	team *Team
	run  []byte
	next []byte // the run of the next exchange, which is filled while this one is read
}

const courierTag = MaxTag + 1

func courierBytes(j *job) int { return max(1<<20, 2*boardBytes(j)) }

func newCourier(t *Team) *courier {
	size := courierBytes(t.job)
	memory := t.job.mapPrivate(2 * size)
	return &courier{t, memory[:size:size], memory[size:]}
}

func (c *courier) outbox(n int) []byte { return c.next[recordBytes:][:n] }

func (c *courier) exchange(op call.Call, n int, blocks [][]byte) {
	c.run, c.next = c.next, c.run
	t, size, held := c.team, c.team.Size(), packedBytes(n)
	*recordAt(c.run) = record{call: op, rank: int32(t.job.rank), bytes: int32(n)}
	for distance := 1; distance < size; distance *= 2 {
		rest := c.run[:held]
		for range min(distance, size-distance) {
			_, rest = unpack(rest)
		}
		requests := [2]mpi.Request{
			t.comm.Receive(c.run[held:], (t.rank+distance)%size, courierTag),
			t.comm.Send(c.run[:held-len(rest)], (t.rank-distance+size)%size, courierTag),
		}
		t.job.waitForMPI(op.Kind.String(), func() bool { return requests[0].Done() && requests[1].Done() })
		if theirs := recordAt(c.run[held:]); theirs.call != op {
			t.job.disagree(op, theirs)
		}
		held += requests[0].Bytes
	}
	rest := c.run
	for i := range size {
		blocks[(t.rank+i)%size], rest = unpack(rest)
	}
}
