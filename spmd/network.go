package spmd

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// The network is the part of the channel that goes through MPI. A frame is one MPI message with tag 0.
// The payload of an offer is another, straight between the program's buffers, with a tag that the offer names.
type network struct {
	channel  *channel
	comm     *mpi.Comm
	outgoing queue[*transfer] // those that no operation waits for
	incoming []*transfer
	ready    *transfer // for the next frame, if that is short
	idle     []*transfer

	lastTag, largestTag int
	offered             map[payload]bool // that have arrived, and that no receive has matched yet
}

// A transfer is a frame that MPI is sending or receiving.
type transfer struct {
	request mpi.Request
	pin     runtime.Pinner
	frame   []byte
	from    int
}

type payload struct{ from, tag int }

const (
	frameTag   = 0
	shortFrame = 4 << 10
)

func newNetwork(c *channel) *network {
	n := &network{channel: c, comm: mpi.NewWorld(), largestTag: mpi.LargestTag(), offered: map[payload]bool{}}
	c.job.own(n.comm.Free)
	return n
}

func (n *network) newTransfer(bytes int) *transfer {
	if len(n.idle) == 0 {
		n.idle = append(n.idle, new(transfer))
	}
	t := n.idle[len(n.idle)-1]
	n.idle = n.idle[:len(n.idle)-1]
	t.frame = n.channel.buffer(bytes)
	t.pin.Pin(&t.frame[0])
	return t
}

func (n *network) recycle(t *transfer) {
	t.pin.Unpin()
	n.channel.recycle(t.frame)
	t.frame = nil
	n.idle = append(n.idle, t)
}

// send sends a frame whose body is the parts, joined. The operation, if there is one, lasts until MPI has sent it.
func (n *network) send(to int, h *header, op *operation, parts ...[]byte) {
	bytes := headerBytes
	for _, part := range parts {
		bytes += len(part)
	}
	t := n.newTransfer(bytes)
	simd.As[header](t.frame)[0] = *h
	rest := t.frame[headerBytes:]
	for _, part := range parts {
		rest = rest[copy(rest, part):]
	}
	t.request = n.comm.Send(t.frame, to, frameTag)
	switch {
	case !t.request.Active():
		n.recycle(t)
	case op != nil:
		op.add(t.request)
		op.transfer = t
	default:
		n.outgoing.push(t)
	}
}

// offer sends a message that is too long for one frame. Of one that fits two, the offer carries the start.
func (n *network) offer(to int, h *header, data []byte, op *operation) {
	head := 0
	if len(data) <= 2*EagerBytes {
		head = len(data) - EagerBytes
	}
	n.lastTag = n.lastTag%n.largestTag + 1
	h.id = int32(n.lastTag)
	n.channel.send(to, h, data[:head], op)
	op.keep(data)
	op.add(n.comm.Send(data[head:], to, n.lastTag))
}

// accept starts to receive the part of an offered message that the offer did not carry.
func (n *network) accept(from int, h *header, rest []byte, op *operation) {
	delete(n.offered, payload{from, int(h.id)})
	op.keep(rest)
	op.add(n.comm.Receive(rest, from, int(h.id)))
}

// note guards against two payloads with one tag, which a receive could not tell apart.
func (n *network) note(from int, h *header) {
	p := payload{from, int(h.id)}
	if n.offered[p] {
		n.channel.job.fail(fmt.Errorf("a long message from rank %d was not received before it sent %d more",
			from, n.largestTag))
	}
	n.offered[p] = true
}

func (n *network) reap() {
	for n.outgoing.len() > 0 && n.outgoing.all()[0].request.Done() {
		n.recycle(n.outgoing.remove(0))
	}
}

// poll drives MPI's progress, and acts on a frame if one has arrived. A nil network does nothing.
func (n *network) poll() (moved bool) {
	if n == nil {
		return false
	}
	n.reap()
	if n.ready == nil {
		n.ready = n.newTransfer(shortFrame)
	}
	if request, found := n.comm.Poll(n.ready.frame, frameTag); found {
		t := n.ready
		if request.Bytes <= shortFrame {
			t.frame, t.request = t.frame[:request.Bytes], request
			n.ready = nil
		} else {
			t = n.newTransfer(request.Bytes)
			t.request = n.comm.Receive(t.frame, request.Source, frameTag)
		}
		t.from = request.Source
		n.incoming = append(n.incoming, t)
	}
	for i, t := range n.incoming {
		overtakes := slices.ContainsFunc(n.incoming[:i], func(earlier *transfer) bool { return earlier.from == t.from })
		if !overtakes && t.request.Done() {
			n.incoming = slices.Delete(n.incoming, i, i+1)
			n.channel.dispatch(t.from, &simd.As[header](t.frame)[0], t.frame[headerBytes:])
			n.recycle(t)
			return true
		}
	}
	return false
}

// pollAll polls until no frame has arrived, or for long enough that the caller has other things to do.
func (n *network) pollAll() {
	for range 4096 {
		if !n.poll() {
			return
		}
	}
}

func (n *network) idleNow() bool { return n.outgoing.len()+len(n.incoming) == 0 }

// sendLast gives rank 0 a failing rank's last word, if MPI still works.
func (n *network) sendLast(text string, status int) {
	defer func() { _ = recover() }()
	if n == nil {
		return
	}
	n.send(0, &header{kind: failedFrame, tag: int32(status)}, nil, []byte(text))
	for start := time.Now(); n.outgoing.len() > 0 && time.Since(start) < grace; time.Sleep(time.Millisecond) {
		n.reap()
	}
}

// close lets the last frames leave and arrive, as MPI demands before it stops.
func (n *network) close() {
	n.pollAll()
	n.comm.Barrier()
	n.pollAll()
	for !n.idleNow() {
		n.poll()
	}
	if n.ready != nil {
		n.recycle(n.ready)
	}
}
