package spmd

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A transport is how a rank's windows reach other nodes.
type transport int

const (
	local    transport = iota // none does so far
	rma                       // MPI's one-sided operations
	messages                  // frames, which the owner serves when it waits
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
		err := w.exposeByMPI()
		if err == nil {
			return
		}
		if choice == "rma" {
			j.fail(fmt.Errorf("CONVOY_TRANSPORT is rma, but MPI has no windows between nodes: %w", err))
		}
		j.notice("MPI has no windows between nodes with its present settings, so puts and gets go by messages")
	}
	j.transport = messages
}

// exposeByMPI takes only a window of MPI's unified model. In the separate model, a rank's
// loads and stores reach a private copy, and so could not be mixed with other ranks' operations.
func (w *window) exposeByMPI() error {
	j, comm := w.team.job, w.team.comm
	win, err := comm.Expose(w.memory)
	if slices.Contains(gatherAll(comm, err == nil), false) {
		return errors.Join(err, errors.New("a rank could not make one"))
	}
	if slices.Contains(gatherAll(comm, win.Unified), false) {
		win.Free()
		return errors.New("their memory model is not MPI_WIN_UNIFIED")
	}
	w.rma, w.unflushed = win, make([][]*operation, comm.Size)
	if j.transport == local {
		j.transport = rma
	}
	j.own(win.Free)
	return nil
}

// An rmaKind is a one-sided operation.
type rmaKind uint8

const (
	rmaPut rmaKind = iota
	rmaGet
	rmaAccumulate
	rmaGetAccumulate // ends with the former values, perhaps before the update has reached memory
	rmaFetch         // of one element; ends when it has
	rmaCompareAndSwap
)

// An access is a one-sided operation on another rank's memory.
type access struct {
	offset, answerBytes int64
	window              uint32
	kind                rmaKind
	mpi.Atomic
}

const (
	accessBytes = int(unsafe.Sizeof(access{}))
	// accessLimit bounds the copies that frames need.
	accessLimit = 1 << 22
	// mostUnfinished bounds the operations that MPI and the runtime keep for a program that waits for none of them.
	mostUnfinished = 4096
)

func (w *window) newOperation(what string, owner int32) *operation {
	j := w.team.job
	j.checkCaller()
	if w.rma != nil && len(w.unflushed[w.team.rankOf[owner]]) >= mostUnfinished {
		w.flush(what, int(owner))
	}
	if w.unanswered >= mostUnfinished {
		j.waitFor(what, nobody, func() bool { return w.unanswered < mostUnfinished/2 })
	}
	op := j.newOperation(what, int(owner))
	op.window = w
	return op
}

func (p Ptr[T]) start(what string, w *window, a access, dst, src []byte) Future {
	a.offset = int64(p.offset())
	return w.start(what, p.home.owner, a, dst, src)
}

// start begins an access that sends src or fills dst, in as many pieces as it needs.
func (w *window) start(what string, owner int32, a access, dst, src []byte) Future {
	op, limit := w.newOperation(what, owner), accessLimit
	if w.rma != nil {
		limit = mpi.MaxBytes
		op.keep(dst)
		op.keep(src)
	}
	for len(dst)+len(src) > 0 {
		in, out := min(len(dst), limit), min(len(src), limit)
		w.issue(op, a, dst[:in], src[:out])
		dst, src = dst[in:], src[out:]
		a.offset += int64(limit)
	}
	return op.future()
}

func (w *window) target(op *operation, a access) mpi.Target {
	return mpi.Target{Rank: int(w.team.rankOf[op.peer]), Offset: int(a.offset)}
}

func (w *window) issue(op *operation, a access, dst, src []byte) {
	if w.rma == nil {
		w.sendAccess(op, a, dst, src)
		return
	}
	at := w.target(op, a)
	w.team.job.block(op.what, op.peer, func() {
		switch a.kind {
		case rmaGet:
			op.add(w.rma.Get(dst, at))
			return
		case rmaGetAccumulate:
			op.add(w.rma.GetAccumulate(dst, src, a.Atomic, at))
			return
		case rmaPut:
			w.rma.Put(src, at)
		case rmaAccumulate:
			w.rma.Accumulate(src, a.Atomic, at)
		case rmaFetch:
			w.rma.FetchAndOp(dst, src, a.Atomic, at)
		case rmaCompareAndSwap:
			w.rma.CompareAndSwap(dst, src, at)
		}
		w.flushLater(op)
	})
}

// flushLater has the operation finish with the next flush of its target, together with all others started by then.
func (w *window) flushLater(op *operation) {
	if !op.unflushed {
		rank := w.team.rankOf[op.peer]
		op.unflushed = true
		w.unflushed[rank] = append(w.unflushed[rank], op)
	}
}

func (w *window) flush(what string, owner int) {
	rank := w.team.rankOf[owner]
	w.team.job.block(what, owner, func() { w.rma.Flush(int(rank)) })
	for _, op := range w.unflushed[rank] {
		op.unflushed = false
		op.settle()
	}
	w.unflushed[rank] = w.unflushed[rank][:0]
	w.team.job.noteProgress()
}

func (w *window) sendAccess(op *operation, a access, dst, src []byte) {
	if op.pending == 0 {
		op.buffer = dst[:0]
	}
	op.pending++
	w.unanswered++
	a.window, a.answerBytes = w.serial, int64(len(dst))
	h := header{kind: accessFrame, id: op.id}
	w.team.job.channel.network.send(op.peer, &h, nil, simd.As[byte]([]access{a}), src)
}

// answer takes an answer. Those of one operation come in order, and fill its buffer from the start.
func (op *operation) answer(body []byte) {
	op.buffer = append(op.buffer, body...)
	op.window.unanswered--
	op.resolve()
}

// serveAccess carries out another rank's access.
func (j *job) serveAccess(from int, h *header, body []byte) {
	a, operands := simd.As[access](body)[0], body[accessBytes:]
	w := windowOf(a.window)
	answer := operands
	switch kind := reflect.Kind(a.Kind); {
	case a.kind == rmaPut:
		copy(w.memory[a.offset:], operands)
	case a.kind == rmaGet:
		answer = w.memory[a.offset:]
	case kind == reflect.Float32:
		serveAtomic[float32](w, a, operands)
	case kind == reflect.Float64:
		serveAtomic[float64](w, a, operands)
	case kind == reflect.Int32:
		serveAtomic[int32](w, a, operands)
	case kind == reflect.Uint32:
		serveAtomic[uint32](w, a, operands)
	case kind >= reflect.Uint:
		serveAtomic[uint64](w, a, operands)
	default:
		serveAtomic[int64](w, a, operands)
	}
	j.channel.network.send(from, &header{kind: answerFrame, id: h.id}, nil, answer[:a.answerBytes])
}

// serveAtomic overwrites the first operand with the former value, if the access fetches that.
func serveAtomic[T Word](w *window, a access, body []byte) {
	owner, offset := int32(w.team.job.rank), int(a.offset)
	elements, operands := simd.As[T](w.memory[offset:]), simd.As[T](body)
	switch a.kind {
	case rmaAccumulate:
		accumulateNear(w, owner, offset, elements[:len(operands)], operands, a.Op)
	case rmaCompareAndSwap:
		guard := w.guard(owner, offset)
		operands[0] = swapIf(&elements[0], operands[0], operands[1])
		guard.leave()
	default:
		operands[0] = updateNear(w, owner, offset, &elements[0], a.Op, operands[0])
	}
}
