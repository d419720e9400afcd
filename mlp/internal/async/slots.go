package async

import (
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// slots carry payloads to the servers, and weights back. Every server has a slot for each lane of each worker.
// A slot belongs in turn to its worker and to its server, so neither sees it half written.
//
// A slot's values are the shard's dense range, and then rows. Its lists are two counts, the index of the rows that
// were pushed, and the index of those that the worker wants back.
type slots[T simd.Float] struct {
	team     *spmd.Team
	shards   []shard
	mostRows int // in a list

	values  *spmd.Window[T]
	lists   *spmd.Window[int32]
	answers *spmd.Window[int64] // by slot, how many the server has given

	staged    [][]int32 // a worker's lists, by shard
	transfers spmd.Promise
	bytes     int // that the worker has put and got
}

const (
	listCounts = 2
	lineWords  = simd.LineBytes / 8
)

// newSlots is collective. Own is the rank's shard, or nil.
func newSlots[T simd.Float](team *spmd.Team, shards []shard, own *shard, count, mostRows int) *slots[T] {
	s := &slots[T]{team: team, shards: shards, mostRows: mostRows, staged: make([][]int32, len(shards))}
	if own == nil {
		own, count = &shard{}, 0
	}
	s.values = spmd.NewWindow[T](team, count*s.valuesLength(own))
	s.lists = spmd.NewWindow[int32](team, count*s.listsLength(own))
	s.answers = spmd.NewWindow[int64](team, count*lineWords)
	return s
}

func (s *slots[T]) rowsIn(in *shard) int { return min(in.endRow-in.firstRow, s.mostRows) }

func (s *slots[T]) valuesLength(in *shard) int { return in.hi - in.lo + s.rowsIn(in)*in.width }

func (s *slots[T]) listsLength(in *shard) int { return simd.Padded[int32](listCounts + 2*s.rowsIn(in)) }

func (s *slots[T]) valuesAt(in *shard, slot int) spmd.Ptr[T] {
	return s.values.At(in.rank, slot*s.valuesLength(in))
}

// room returns the dense range of a slot, if a lone server has it on the caller's node. Otherwise it returns nil.
func (s *slots[T]) room(slot int) []T {
	if len(s.shards) > 1 {
		return nil
	}
	whole := &s.shards[0]
	return s.valuesAt(whole, slot).Shared(whole.hi - whole.lo)
}

// put has a worker fill its slot on every server. A nil payload leaves only the list of the rows that it wants.
func (s *slots[T]) put(slot int, payload, wanted *part[T]) {
	for i := range s.shards {
		to := &s.shards[i]
		var sent part[T]
		if payload != nil {
			sent = payload.within(to)
		}
		if s.rowsIn(to) > 0 {
			s.putLists(i, slot, sent.rows.Index, wanted.within(to).rows.Index)
		}
		at := s.valuesAt(to, slot)
		if room := s.room(slot); len(sent.dense) == 0 || len(room) == 0 || &room[0] != &sent.dense[0] {
			s.transfers.Add(at.PutAsync(sent.dense))
		}
		s.transfers.Add(at.Add(to.hi - to.lo).PutAsync(sent.rows.Values))
		s.count(sent.dense, sent.rows.Values)
	}
	s.transfers.Wait()
}

func (s *slots[T]) putLists(i, slot int, pushed, wanted []int32) {
	to := &s.shards[i]
	if max(len(pushed), len(wanted)) > s.rowsIn(to) {
		panic("async: a push lists more rows than the data's longest lists can touch")
	}
	lists := s.staged[i][:0]
	lists = append(lists, int32(len(pushed)), int32(len(wanted)))
	lists = append(lists, pushed...)
	lists = append(lists, wanted...)
	s.transfers.Add(s.lists.At(to.rank, slot*s.listsLength(to)).PutAsync(lists))
	s.staged[i] = lists
	s.bytes += len(simd.As[byte](lists))
}

func (s *slots[T]) count(dense, rows []T) {
	s.bytes += len(simd.As[byte](dense)) + len(simd.As[byte](rows))
}

// open shows a server a slot of its own: the payload, and the room for its answer, which is the same memory.
func (s *slots[T]) open(own *shard, slot int) (payload, answer part[T]) {
	values := s.valuesAt(own, slot).Shared(s.valuesLength(own))
	payload = part[T]{
		rows:  simd.Rows[T]{Lo: own.firstRow, Hi: own.endRow, Width: own.width},
		start: own.lo,
		dense: values[:own.hi-own.lo],
	}
	answer = payload
	if s.rowsIn(own) == 0 {
		return payload, answer
	}
	lists := s.lists.Local()[slot*s.listsLength(own):]
	pushed, wanted := int(lists[0]), int(lists[1])
	values = values[len(payload.dense):]
	payload.rows.Index = lists[listCounts:][:pushed]
	payload.rows.Values = values[:pushed*own.width]
	answer.rows.Index = lists[listCounts+pushed:][:wanted]
	answer.rows.Values = values[:wanted*own.width]
	return payload, answer
}

// answer has a server hand a slot back.
func (s *slots[T]) answer(slot int) { atomic.AddInt64(&s.answers.Local()[slot*lineWords], 1) }

// get has a worker read the nth answers in its slot, from 1, once rank 0 has given its own.
func (s *slots[T]) get(slot, n int, wanted *part[T]) {
	for i := range s.shards {
		from := &s.shards[i]
		if from.rank > 0 {
			answers := s.answers.At(from.rank, slot*lineWords)
			s.team.Wait("a server's answer", func() bool { return s.team.Link().Peek(answers) == int64(n) })
		}
		at, into := s.valuesAt(from, slot), wanted.within(from)
		s.transfers.Add(at.GetAsync(into.dense))
		s.transfers.Add(at.Add(len(into.dense)).GetAsync(into.rows.Values))
		s.count(into.dense, into.rows.Values)
	}
	s.transfers.Wait()
}

func (s *slots[T]) free() {
	s.answers.Free()
	s.lists.Free()
	s.values.Free()
}
