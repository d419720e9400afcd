package spmd

import (
	"fmt"
	"reflect"
	"runtime/debug"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/spmd/internal/codec"
)

// A Function is a function from A to R that the ranks of a team can call on each other.
// A rank runs the calls of one caller in the order in which they were made.
type Function[A, R any] struct {
	team      *Team
	number    int32
	handler   func(A) R
	arguments *codec.Codec[A]
	results   *codec.Codec[R]
}

const (
	noReply = -1 // in place of the id of a caller's operation
	// mostQueued is how many frames may wait to leave before a call waits for them.
	mostQueued = 1024
)

// Register makes handler callable by the team's ranks. It is collective: each rank
// passes its own handler, of one type, which may be a closure over that rank's state.
//
// A and R are copied between ranks. They may be or contain strings, slices, maps and a [Ptr],
// but no Go pointer, interface, function or channel. Pass several arguments as a struct.
//
// Handlers run one at a time on the rank's own goroutine, so they need no locks. They run while the rank is in any
// call of this package or of package collectives that can wait, and in [Team.KeepAlive], but not in [Team.Busy].
// A handler may start calls and other operations. It must not wait for a call, nor make a collective one.
// If it panics, the job ends with a message that names its rank and the caller's.
func (t *Team) Register[A, R any](handler func(A) R) *Function[A, R] {
	if handler == nil {
		panic("spmd: Register of a nil function")
	}
	f := &Function[A, R]{team: t, handler: handler, arguments: mustCodec[A](), results: mustCodec[R]()}
	t.link.Meet(call.OfFunction(reflect.TypeOf(handler)))
	f.number = int32(len(t.mailbox.functions))
	t.mailbox.functions = append(t.mailbox.functions, f.serve)
	t.job.hasFunctions = true
	return f
}

// RegisterProcedure is [Team.Register] for a handler that has no result.
func (t *Team) RegisterProcedure[A any](handler func(A)) *Function[A, struct{}] {
	return t.Register(func(argument A) struct{} {
		handler(argument)
		return struct{}{}
	})
}

func mustCodec[T any]() *codec.Codec[T] {
	c, err := codec.New[T]()
	if err != nil {
		panic("spmd: Register: " + err.Error())
	}
	return c
}

// Call runs the function on a rank, which may be the caller's own, and returns its result.
func (f *Function[A, R]) Call(rank int, argument A) R {
	op := f.newCall(rank)
	op.held = true
	future := op.future()
	f.request(rank, argument, op.id)
	future.Wait()
	result := f.resultOf(op)
	op.recycle()
	return result
}

// CallAsync starts a Call. The argument has been copied when it returns.
func (f *Function[A, R]) CallAsync(rank int, argument A) Result[R] {
	op := f.newCall(rank)
	result := op.yields(f.resultOf)
	f.request(rank, argument, op.id)
	return result
}

// Send starts a Call whose end the caller does not hear of. It has run when [Team.Drain] or [Run] returns.
func (f *Function[A, R]) Send(rank int, argument A) {
	f.check(rank)
	f.request(rank, argument, noReply)
}

// check lets handlers make calls until a team that has been freed is drained.
func (f *Function[A, R]) check(rank int) {
	f.team.job.checkCaller()
	if !f.team.job.inCallback {
		f.team.checkUsable()
	}
	f.team.checkRank(rank)
}

func (f *Function[A, R]) newCall(rank int) *operation {
	f.check(rank)
	op := f.team.job.newOperation("a remote call", f.team.members[rank])
	op.onCalls = true
	op.pending++
	return op
}

func (f *Function[A, R]) resultOf(op *operation) R {
	result := f.results.Decode(op.buffer)
	op.job.channel.recycle(op.buffer)
	return result
}

func (f *Function[A, R]) request(rank int, argument A, id int32) {
	j, peer := f.team.job, f.team.members[rank]
	f.send(peer, requestFrame, id, f.arguments.Append(j.channel.buffer(0), argument))
	if j.queued() >= mostQueued && !j.inCallback {
		j.waitFor("room for a remote call", peer, func() bool { return j.queued() < mostQueued/2 })
	}
	j.serveNowAndThen()
	j.noteProgress()
}

func (f *Function[A, R]) serve(request *arrival) {
	c := &f.team.job.channel
	f.team.mailbox.calls.received++
	result := f.handler(f.arguments.Decode(request.body))
	c.recycle(request.body)
	if request.id != noReply {
		f.send(request.from, replyFrame, request.id, f.results.Append(c.buffer(0), result))
	}
}

func (f *Function[A, R]) send(peer int, kind frameKind, id int32, body []byte) {
	t := f.team
	t.mailbox.calls.sent++
	t.job.channel.send(peer, &header{kind: kind, context: t.context, tag: f.number, id: id}, body, nil)
	t.job.channel.recycle(body)
}

// queued returns how many frames wait to leave.
func (j *job) queued() int {
	if n := j.channel.network; n != nil {
		return j.channel.backlog + n.outgoing.len()
	}
	return j.channel.backlog
}

// A callback is the program's code that is due to run: a step after a future, or else a request.
type callback struct {
	run     func()
	request arrival
}

// serve runs the callbacks that are due, unless the caller is one. It reports whether it ran any.
func (j *job) serve() bool {
	return j.callbacks.len() > 0 && !j.inCallback && j.runCallbacks()
}

func (j *job) runCallbacks() (ran bool) {
	defer j.leaveCallbacks()
	j.inCallback = true
	for range j.callbacks.len() {
		next := &j.callbacks.all()[0]
		if next.run != nil {
			j.running = j.callbacks.remove(0)
			j.running.run()
		} else if functions := j.mailbox(next.request.context).functions; int(next.request.tag) < len(functions) {
			j.running = j.callbacks.remove(0)
			functions[j.running.request.tag](&j.running.request)
		} else {
			break // the caller has left Register sooner than this rank
		}
		ran = true
	}
	j.noteProgress()
	return ran
}

// leaveCallbacks ends the job on a panic, which the code that happens to be waiting has no business recovering from.
func (j *job) leaveCallbacks() {
	j.inCallback = false
	value := recover()
	if value == nil {
		return
	}
	err := panicked(value, debug.Stack())
	if j.running.run == nil {
		err = fmt.Errorf("in a call from rank %d: %w", j.running.request.from, err)
	}
	j.fail(err)
}

// Drain returns when all calls of the team's functions have run and been answered,
// including those that handlers and callbacks make meanwhile. It is collective.
func (t *Team) Drain() {
	c := call.New(call.Drain)
	t.link.Begin(c)
	t.drain(c, func() flow { return t.mailbox.calls })
}

// drain sums a flow over the ranks until one round has sent no more than the round before had received.
// Nothing was under way between those rounds, and so nothing is left that could cause more.
func (t *Team) drain(c call.Call, count func() flow) {
	j := t.job
	for received := int64(0); ; {
		j.pollAll(j.spread)
		for j.serve() {
			j.pollAll(j.spread)
		}
		var total flow
		for _, f := range exchangeValue(t, c, count()) {
			total.sent += f.sent
			total.received += f.received
		}
		if total.sent == received {
			return
		}
		received = total.received
	}
}
