package spmd

import (
	"fmt"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
)

const (
	// AnyRank has a receive take the message of whichever rank sends first.
	AnyRank = -1
	// NoRank is the neighbour past the edge of a [Grid]. A send to it or a receive from it does nothing.
	NoRank = -2
	// AnyTag has a receive take a message whatever its tag.
	AnyTag = -1
	// MaxTag is the largest tag. Messages between two ranks arrive in the order in which they were sent.
	MaxTag = 32766
)

// An Envelope describes a message.
type Envelope struct {
	Sender, Tag int
	Len         int // in elements
}

// Send sends data to a rank, and returns when data may be changed again.
// That may be only when the rank receives it.
func (t *Team) Send[T any](to, tag int, data []T) { t.send(to, tag, data, true).Wait() }

// SendAsync starts a Send. A long message may move only while its sender is in this package.
func (t *Team) SendAsync[T any](to, tag int, data []T) Future { return t.send(to, tag, data, false) }

func (t *Team) send[T any](to, tag int, data []T, waits bool) Future {
	t.checkUsable()
	checkTag(tag)
	if to == NoRank {
		return Future{}
	}
	t.checkRank(to)
	t.job.noteProgress()
	h := header{call: call.Of[T](call.Message, 0, 0), context: t.context, tag: int32(tag)}
	return t.job.startSend("Send", t.members[to], &h, simd.As[byte](data), waits)
}

// Receive waits for a message from a rank or [AnyRank], with a tag or [AnyTag], and puts it at the start of buffer.
// A message that is longer than buffer, or that has another element type, ends the job.
func (t *Team) Receive[T any](from, tag int, buffer []T) Envelope {
	if from == NoRank {
		return Envelope{Sender: NoRank, Tag: tag}
	}
	op := t.newReceive("Receive", from, tag, buffer)
	op.held = true
	t.mailbox.post(op).Wait()
	envelope := t.envelopeOf[T](op)
	op.recycle()
	return envelope
}

// ReceiveAsync starts a Receive.
func (t *Team) ReceiveAsync[T any](from, tag int, buffer []T) Result[Envelope] {
	if from == NoRank {
		return ResultOf(t.Receive(from, tag, buffer))
	}
	op := t.newReceive("Receive", from, tag, buffer)
	result := op.yields(t.envelopeOf[T])
	t.mailbox.post(op)
	return result
}

// SendReceive sends to one rank while it receives from another, so that ranks in a ring cannot block each other.
// The buffers do not overlap.
func (t *Team) SendReceive[T any](to int, data []T, from int, buffer []T, tag int) Envelope {
	if call.Overlap(data, buffer) {
		panic("spmd: the buffers of SendReceive overlap")
	}
	sent := t.SendAsync(to, tag, data)
	envelope := t.Receive(from, tag, buffer)
	sent.Wait()
	return envelope
}

// Probe waits for a message that a Receive of T would take, and describes it without receiving it.
func (t *Team) Probe[T any](from, tag int) (envelope Envelope) {
	t.job.waitFor("Probe", t.patternOf(from, tag).peer, func() (found bool) {
		envelope, found = t.peek[T](from, tag)
		return found
	})
	return envelope
}

// TryProbe is a Probe that does not wait. It reports whether there is such a message yet.
func (t *Team) TryProbe[T any](from, tag int) (envelope Envelope, found bool) {
	t.checkUsable()
	t.job.pollAll(t.job.spread)
	t.job.serve()
	return t.peek[T](from, tag)
}

func (t *Team) peek[T any](from, tag int) (Envelope, bool) {
	messages := &t.mailbox.program
	i := messages.find(t.patternOf(from, tag))
	if i < 0 {
		return Envelope{}, false
	}
	a, want := &messages.unexpected.all()[i], call.Of[T](call.Message, 0, 0)
	t.mailbox.checkType("Probe", want, a.from, &a.header)
	return Envelope{int(t.rankOf[a.from]), int(a.tag), int(a.bytes) / sizeOf[T]()}, true
}

func (t *Team) patternOf(from, tag int) pattern {
	t.checkUsable()
	if tag != AnyTag {
		checkTag(tag)
	}
	if from == AnyRank {
		return pattern{AnyRank, int32(tag)}
	}
	t.checkRank(from)
	return pattern{t.members[from], int32(tag)}
}

func (t *Team) newReceive[T any](what string, from, tag int, buffer []T) *operation {
	p, c := t.patternOf(from, tag), call.Of[T](call.Message, 0, 0)
	op := t.job.newOperation(what, p.peer)
	op.tag = p.tag
	op.call = c
	op.buffer, op.elementBytes = simd.As[byte](buffer), sizeOf[T]()
	return op
}

func (t *Team) envelopeOf[T any](op *operation) Envelope {
	return Envelope{int(t.rankOf[op.peer]), int(op.tag), op.received / sizeOf[T]()}
}

func checkTag(tag int) {
	if uint(tag) > MaxTag {
		panic(fmt.Sprintf("spmd: tag %d is outside 0 to %d", tag, MaxTag))
	}
}

// Send is [Team.Send].
func Send[T any](t *Team, to, tag int, data []T) { t.Send(to, tag, data) }

// SendAsync is [Team.SendAsync].
func SendAsync[T any](t *Team, to, tag int, data []T) Future { return t.SendAsync(to, tag, data) }

// Receive is [Team.Receive], and returns the message's number of elements and its sender.
func Receive[T any](t *Team, from, tag int, buffer []T) (n, sender int) {
	envelope := t.Receive(from, tag, buffer)
	return envelope.Len, envelope.Sender
}

// ReceiveAsync starts to receive a message of exactly buffer's length. [Team.ReceiveAsync] takes a shorter one too.
func ReceiveAsync[T any](t *Team, from, tag int, buffer []T) Future {
	if from == NoRank {
		return Future{}
	}
	op := t.newReceive("ReceiveAsync", from, tag, buffer)
	op.exact = true
	return t.mailbox.post(op)
}
