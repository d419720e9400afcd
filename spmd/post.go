package spmd

import (
	"runtime"
	"slices"
	"time"
	"unsafe"

	"github.com/convoy/convoy/spmd/internal/mpi"
)

// The post carries the runtime's own letters between ranks: the roll call, reports
// of failure, and one-sided operations where MPI has no windows. A rank reads its
// letters whenever it waits. Sending never blocks. A nil post does nothing.
type post struct {
	job     *job
	comm    *mpi.Comm
	outbox  []*parcel
	inbox   []byte
	polling bool
}

type letterKind uint8

const (
	aliveLetter letterKind = iota
	waitingLetter
	failedLetter // id is the exit status
	accessLetter
	replyLetter
)

// A letter heads each message.
type letter struct {
	access
	id   int64 // of the operation that awaits a reply
	kind letterKind
}

const letterBytes = int(unsafe.Sizeof(letter{}))

// A parcel is a message that MPI has yet to send.
type parcel struct {
	request mpi.Request
	pin     runtime.Pinner
}

func newPost(j *job) *post {
	p := &post{job: j, comm: mpi.NewWorld()}
	j.own(p.comm.Free)
	return p
}

func (p *post) send(to int, l letter, body []byte) {
	if p == nil {
		return
	}
	message := make([]byte, letterBytes+len(body))
	*(*letter)(unsafe.Pointer(&message[0])) = l
	copy(message[letterBytes:], body)
	out := &parcel{}
	out.pin.Pin(&message[0])
	out.request = p.comm.Send(message, to, 0)
	p.outbox = append(p.outbox, out)
}

// sendLast gives rank 0 a failing rank's last word, if MPI still works.
func (p *post) sendLast(l letter, text string) {
	defer func() { _ = recover() }()
	p.send(0, l, []byte(text))
	for start := time.Now(); p != nil && len(p.outbox) > 0 && time.Since(start) < grace; time.Sleep(time.Millisecond) {
		p.reap()
	}
}

func (p *post) reap() {
	p.outbox = slices.DeleteFunc(p.outbox, func(out *parcel) bool {
		sent := out.request.Done()
		if sent {
			out.pin.Unpin()
		}
		return sent
	})
}

// poll drives MPI's progress, and acts on the letters that have arrived.
func (p *post) poll() {
	if p == nil || p.polling {
		return
	}
	p.polling = true
	p.reap()
	for envelope, found := p.comm.Probe(0); found; envelope, found = p.comm.Probe(0) {
		p.read(envelope)
	}
	p.polling = false
}

func (p *post) read(envelope mpi.Envelope) {
	j, from := p.job, envelope.Source
	p.inbox = slices.Grow(p.inbox[:0], envelope.Bytes)[:envelope.Bytes]
	j.block("a message", from, func() { p.comm.ReceiveProbed(p.inbox, envelope) })
	switch l, body := *(*letter)(unsafe.Pointer(&p.inbox[0])), p.inbox[letterBytes:]; l.kind {
	case aliveLetter, waitingLetter:
		j.hear(from, l, body)
	case failedLetter:
		j.end(string(body), int(l.id))
	case accessLetter:
		j.serve(from, l, body)
	case replyLetter:
		j.operations[l.id].answer(body)
	}
}

// close lets the last letters leave and arrive, as MPI demands before it stops.
func (p *post) close() {
	p.poll()
	p.comm.Barrier()
	for p.poll(); len(p.outbox) > 0; {
		p.poll()
	}
}
