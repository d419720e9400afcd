package spmd

import (
	"sync/atomic"
	"unsafe"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/reduce"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A Link is what convoy's other packages build on; programs have no use for it.
//
// Most collectives begin with an exchange, in which each rank shows all others
// a block of bytes and says which call it is in. Small collectives need no more,
// and ranks that disagree find out at no extra cost. The rest go by messages: see [Round].
type Link struct {
	team   *Team
	shared *sharedAllgather // if the team is on one node
	bruck  *bruckAllgather  // if it has one rank on each of several nodes
	blocks [][]byte
	limit  int
	peeked []int64

	round   uint32
	history [historyRounds]call.Call
	oneWay  int // rounds since the last exchange

	// These belong to the running collective.
	Combiner *simd.Combiner
	Scratch  [4][]byte
	Pending  Promise
}

// A record heads a rank's block.
type record struct {
	round uint64
	call  call.Call
	bytes int64
}

const recordBytes = int(unsafe.Sizeof(record{}))

func recordAt(b []byte) *record { return (*record)(unsafe.Pointer(&b[:recordBytes][0])) }

// packedBytes is the room that a block takes with its record, in a run of them.
func packedBytes(n int) int { return recordBytes + (n+7)&^7 }

func newLink(t *Team) Link {
	isa, err := simd.Chosen()
	if err != nil {
		t.job.fail(err)
	}
	l := Link{team: t, peeked: make([]int64, 1), blocks: make([][]byte, t.Size()), Combiner: simd.NewCombiner(isa)}
	switch len(t.nodes) {
	case 1:
		l.shared, l.limit = newSharedAllgather(t), sharedBlockBytes(t.job)
	case t.Size():
		l.bruck, l.limit = newBruckAllgather(t), bruckBytes(t.job)/t.Size()-simd.LineBytes
	default:
		l.limit = sharedBlockBytes(t.job)/t.Size() - simd.LineBytes
	}
	l.limit &^= 7
	return l
}

// Link returns the team's link.
func (t *Team) Link() *Link { return &t.link }

// Limit is the size of the largest block.
func (l *Link) Limit() int { return l.limit }

// Leaders is the team of each node's first rank, if the caller is one of them and there are several.
func (l *Link) Leaders() *Team { return l.team.leaders }

// NodeOf returns the place of a rank's node in [Team.Nodes], which is its leader's rank among the leaders.
func (l *Link) NodeOf(rank int) int { return int(l.team.nodeOf[rank]) }

// Outbox returns the place for the caller's next block, of n bytes.
func (l *Link) Outbox(n int) []byte {
	switch {
	case l.shared != nil:
		return l.shared.outbox(n)
	case l.bruck != nil:
		return l.bruck.outbox(n)
	}
	return l.team.node.link.Outbox(n)
}

// Exchange shows the n bytes of the outbox to all ranks, and returns their blocks,
// by rank. They are valid until the caller's next exchange on the team or its node.
func (l *Link) Exchange(c call.Call, n int) [][]byte {
	l.oneWay = 0
	switch {
	case l.shared != nil:
		l.shared.exchange(c, n, l.blocks)
	case l.bruck != nil:
		l.bruck.exchange(c, n, l.blocks)
	default:
		l.exchangeByNodes(c, n)
	}
	return l.blocks
}

// Agree is an exchange of no blocks. What passes between nodes then does not grow with the ranks on each.
func (l *Link) Agree(c call.Call) {
	if l.shared != nil || l.bruck != nil {
		l.Exchange(c, 0)
		return
	}
	l.oneWay = 0
	// The steps are those of exchangeByNodes, so that ranks in different calls still meet.
	node := &l.team.node.link
	node.Exchange(c, 0)
	if leaders := l.team.leaders; leaders != nil {
		leaders.link.Exchange(c, 0)
	}
	node.Exchange(c, 0)
}

// Keep has the caller's last block stay valid through one more exchange.
// All ranks call it alike, on a team of one node.
func (l *Link) Keep() { l.shared.trade() }

// exchangeByNodes has each leader bundle its node's blocks, trade bundles, and show its node the lot.
func (l *Link) exchangeByNodes(c call.Call, n int) {
	node, total := &l.team.node.link, 0
	blocks := node.Exchange(c, n)
	if leaders := l.team.leaders; leaders != nil {
		bundle := leaders.link.Outbox(leaders.link.limit)[:0]
		for _, block := range blocks {
			entry := bundle[len(bundle):][:packedBytes(len(block))]
			recordAt(entry).bytes = int64(len(block))
			copy(entry[recordBytes:], block)
			bundle = bundle[:len(bundle)+len(entry)]
		}
		bundles := leaders.link.Exchange(c, len(bundle))
		for _, bundle := range bundles {
			total += len(bundle)
		}
		all := node.Outbox(total)[:0]
		for _, bundle := range bundles {
			all = append(all, bundle...)
		}
	}
	all := node.Exchange(c, total)[0]
	for _, ranks := range l.team.nodes {
		for _, rank := range ranks {
			l.blocks[rank], all = unpack(all)
		}
	}
}

// unpack takes the first block off a run.
func unpack(run []byte) (block, rest []byte) {
	n := int(recordAt(run).bytes)
	return run[recordBytes:][:n], run[packedBytes(n):]
}

// exchangeValue returns every rank's value, of at most a cache line.
func exchangeValue[T any](t *Team, c call.Call, value T) []T {
	size := int(unsafe.Sizeof(value))
	simd.As[T](t.link.Outbox(size))[0] = value
	values := make([]T, t.Size())
	for rank, block := range t.link.Exchange(c, size) {
		values[rank] = simd.As[T](block)[0]
	}
	return values
}

// Draw is [FetchAdd] for a counter of tickets. It saves a round trip between nodes,
// but until the caller's next [Store] to that array, only atomic operations are sure to see it.
func (l *Link) Draw(p Ptr[int64], delta int64) int64 {
	w, near := p.atomics(1)
	if near != nil {
		return updateNear(w, p.home.owner, p.offset(), &near[0], reduce.Sum, delta)
	}
	return fetchRemote("FetchAdd", w, p, atomicAccess[int64](rmaGetAccumulate, reduce.Sum), delta, 0)
}

// Peek reads a word that its owner sets with sync/atomic. [Load] will not do: a network
// card may carry that out by writing back what it read, and so undo the owner's store.
// MPI may mix the bytes of an old and a new value, so only a comparison for equality is sure.
func (l *Link) Peek(p Ptr[int64]) int64 {
	if near := p.Shared(1); near != nil {
		return atomic.LoadInt64(&near[0])
	}
	p.Get(l.peeked)
	return l.peeked[0]
}

// SerialOf returns the number by which all ranks know a window.
func (l *Link) SerialOf[T any](w *Window[T]) uint32 { return w.serial }

// CallMPI runs MPI's own collective, under the stall timeout but with no check that ranks agree.
func (l *Link) CallMPI(c call.Call, dst, src []byte) {
	l.team.job.block(c.Kind().String(), nobody, func() { l.team.mpi().Collective(c, dst, src) })
}

// StartAllreduce starts MPI's allreduce beside a second, tiny one that compares the ranks' calls.
func (l *Link) StartAllreduce(c call.Call, dst, src []byte) Future {
	l.Check(c.Kind())
	comm := l.team.mpi()
	op := l.team.job.newOperation("AllreduceAsync", nobody)
	op.keep(op.words)
	op.keep(dst)
	op.keep(src)
	// The largest of x and of ^x are complements only if all ranks pass the same x.
	words, form := simd.As[int64](op.words), c.Bytes<<12|int64(c.Element())<<4|int64(c.Op())
	words[0], words[1] = form, ^form
	op.call, op.compares = c, true
	largest := call.Of[int64](call.Allreduce, 2, 0).With(reduce.Max)
	op.add(comm.StartAllreduce(largest, op.words[:16], op.words[:16]))
	for lo := 0; lo < len(src); lo += mpi.MaxBytes {
		hi := min(lo+mpi.MaxBytes, len(src))
		op.add(comm.StartAllreduce(c, dst[lo:hi], src[lo:hi]))
	}
	return op.future()
}
