package spmd

import (
	"unsafe"

	"github.com/convoy/convoy/internal/call"
)

// The channel carries frames between ranks: through rings within a node, and through MPI between nodes.
// A frame is a header and a body. Frames from one rank to another arrive in order. A rank reads its frames
// whenever it waits. Sending never blocks, and acting on a frame neither waits nor runs the program's code.
type channel struct {
	job *job

	neighbours  []*neighbour // the ranks of this node, the caller among them
	neighbourOf []*neighbour // by rank in the job; nil for a rank on another node
	nextPolled  int
	backlog     int // frames that wait for room in a ring

	network *network // nil when ranks are goroutines
	spares  [][]byte
	flow    flow // of all frames that no operation waits for
}

// A flow counts frames. None is under way when the counts of all ranks balance.
type flow struct{ sent, received int64 }

type frameKind uint8

const (
	// The stall detector's frames, and reports of failure, go through MPI even within a node.
	aliveFrame   frameKind = iota
	waitingFrame           // the body names the wait
	failedFrame            // the body is the message, and tag the exit status

	accessFrame // a one-sided operation, where MPI has no windows
	answerFrame // to an access
	acceptFrame // of the offer id, for the receiver's operation tag
	dataFrame   // of an accepted offer
	pulledFrame // says that the receiver has pulled the offer id

	messageFrame // the body is the whole message
	offerFrame   // of a message that is too long for one frame
	noticeFrame  // says which collective the sender waits in
	requestFrame // a remote call of function number tag
	replyFrame   // the result of a remote call
)

func (k frameKind) counted() bool { return k >= messageFrame }

// A header heads each frame.
type header struct {
	call    call.Call
	bytes   int64  // of the whole message
	context uint32 // of the team
	tag     int32  // the program's, or the number of a collective's round
	id      int32  // of the operation that the frame concerns
	kind    frameKind
	more    bool // the body goes on in the ring's next slot
}

const headerBytes = int(unsafe.Sizeof(header{}))

// send sends a frame. The operation, if there is one, lasts until body has been read. With none, body is read at once.
func (c *channel) send(to int, h *header, body []byte, op *operation) {
	if h.kind.counted() {
		c.flow.sent++
	}
	if n := c.neighbourOf[to]; n != nil {
		c.sendNear(n, h, body, op)
		return
	}
	c.network.send(to, h, op, body)
}

// dispatch acts on a frame. The body is valid only until it returns.
func (c *channel) dispatch(from int, h *header, body []byte) {
	j := c.job
	if h.kind.counted() {
		c.flow.received++
	}
	switch h.kind {
	case messageFrame, offerFrame, noticeFrame:
		j.mailbox(h.context).arrive(from, h, body)
	case acceptFrame:
		op := j.operations[h.id]
		c.send(from, &header{kind: dataFrame, id: h.tag}, op.buffer, op)
		op.resolve()
	case pulledFrame:
		j.operations[h.id].resolve()
	case requestFrame:
		j.callbacks.push(callback{request: arrival{*h, from, c.clone(body)}})
	case replyFrame:
		j.mailbox(h.context).calls.received++
		op := j.operations[h.id]
		op.buffer = c.clone(body)
		op.resolve()
	case accessFrame:
		j.serveAccess(from, h, body)
	case answerFrame:
		j.operations[h.id].answer(body)
	case aliveFrame, waitingFrame:
		j.hear(from, h.kind, body)
	case failedFrame:
		j.end(string(body), int(h.tag))
	}
}

// The channel keeps this many buffers for reuse, of at most this size.
const (
	mostSpares  = 64
	largestKept = 128 << 10
)

// buffer returns n bytes, which recycle takes back.
func (c *channel) buffer(n int) []byte {
	if last := len(c.spares) - 1; last >= 0 && n <= largestKept {
		spare := c.spares[last]
		c.spares = c.spares[:last]
		if cap(spare) >= n {
			return spare[:n]
		}
	}
	return make([]byte, n, max(n, 64))
}

func (c *channel) clone(body []byte) []byte {
	buffer := c.buffer(len(body))
	copy(buffer, body)
	return buffer
}

func (c *channel) recycle(buffer []byte) {
	if buffer != nil && len(c.spares) < mostSpares && cap(buffer) <= largestKept {
		c.spares = append(c.spares, buffer)
	}
}

// A queue is first in, first out.
type queue[T any] struct {
	items []T
	first int
}

func (q *queue[T]) all() []T { return q.items[q.first:] }

func (q *queue[T]) len() int { return len(q.items) - q.first }

func (q *queue[T]) push(item T) {
	if len(q.items) == cap(q.items) && q.first > len(q.items)/2 {
		kept := copy(q.items, q.all())
		clear(q.items[kept:])
		q.items, q.first = q.items[:kept], 0
	}
	q.items = append(q.items, item)
}

// remove takes out item i of those that all lists, in a time that grows with i.
func (q *queue[T]) remove(i int) (item T) {
	items := q.all()
	item = items[i]
	if i > 0 {
		copy(items[1:], items[:i])
	}
	items[0] = *new(T)
	q.first++
	if q.len() == 0 {
		q.items, q.first = q.items[:0], 0
	}
	return item
}
