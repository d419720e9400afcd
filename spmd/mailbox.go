package spmd

import (
	"fmt"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
)

const (
	// EagerBytes is about the most that MPI sends over TCP without first asking the receiver.
	// A longer message to another node goes straight between the program's buffers.
	EagerBytes = 60 << 10
	// ringEagerBytes is the most that goes to a neighbour before it has asked for it.
	ringEagerBytes = 16 << 10
)

// A mailbox matches a team's messages with its receives. It may fill before the caller has finished making the team.
type mailbox struct {
	job  *job
	team *Team

	program, collective lane
	functions           []func(request *arrival)
	calls               flow // of requests and replies
}

// A lane holds the receives that wait for a message, and the messages that wait for a receive, each oldest first.
type lane struct {
	posted     queue[*operation]
	unexpected queue[arrival]
}

// An arrival is a frame that is kept for later.
type arrival struct {
	header
	from int // in the job
	body []byte
}

// mailbox returns the mailbox of the team with a context.
func (j *job) mailbox(context uint32) *mailbox {
	if j.lastMailbox != nil && j.lastContext == context {
		return j.lastMailbox
	}
	m := j.mailboxes[context]
	if m == nil {
		m = &mailbox{job: j}
		j.mailboxes[context] = m
	}
	j.lastContext, j.lastMailbox = context, m
	return m
}

func (m *mailbox) lane(kind call.Kind) *lane {
	if kind == call.Message {
		return &m.program
	}
	return &m.collective
}

// A pattern is the messages that a receive takes.
type pattern struct {
	peer int // in the job, or AnyRank
	tag  int32
}

func (p pattern) matches(from int, h *header) bool {
	fromPeer := p.peer == from || p.peer == AnyRank
	hasTag := p.tag == h.tag || p.tag == AnyTag
	return fromPeer && hasTag && h.kind != noticeFrame
}

func (l *lane) find(p pattern) int {
	for i, all := 0, l.unexpected.all(); i < len(all); i++ {
		if p.matches(all[i].from, &all[i].header) {
			return i
		}
	}
	return -1
}

// startSend sends data to a rank of the job. The header has its call, context and tag.
// A sender that does nothing but wait for the message may stream it.
func (j *job) startSend(what string, peer int, h *header, data []byte, waits bool) Future {
	c := &j.channel
	h.bytes, h.kind = int64(len(data)), messageFrame
	near := c.neighbourOf[peer]
	if near != nil && len(data) <= ringEagerBytes && near.hasRoom(len(data)) {
		c.send(peer, h, data, nil)
		return Future{}
	}
	op := j.newOperation(what, peer)
	switch {
	case near != nil && len(data) > ringEagerBytes:
		h.kind, h.id = offerFrame, op.id
		op.buffer = data
		op.pending++
		var where []source
		if !waits && j.handoff == nil { // the race detector cannot see the kernel's copies
			where = []source{sourceOf(op, data)}
		}
		c.send(peer, h, simd.As[byte](where), nil)
	case near == nil && len(data) > EagerBytes:
		h.kind = offerFrame
		c.network.offer(peer, h, data, op)
	default:
		c.send(peer, h, data, op)
	}
	return op.start()
}

// post starts a receive, whose operation has its pattern, call and buffer.
func (m *mailbox) post(op *operation) Future {
	future, l := op.future(), m.lane(op.call.Kind())
	op.pending++
	i := l.find(op.pattern)
	if i < 0 {
		l.posted.push(op)
		return future
	}
	a := l.unexpected.remove(i)
	m.deliver(op, a.from, &a.header, a.body)
	m.job.channel.recycle(a.body)
	return future
}

func (m *mailbox) arrive(from int, h *header, body []byte) {
	c, l := &m.job.channel, m.lane(h.call.Kind())
	if h.kind == offerFrame && c.neighbourOf[from] == nil {
		c.network.note(from, h)
	}
	for i, op := range l.posted.all() {
		if op.matches(from, h) {
			l.posted.remove(i)
			m.deliver(op, from, h, body)
			return
		}
	}
	audited := l == &m.collective && m.team != nil && m.team.link.audit(from, h)
	if !audited || h.kind != noticeFrame {
		l.unexpected.push(arrival{*h, from, c.clone(body)})
	}
}

// deliver gives a receive the message that it matches.
func (m *mailbox) deliver(op *operation, from int, h *header, body []byte) {
	if h.call != op.call || h.bytes != int64(len(op.buffer)) {
		m.check(op, from, h)
	}
	c := &m.job.channel
	op.peer = from
	op.tag = h.tag
	op.received = int(h.bytes)
	op.buffer = op.buffer[:h.bytes]
	switch near := c.neighbourOf[from]; {
	case h.kind == messageFrame:
		simd.Copy(op.buffer, body)
	case near == nil:
		head := copy(op.buffer, body)
		c.network.accept(from, h, op.buffer[head:], op)
	case len(body) > 0 && near.pull(op.buffer, simd.As[source](body)[0]):
		c.send(from, &header{kind: pulledFrame, id: h.id}, nil, nil)
	default:
		c.send(from, &header{kind: acceptFrame, id: h.id, tag: op.id}, nil, nil)
		return // until the data has come
	}
	op.resolve()
}

func (m *mailbox) check(op *operation, from int, h *header) {
	if op.call.Kind() != call.Message && h.call != op.call {
		m.job.disagree(op.call, from, h.call)
	}
	m.checkType(op.what, op.call, from, h)
	room := int64(len(op.buffer))
	if h.bytes == room || (h.bytes < room && !op.exact) {
		return
	}
	text := "%s has room for %d %s, but rank %d sent %d"
	if op.exact {
		text = "%s expects %d %s, but rank %d sent %d"
	}
	size := int64(op.elementBytes)
	m.job.fail(fmt.Errorf(text, op.what, room/size, op.call.TypeName(), from, h.bytes/size))
}

// checkType lets an empty message pass as any type.
func (m *mailbox) checkType(what string, want call.Call, from int, h *header) {
	if h.bytes > 0 && !want.SameType(h.call) {
		m.job.fail(fmt.Errorf("%s expects %s, but rank %d sent %s with tag %d",
			what, want.TypeName(), from, h.call.TypeName(), h.tag))
	}
}
