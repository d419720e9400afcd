package collectives

import (
	"cmp"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/spmd"
)

// lineWords keeps words that different ranks write on different cache lines.
const lineWords = simd.LineBytes / 8

// A mailbox is the slots of all pieces. A piece's collector holds a ticket
// counter, and for each sender a slot and its mark.
type mailbox[T any] struct {
	team    *spmd.Team
	senders int
	boxes   []box
	data    *spmd.Window[T]
	words   *spmd.Window[int64]
	filled  []filledSlot[T]
}

// A box is where one piece's slots start in its collector's arrays.
type box struct{ rank, data, words, length int }

type slot[T any] struct {
	data spmd.Ptr[T]
	mark spmd.Ptr[int64]
}

type filledSlot[T any] struct {
	rank int
	part []T
}

// A mark is one word, so that one atomic store delivers it. A slot is at most
// one round behind, so the low bits of the round are enough. They lie in one byte, which may be polled.
const (
	sampleBits = 36
	rankBits   = 24
	roundMask  = 7
)

func newMailbox[T any](t *spmd.Team, senders, pieces int, place func(piece int) (rank, length int)) *mailbox[T] {
	m := &mailbox[T]{team: t, senders: senders}
	data, words := make([]int, t.Size()), make([]int, t.Size())
	for i := range pieces {
		rank, length := place(i)
		m.boxes = append(m.boxes, box{rank, data[rank], words[rank], length})
		data[rank] += senders * length
		words[rank] += (1 + senders) * lineWords
	}
	m.data, m.words = spmd.NewWindow[T](t, data[t.Rank()]), spmd.NewWindow[int64](t, words[t.Rank()])
	return m
}

func (m *mailbox[T]) slot(b box, i int) slot[T] {
	return slot[T]{m.data.At(b.rank, b.data+i*b.length), m.words.At(b.rank, b.words+(1+i)*lineWords)}
}

// claim takes a free slot. Every sender draws one ticket a round, so the counter is never reset.
func (m *mailbox[T]) claim(piece int) slot[T] {
	b := m.boxes[piece]
	ticket := m.team.Link().Draw(m.words.At(b.rank, b.words), 1)
	return m.slot(b, int(ticket%int64(m.senders)))
}

// mark says that the slot is full.
func (m *mailbox[T]) mark(s slot[T], round int64, samples int) {
	if uint(samples) >= 1<<sampleBits {
		panic("collectives: the samples of a round are negative or too many")
	}
	mark := ((round&roundMask)<<rankBits|int64(m.team.Rank()))<<sampleBits | int64(samples)
	if onOneNode(m.team) {
		storeWord(s.mark, mark)
	} else {
		spmd.Store(s.mark, mark)
	}
}

// collect waits for all slots of a piece. It appends the parts that have samples in
// rank order, with nil for the caller's own, and adds their samples to the caller's.
func (m *mailbox[T]) collect(parts [][]T, piece int, round int64, samples int) ([][]T, int) {
	b, filled := m.boxes[piece], m.filled[:0]
	if samples > 0 {
		filled = append(filled, filledSlot[T]{rank: m.team.Rank()})
	}
	for i := range m.senders {
		s, mark := m.slot(b, i), int64(0)
		word := &s.mark.Shared(1)[0]
		m.team.Wait("the slots", func() bool {
			mark = atomic.LoadInt64(word)
			return mark>>(rankBits+sampleBits) == round&roundMask
		})
		if !onOneNode(m.team) { // MPI may write a word a byte at a time, and only its atomic read sees it whole
			mark = spmd.Load(s.mark)
		}
		if count := int(mark & (1<<sampleBits - 1)); count > 0 {
			sender := int(mark >> sampleBits & (1<<rankBits - 1))
			filled = append(filled, filledSlot[T]{sender, s.data.Shared(b.length)})
			samples += count
		}
	}
	slices.SortFunc(filled, func(a, b filledSlot[T]) int { return cmp.Compare(a.rank, b.rank) })
	for _, f := range filled {
		parts = append(parts, f.part)
	}
	m.filled = filled
	return parts, samples
}

func (m *mailbox[T]) free() {
	m.words.Free()
	m.data.Free()
}

// storeWord sets a word on the caller's node that no other node ever updates.
func storeWord(p spmd.Ptr[int64], value int64) {
	spin.Release((*uint64)(unsafe.Pointer(&p.Shared(1)[0])), uint64(value))
}

// awaitVersion waits for a piece's version to be this round's. It cannot be a later one's, since that needs the
// caller's part. MPI allows polling for one value of a word that another node updates, but not for a larger one.
func awaitVersion(t *spmd.Team, version spmd.Ptr[int64], round int64) {
	word := &version.Shared(1)[0]
	t.Wait("the slots' result", func() bool { return atomic.LoadInt64(word) == round })
}
