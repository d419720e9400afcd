package spmd

import (
	"fmt"
	"os"
	"reflect"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A transport is how a rank's windows reach other nodes.
type transport int

const (
	local    transport = iota // none does so far
	rma                       // MPI's one-sided operations
	messages                  // letters, which the owner serves when it waits
)

// Transport says how the window reaches other ranks: "shared memory", "MPI RMA" or "messages".
func (w *Window[T]) Transport() string {
	switch {
	case len(w.team.nodes) == 1:
		return "shared memory"
	case w.rma != nil:
		return "MPI RMA"
	}
	return "messages"
}

// expose opens the window to other nodes.
func (w *window) expose() {
	j, t := w.team.job, w.team
	choice := os.Getenv("CONVOY_TRANSPORT")
	if choice != "" && choice != "rma" && choice != "messages" {
		j.fail(fmt.Errorf("CONVOY_TRANSPORT is %q, not rma or messages", choice))
	}
	if !slices.Contains(gatherAll(t.comm, choice == "messages" || j.transport == messages), true) {
		win, err := t.comm.Expose(w.memory)
		if !slices.Contains(gatherAll(t.comm, err == nil), false) {
			w.rma, j.transport = win, rma
			j.own(win.Free)
			return
		}
		if choice == "rma" {
			j.fail(fmt.Errorf("CONVOY_TRANSPORT is rma, but MPI has no windows between nodes: %w", err))
		}
		j.notice("MPI has no windows between nodes with its present settings, so puts and gets go by messages")
	}
	j.transport, j.windows[w.parts[t.rank].id] = messages, w
}

type verb uint8

const (
	put verb = iota
	get
	accumulate
	compareAndSwap
)

// An access is a one-sided operation on another rank's array.
type access struct {
	window, offset, replyBytes int64
	verb                       verb
	op, number, size           uint8 // of an atomic one: an Op, a reflect.Kind, and the element's bytes
}

// letterLimit bounds the copies that letters need.
const letterLimit = 1 << 22

func (w *window) newOperation(what string, rank int, buffers ...[]byte) *operation {
	op := w.team.job.newOperation(what, w.team.members[rank], buffers...)
	op.window, op.target = w, rank
	return op
}

// start begins an access that sends src or fills dst, in as many pieces as it needs.
func (w *window) start(what string, rank int, a access, dst, src []byte) Future {
	op, limit := w.newOperation(what, rank, dst, src), mpi.MaxBytes
	if w.rma == nil {
		limit = letterLimit
	}
	for len(dst)+len(src) > 0 {
		in, out := min(len(dst), limit), min(len(src), limit)
		w.issue(op, a, dst[:in], src[:out])
		dst, src, a.offset = dst[in:], src[out:], a.offset+int64(limit)
	}
	return op.future()
}

func (w *window) issue(op *operation, a access, dst, src []byte) {
	j, rank, at := w.team.job, op.target, int(a.offset)
	if w.rma == nil {
		if op.replies++; op.replies == 1 {
			op.reply = dst[:0]
		}
		a.window, a.replyBytes = w.parts[rank].id, int64(len(dst))
		j.post.send(op.peer, letter{access: a, id: op.id, kind: accessLetter}, src)
		return
	}
	op.flush = len(dst) == 0
	j.block(op.what, op.peer, func() {
		switch a.verb {
		case put:
			op.add(w.rma.Put(src, rank, at))
		case get:
			op.add(w.rma.Get(dst, rank, at))
		case accumulate:
			op.add(w.rma.Accumulate(dst, src, reflect.Kind(a.number), int(a.size), int(a.op), rank, at))
		case compareAndSwap:
			w.rma.CompareAndSwap(dst, src, rank, at)
		}
	})
}

// answer takes a reply. Those of one operation come in order, and fill its buffer from the start.
func (op *operation) answer(body []byte) {
	op.reply = append(op.reply, body...)
	op.replies--
}

// serve carries out another rank's access.
func (j *job) serve(from int, l letter, body []byte) {
	memory := j.windows[l.window].memory[l.offset:]
	var reply []byte
	switch kind := reflect.Kind(l.number); {
	case l.verb == put:
		copy(memory, body)
	case l.verb == get:
		reply = memory
	case kind == reflect.Float32:
		reply = serveAtomic[float32](l.access, memory, body)
	case kind == reflect.Float64:
		reply = serveAtomic[float64](l.access, memory, body)
	case kind == reflect.Int32:
		reply = serveAtomic[int32](l.access, memory, body)
	case kind == reflect.Uint32:
		reply = serveAtomic[uint32](l.access, memory, body)
	case kind >= reflect.Uint:
		reply = serveAtomic[uint64](l.access, memory, body)
	default:
		reply = serveAtomic[int64](l.access, memory, body)
	}
	j.post.send(from, letter{id: l.id, kind: replyLetter}, reply[:l.replyBytes])
}

// serveAtomic overwrites the operands with the former values, and returns them.
func serveAtomic[T Word](a access, memory, body []byte) []byte {
	elements, operands := simd.As[T](memory), simd.As[T](body)
	if a.verb == compareAndSwap {
		operands[0] = swapIf(&elements[0], operands[0], operands[1])
		return body
	}
	for i, x := range operands {
		operands[i] = update(&elements[i], Op(a.op), x)
	}
	return body
}
