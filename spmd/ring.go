package spmd

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A ring is one end of a queue in shared memory, from one rank to one rank.
//
// The queue is a circle of slots and a circle of data. A slot holds a header and, if it fits, a piece of the body;
// a longer piece takes the next lines of data. The writer stamps a slot last, with its number and the piece's
// length, so the reader polls nothing but that slot. Each end keeps its own position, and the reader publishes
// its position, which the writer reads only when the queue seems full.
type ring struct {
	slots []slot
	data  []byte
	read  *uint64 // the reader's position
	at    position
	limit position // the writer's last view of read
}

// A position counts slots and bytes of data. Both wrap around.
type position struct{ slots, bytes uint32 }

type slot struct {
	stamp  uint64
	header header
	inline [inlineBytes]byte
}

const (
	slotBytes   = 2 * simd.LineBytes
	inlineBytes = slotBytes - 8 - headerBytes
	// prefetchedBytes of a piece are on their way while the reader finds where to put it.
	prefetchedBytes = 1 << 10
	// largestPiece lets the reader copy one piece out while the writer copies the next in.
	largestPiece = 32 << 10
)

// ringSize shares 256 KiB of data among the rings to one rank. Both results are powers of two.
func ringSize(ranks int) (slots, data int) {
	data = max((256<<10)>>bits.Len(uint(ranks-1)), 4<<10)
	return max(data>>10, 16), data
}

func ringBytes(ranks int) int {
	slots, data := ringSize(ranks)
	return (1+slots)*slotBytes + data
}

func ringIn(segment []byte, writer, ranks int) ring {
	slots, data := ringSize(ranks)
	memory := segment[writer*ringBytes(ranks):]
	return ring{
		read:  &simd.As[uint64](memory)[0],
		slots: simd.As[slot](memory[slotBytes:])[:slots],
		data:  memory[(1+slots)*slotBytes:][:data],
	}
}

func (r *ring) slot() *slot { return &r.slots[int(r.at.slots)&(len(r.slots)-1)] }

// place returns where the next piece lies if it has n bytes, and the position after it. No piece wraps around.
func (r *ring) place(n int) (piece []byte, next position) {
	next = position{r.at.slots + 1, r.at.bytes}
	if n <= inlineBytes {
		return r.slot().inline[:n], next
	}
	start := int(next.bytes) & (len(r.data) - 1)
	if start+n > len(r.data) {
		next.bytes += uint32(len(r.data) - start)
		start = 0
	}
	next.bytes += uint32(simd.Padded[byte](n))
	return r.data[start:][:n], next
}

func (r *ring) reaches(next position) bool {
	return int(next.slots-r.limit.slots) <= len(r.slots) && int(next.bytes-r.limit.bytes) <= len(r.data)
}

// write adds as much of a frame as there is room for. It returns the rest of the body, and whether it is done.
func (r *ring) write(h *header, body []byte) (rest []byte, done bool) {
	for {
		n := min(len(body), len(r.data)/2, largestPiece)
		piece, next := r.place(n)
		if !r.reaches(next) {
			read := atomic.LoadUint64(r.read)
			r.limit = position{uint32(read >> 32), uint32(read)}
			if !r.reaches(next) {
				return body, false
			}
		}
		body = body[simd.Copy(piece, body):]
		s := r.slot()
		s.header = *h
		s.header.more = len(body) > 0
		spin.Release(&s.stamp, uint64(next.slots)<<32|uint64(n))
		r.at = next
		if len(body) == 0 {
			return nil, true
		}
	}
}

// A neighbour is a rank of the caller's node.
type neighbour struct {
	rank    int // in the job
	in, out ring
	backlog queue[pendingFrame]
	reach   reach
	partial []byte // the pieces so far of the frame that is arriving
}

// hasRoom reports whether a frame with this long a body is sure to fit without waiting.
func (n *neighbour) hasRoom(bytes int) bool {
	at := n.out.at
	return n.backlog.len() == 0 && n.out.reaches(position{at.slots + 2, at.bytes + uint32(2*bytes)})
}

// A pendingFrame waits for room in a ring.
type pendingFrame struct {
	header header
	body   []byte
	op     *operation
}

// openRings connects the ranks of a node, which are listed by their ranks in the job.
func (c *channel) openRings(node *mpi.Comm, members []int) {
	ranks, me := len(members), slices.Index(members, c.job.rank)
	segments := c.job.share(node, members, slices.Repeat([]int{ranks * ringBytes(ranks)}, ranks)).segments
	c.neighbourOf = make([]*neighbour, c.job.size)
	for i, member := range members {
		n := &neighbour{rank: member, in: ringIn(segments[me], i, ranks), out: ringIn(segments[i], me, ranks)}
		c.neighbours = append(c.neighbours, n)
		c.neighbourOf[member] = n
	}
}

func (c *channel) sendNear(n *neighbour, h *header, body []byte, op *operation) {
	done := false
	if n.backlog.len() == 0 {
		body, done = n.out.write(h, body)
	}
	if done {
		return
	}
	if op == nil {
		body = slices.Clone(body)
	} else {
		op.pending++
	}
	n.backlog.push(pendingFrame{*h, body, op})
	c.backlog++
}

// pollRing reads one piece from a neighbour, and writes what waits for it. It reports whether anything moved.
func (c *channel) pollRing(n *neighbour) (moved bool) {
	if c.backlog > 0 {
		moved = c.writeBacklog(n)
	}
	s := n.in.slot()
	stamp := atomic.LoadUint64(&s.stamp)
	if uint32(stamp>>32) != n.in.at.slots+1 {
		return moved
	}
	piece, next := n.in.place(int(uint32(stamp)))
	for i := 0; i < min(len(piece), prefetchedBytes) && len(piece) > inlineBytes; i += 2 * simd.LineBytes {
		spin.Prefetch(&piece[i])
	}
	switch h := &s.header; {
	case h.kind == dataFrame:
		op := c.job.operations[h.id]
		op.buffer = op.buffer[simd.Copy(op.buffer, piece):]
		if !h.more {
			op.resolve()
		}
	case h.more:
		n.partial = append(n.partial, piece...)
	case n.partial != nil:
		c.dispatch(n.rank, h, append(n.partial, piece...))
		n.partial = nil
	default:
		c.dispatch(n.rank, h, piece)
	}
	n.in.at = next
	spin.Release(n.in.read, uint64(next.slots)<<32|uint64(next.bytes))
	return true
}

func (c *channel) writeBacklog(n *neighbour) (moved bool) {
	before := n.out.at
	for n.backlog.len() > 0 {
		frame, done := &n.backlog.all()[0], false
		frame.body, done = n.out.write(&frame.header, frame.body)
		if !done {
			break
		}
		c.backlog--
		if op := n.backlog.remove(0).op; op != nil {
			op.resolve()
		}
	}
	return n.out.at != before
}

// pollRings polls the next few neighbours in turn.
func (c *channel) pollRings(most int) (moved bool) {
	for range min(most, len(c.neighbours)) {
		c.nextPolled++
		if c.nextPolled == len(c.neighbours) {
			c.nextPolled = 0
		}
		if c.pollRing(c.neighbours[c.nextPolled]) {
			moved = true
		}
	}
	return moved
}
