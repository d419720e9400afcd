package spmd

import (
	"fmt"
	"runtime"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A Future stands for an operation that may be unfinished. Leave the operation's
// buffers alone until the future is ready. The zero Future is ready.
type Future struct {
	op         *operation
	generation uint64
}

// Ready advances the operation, and reports whether it has finished.
func (f Future) Ready() bool { return f.op == nil || f.op.generation != f.generation || f.op.advance() }

// Wait returns when the operation has finished. A put has then reached its target.
func (f Future) Wait() {
	if f.op != nil && f.op.generation == f.generation {
		f.op.job.waitForMPI(f.op.what, f.Ready)
	}
}

// A Promise counts many operations, to wait for them at once. The zero Promise is empty, and it can be reused.
type Promise struct{ futures []Future }

// Add counts one more operation.
func (p *Promise) Add(f Future) {
	if f.op != nil {
		p.futures = append(p.futures, f)
	}
}

// Pending advances the operations, and returns how many are unfinished.
func (p *Promise) Pending() int {
	unfinished := p.futures[:0]
	for _, f := range p.futures {
		if !f.Ready() {
			unfinished = append(unfinished, f)
		}
	}
	p.futures = unfinished
	return len(unfinished)
}

// Wait returns when all the operations have finished.
func (p *Promise) Wait() {
	for _, f := range p.futures {
		f.Wait()
	}
	p.futures = p.futures[:0]
}

// An operation is the state behind a future. Finished ones are reused, under a new generation.
type operation struct {
	job        *job
	id         int64
	generation uint64
	pin        runtime.Pinner
	requests   []mpi.Request
	words      []byte // room for operands and a result
	task
}

// A task is the part of an operation that is cleared for reuse.
type task struct {
	what      string // empty when idle
	peer      int    // in the job
	window    *window
	target    int  // in the window's team
	flush     bool // the requests complete before the data arrives
	replies   int  // still due, when windows are emulated
	reply     []byte
	exactly   int       // one more than the bytes that a receive must bring
	agreement call.Call // of a collective, compared in words
}

// newOperation pins the buffers until the operation finishes.
func (j *job) newOperation(what string, peer int, buffers ...[]byte) *operation {
	if len(j.idle) == 0 {
		op := &operation{job: j, id: int64(len(j.operations)), words: make([]byte, 24)}
		j.operations, j.idle = append(j.operations, op), append(j.idle, op)
	}
	op := j.idle[len(j.idle)-1]
	j.idle = j.idle[:len(j.idle)-1]
	op.task, op.requests = task{what: what, peer: peer}, op.requests[:0]
	op.pin.Pin(&op.words[0])
	for _, buffer := range buffers {
		if len(buffer) > 0 {
			op.pin.Pin(&buffer[0])
		}
	}
	return op
}

func (op *operation) add(request mpi.Request) { op.requests = append(op.requests, request) }

func (op *operation) future() Future { return Future{op, op.generation} }

// advance reports whether the operation has finished, and if so retires it.
func (op *operation) advance() bool {
	j := op.job
	if op.replies > 0 {
		j.post.poll()
	}
	for i := range op.requests {
		if !op.requests[i].Done() {
			return false
		}
		op.check()
	}
	if op.replies > 0 {
		return false
	}
	if op.flush {
		j.block(op.what, op.peer, func() { op.window.rma.Flush(op.target) })
	}
	op.pin.Unpin()
	op.generation++
	op.task, j.idle = task{}, append(j.idle, op)
	return true
}

// check compares the outcome of the first request with what was expected.
func (op *operation) check() {
	if got := op.requests[0].Bytes; op.exactly > 0 && got != op.exactly-1 {
		op.job.fail(fmt.Errorf("ReceiveAsync expects %d bytes, but the message has %d", op.exactly-1, got))
	}
	if words := simd.As[int64](op.words); op.agreement.Size > 0 && words[0] != ^words[1] {
		op.job.fail(fmt.Errorf("ranks disagree: rank %d started %v, but another rank started a different one", op.job.rank, op.agreement))
	}
}

// complete waits for this rank's operations on a window, or for all if it is nil.
func (j *job) complete(w *window) {
	for _, op := range j.operations {
		if op.what != "" && (w == nil || op.window == w) {
			op.future().Wait()
		}
	}
}
