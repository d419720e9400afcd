package spmd

import "slices"

// A Future stands for an operation that may be unfinished. Leave the operation's
// buffers alone until the future is ready. The zero Future is ready.
type Future struct {
	op         *operation
	generation uint64
}

func (f Future) done() bool { return f.op == nil || f.op.generation != f.generation }

// whenDone runs a step of the runtime's own as the operation finishes, or at once if it has.
func (f Future) whenDone(then func()) {
	if f.done() {
		then()
		return
	}
	f.op.then = append(f.op.then, then)
	f.op.watch()
}

func (f Future) advance() bool {
	if !f.done() {
		f.op.advance()
	}
	return f.done()
}

// Ready advances the operation, and reports whether it has finished.
func (f Future) Ready() bool {
	if f.op == nil {
		return true
	}
	j := f.op.job
	j.checkCaller()
	if !f.advance() {
		j.pollAll(j.listening())
		j.serve()
	}
	return f.done()
}

// Wait returns when the operation has finished. A put has then reached its target.
func (f Future) Wait() {
	if f.op != nil {
		f.wait()
	}
}

func (f Future) wait() {
	op := f.op
	op.job.checkCaller()
	if f.done() {
		return
	}
	if op.onCalls && op.job.inCallback {
		panic("spmd: a registered function or a callback waits for " + op.what + "; use Then")
	}
	if op.pending == 0 {
		op.job.waitForMPI(op.what, f.advance)
	} else {
		op.job.waitFor(op.what, op.peer, f.advance)
	}
}

// Then calls next when the operation has finished, and returns what next does. See [Result.Then].
func (f Future) Then[U any](next func() U) Result[U] {
	return Result[struct{}]{future: f}.Then(func(struct{}) U { return next() })
}

// A Promise counts many operations, to wait for them at once. The zero Promise is empty, and it can be reused.
type Promise struct{ futures []Future }

// Add counts one more operation.
func (p *Promise) Add(f Future) {
	if !f.done() {
		p.futures = append(p.futures, f)
	}
}

// Pending advances the operations, and returns how many are unfinished.
func (p *Promise) Pending() int {
	p.futures = slices.DeleteFunc(p.futures, Future.Ready)
	return len(p.futures)
}

// Wait returns when all the operations have finished.
func (p *Promise) Wait() {
	for i := 0; i < len(p.futures); i++ { // a callback may add more
		p.futures[i].Wait()
	}
	p.futures = p.futures[:0]
}

// Future returns a future that is ready when the operations counted so far have finished.
func (p *Promise) Future() Future {
	if len(p.futures) == 1 {
		return p.futures[0]
	}
	all := newFollower("a Promise", p.futures...)
	if all == nil {
		return Future{}
	}
	for _, f := range p.futures {
		all.after(f)
	}
	return all.start()
}

// newFollower returns an operation that can depend on these futures, or nil if they are all done.
func newFollower(what string, futures ...Future) *operation {
	for _, f := range futures {
		if !f.done() {
			f.op.job.checkCaller()
			return f.op.job.newOperation(what, nobody)
		}
	}
	return nil
}
