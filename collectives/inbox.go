package collectives

import (
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/spmd"
)

// An Inbox is the asynchronous form of [Slots]: rank 0 takes slots as they fill, and answers in each.
//
// A slot holds a header H and some elements. It belongs in turn to its sender and to rank 0, so
// neither ever sees it half written. Each sender has slots of its own, and rank 0 touches only its
// own memory, so a sender that stops at any point holds up nobody.
type Inbox[H, T any] struct {
	team          *spmd.Team
	lanes, length int
	headers       *spmd.Window[H]
	data          *spmd.Window[T]
	words         *spmd.Window[int64] // for each slot, the messages sent and those answered
	bellWindow    *spmd.Window[bell]
	bells         []bell // by rank, if all ranks share memory

	sent, received int // by a sender
	current        int // the slot that rank 0 has taken
}

type bell struct {
	spin.Bell
	_ [simd.LineBytes - 4]byte
}

// NewInbox gives each rank but 0 this many slots, of length elements. It is collective.
func NewInbox[H, T any](t *spmd.Team, lanes, length int) *Inbox[H, T] {
	slots, bells := 0, 0
	if t.Rank() == 0 {
		slots = lanes * (t.Size() - 1)
		bells = t.Size()
	}
	b := &Inbox[H, T]{
		team: t, lanes: lanes, length: length,
		headers:    spmd.NewWindow[H](t, slots),
		data:       spmd.NewWindow[T](t, slots*length),
		words:      spmd.NewWindow[int64](t, 2*lineWords*slots),
		bellWindow: spmd.NewWindow[bell](t, bells),
	}
	if onOneNode(t) {
		b.bells = b.bellWindow.At(0, 0).Shared(t.Size())
	}
	return b
}

// poll is ready, but gives a crowded node's core away for a while if that is false.
func (b *Inbox[H, T]) poll(ready func() bool) bool {
	if b.bells != nil && b.team.Crowded() && !ready() {
		b.bells[b.team.Rank()].Sleep(ready)
	}
	return ready()
}

func (b *Inbox[H, T]) wake(rank int) {
	if b.bells != nil {
		b.bells[rank].Ring()
	}
}

// place returns the slot of a sender's nth message, and its number there, from 1.
func (b *Inbox[H, T]) place(n int) (slot int, number int64) {
	return (b.team.Rank()-1)*b.lanes + n%b.lanes, int64(n/b.lanes + 1)
}

func (b *Inbox[H, T]) sentIn(slot int) spmd.Ptr[int64]     { return b.words.At(0, 2*slot*lineWords) }
func (b *Inbox[H, T]) answeredIn(slot int) spmd.Ptr[int64] { return b.sentIn(slot).Add(lineWords) }

// Unanswered returns how many of the caller's messages it has not received the answer to.
func (b *Inbox[H, T]) Unanswered() int { return b.sent - b.received }

// Send fills the caller's next slot. It panics if none is free.
func (b *Inbox[H, T]) Send(header []H, data []T) {
	if b.Unanswered() == b.lanes {
		panic("collectives: Inbox.Send with every slot unanswered")
	}
	slot, number := b.place(b.sent)
	b.sent++
	arriving := b.headers.At(0, slot).PutAsync(header[:1])
	b.data.At(0, slot*b.length).Put(data)
	arriving.Wait()
	spmd.Store(b.sentIn(slot), number)
	b.wake(0)
}

// Receive waits for the answer to the caller's oldest message, and reads it.
func (b *Inbox[H, T]) Receive(header []H, data []T) {
	slot, number := b.place(b.received)
	b.received++
	isAnswered := func() bool { return b.team.Link().Peek(b.answeredIn(slot)) == number }
	b.team.Wait("rank 0's answer", func() bool { return b.poll(isAnswered) })
	arriving := b.headers.At(0, slot).GetAsync(header[:1])
	b.data.At(0, slot*b.length).Get(data)
	arriving.Wait()
}

// Take has rank 0 look for a full slot, of each sender in turn. It may overwrite the slot until it calls Answer.
func (b *Inbox[H, T]) Take() (sender int, header *H, data []T, found bool) {
	slot, found := b.fullSlot()
	if !found {
		return 0, nil, nil, false
	}
	b.current = slot
	return 1 + slot/b.lanes, &b.headers.Local()[slot], b.data.Local()[slot*b.length:][:b.length], true
}

// Poll has rank 0 report whether a slot is full. Where ranks outnumber cores, it waits up to a millisecond for one,
// and leaves its core to the senders meanwhile.
func (b *Inbox[H, T]) Poll() bool {
	return b.poll(func() bool {
		_, found := b.fullSlot()
		return found
	})
}

func (b *Inbox[H, T]) fullSlot() (slot int, found bool) {
	count := func(p spmd.Ptr[int64]) int64 { return atomic.LoadInt64(&p.Shared(1)[0]) }
	for i := range b.team.Size() - 1 {
		first := (b.current/b.lanes + 1 + i) % (b.team.Size() - 1) * b.lanes
		// A sender's slots fill in order, so its next is the first that has had fewest answers.
		slot := first
		for other := first + 1; other < first+b.lanes; other++ {
			if count(b.answeredIn(other)) < count(b.answeredIn(slot)) {
				slot = other
			}
		}
		// MPI allows polling for one value of a word that another node updates, but not for a larger one.
		if count(b.sentIn(slot)) == count(b.answeredIn(slot))+1 {
			return slot, true
		}
	}
	return 0, false
}

// Answer hands the slot that was taken back to its sender.
func (b *Inbox[H, T]) Answer() {
	atomic.AddInt64(&b.answeredIn(b.current).Shared(1)[0], 1)
	b.wake(1 + b.current/b.lanes)
}

// Free releases the windows. It is collective.
func (b *Inbox[H, T]) Free() {
	b.bellWindow.Free()
	b.words.Free()
	b.data.Free()
	b.headers.Free()
}
