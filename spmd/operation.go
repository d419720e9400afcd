package spmd

import (
	"fmt"
	"runtime"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// An operation is the state behind a future. It finishes when no event is pending, its requests are complete,
// and it has been flushed. Finished ones are reused, under a new generation.
type operation struct {
	job        *job
	id         int32 // its place in job.operations
	index      int   // its place in job.active
	generation uint64
	pin        runtime.Pinner
	requests   []mpi.Request
	words      []byte   // room for operands and a result
	then       []func() // run as it finishes; they neither wait nor run the program's code
	task
}

// A task is the part of an operation that is cleared for reuse.
type task struct {
	what    string
	pattern     // its peer is the rank that it waits for, or nobody
	pending int // events that are still due
	buffer  []byte

	call         call.Call // of a receive or a collective
	elementBytes int
	received     int // bytes

	window   *window
	transfer *transfer

	unflushed bool // it is in its window's list for the peer
	exact     bool // the message must fill the buffer
	compares  bool // the first request compares the ranks' calls, in words
	noticed   bool // the peer has been told which collective the caller waits in
	held      bool // its maker recycles it, after reading its outcome
	watched   bool
	pinned    bool
	onCalls   bool // it needs some rank to run a registered function or a callback
}

func (j *job) newOperation(what string, peer int) *operation {
	if len(j.idle) == 0 {
		op := &operation{job: j, id: int32(len(j.operations)), words: make([]byte, 24)}
		j.operations = append(j.operations, op)
		j.idle = append(j.idle, op)
	}
	op := j.idle[len(j.idle)-1]
	j.idle = j.idle[:len(j.idle)-1]
	op.what, op.peer = what, peer
	op.index = len(j.active)
	j.active = append(j.active, op)
	return op
}

// keep pins a buffer that MPI holds on to, until the operation finishes.
func (op *operation) keep(buffer []byte) {
	if len(buffer) > 0 {
		op.pin.Pin(&buffer[0])
		op.pinned = true
	}
}

func (op *operation) add(request mpi.Request) { op.requests = append(op.requests, request) }

func (op *operation) future() Future { return Future{op, op.generation} }

// start returns the future of an operation that has been given all its work.
func (op *operation) start() Future {
	future := op.future()
	op.settle()
	return future
}

// resolve counts one of the pending events.
func (op *operation) resolve() {
	op.pending--
	op.settle()
}

// after has the operation wait for another.
func (op *operation) after(other Future) {
	if !other.done() {
		op.pending++
		op.onCalls = op.onCalls || other.op.onCalls
		other.whenDone(op.resolve)
	}
}

func (op *operation) needsMPI() bool { return len(op.requests) > 0 || op.unflushed }

// settle finishes the operation if nothing is left to do.
func (op *operation) settle() {
	switch {
	case op.needsMPI():
		op.watch()
	case op.pending == 0:
		op.finish()
	}
}

// watch has every wait advance the operation, if something is to follow it and no frame will say that it is done.
func (op *operation) watch() {
	if len(op.then) > 0 && op.needsMPI() && !op.watched {
		op.watched = true
		op.job.watched.push(op.future())
	}
}

// advance tests the operation's requests, and flushes it.
func (op *operation) advance() {
	if !op.needsMPI() {
		return
	}
	for i := range op.requests {
		if !op.requests[i].Done() {
			return
		}
		if words := simd.As[int64](op.words); op.compares && words[0] != ^words[1] {
			op.job.fail(fmt.Errorf("ranks disagree: rank %d started %v, but another rank started a different one",
				op.job.rank, op.call))
		}
	}
	op.requests = op.requests[:0]
	if op.unflushed {
		op.window.flush(op.what, op.peer)
		return
	}
	op.settle()
}

// advanceWatched advances watched operations until it meets one that is not done, which goes to the back.
func (j *job) advanceWatched() (moved bool) {
	for j.watched.len() > 0 {
		f := j.watched.remove(0)
		if !f.done() {
			f.op.advance()
		}
		if !f.done() {
			j.watched.push(f)
			break
		}
		moved = true
	}
	return moved
}

func (op *operation) finish() {
	j := op.job
	last := j.active[len(j.active)-1]
	j.active[op.index], last.index = last, op.index
	j.active = j.active[:len(j.active)-1]
	op.generation++
	if op.pinned {
		op.pin.Unpin()
	}
	if op.transfer != nil {
		j.channel.network.recycle(op.transfer)
	}
	for i, then := range op.then {
		op.then[i] = nil
		then()
	}
	op.then = op.then[:0]
	if !op.held {
		op.recycle()
	}
}

func (op *operation) recycle() {
	op.task = task{}
	op.job.idle = append(op.job.idle, op)
}

// complete waits for this rank's operations on a window, or for all if it is nil.
func (j *job) complete(w *window) {
	var futures []Future
	for _, op := range j.active {
		if w == nil || op.window == w {
			futures = append(futures, op.future())
		}
	}
	for _, f := range futures {
		f.Wait()
	}
}
