package spmd

import (
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A bruckAllgather carries exchanges between nodes, in ⌈log₂ N⌉ messages.
// A rank holds a run of blocks that starts with its own. At distance d = 1, 2, 4, ...
// it sends the run to rank-d, and appends the run of rank+d. The pattern is the same
// for every call, so ranks in different calls still meet.
type bruckAllgather struct {
	team *Team
	run  []byte
	next []byte // the run of the next exchange, which is filled while this one is read
}

const bruckTag = 0

func bruckBytes(j *job) int { return max(1<<20, 2*sharedBlockBytes(j)) }

func newBruckAllgather(t *Team) *bruckAllgather {
	size := bruckBytes(t.job)
	memory := t.job.mapPrivate(2 * size)
	t.job.ownMapping(memory)
	return &bruckAllgather{t, memory[:size:size], memory[size:]}
}

func (c *bruckAllgather) outbox(n int) []byte { return c.next[recordBytes:][:n] }

func (c *bruckAllgather) exchange(op call.Call, n int, blocks [][]byte) {
	c.run, c.next = c.next, c.run
	t, size := c.team, c.team.Size()
	held := packedBytes(n)
	*recordAt(c.run) = record{call: op, bytes: int64(n)}
	for distance := 1; distance < size; distance *= 2 {
		rest := c.run[:held]
		for range min(distance, size-distance) {
			_, rest = unpack(rest)
		}
		requests := [2]mpi.Request{
			t.comm.Send(c.run[:held-len(rest)], (t.rank-distance+size)%size, bruckTag),
			t.comm.Receive(c.run[held:], (t.rank+distance)%size, bruckTag),
		}
		t.job.waitForMPI(op.Kind().String(), func() bool { return requests[0].Done() && requests[1].Done() })
		if theirs := recordAt(c.run[held:]); theirs.call != op {
			t.job.disagree(op, t.members[(t.rank+distance)%size], theirs.call)
		}
		held += requests[1].Bytes
	}
	rest := c.run
	for i := range size {
		blocks[(t.rank+i)%size], rest = unpack(rest)
	}
}
