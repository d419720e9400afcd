package collectives

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// queues are one level of [SparseSlots]. Senders put parcels into owners' arenas, and
// owners put the sums into those of the holders, who each keep a copy for their node.
type queues[T Number] struct {
	team                     *spmd.Team
	pieces                   []Piece
	senders, owners, holders []int
	holder                   int // the caller's
	waiting                  func(bool)

	// An owner's words are a ticket counter, an announcement from each sender, and the queue.
	// It zeroes them as a round ends.
	words, versions *spmd.Window[int64]
	arenas, results *spmd.Window[byte]
	places, room    []int // by piece: where its sum is in the results, and the rows that fit there

	round, awaited int64
	most, values   int // that the caller may send in a round, and has
	parcels        []parcel[T]
	parts, sums    []Rows[T]
	own            Rows[T] // room for a sum that is not published
	counts         []int
	counting       []int32
	staged         []byte
	combiner       *simd.Combiner
	bytesSent      int
	pushes         spmd.Promise
}

// A parcel is stored as a label, the index unless it has all of the piece's rows, and the values, each on a cache line.
type parcel[T Number] struct {
	label
	rows Rows[T]
}

type label struct{ rank, piece, count, samples int }

// A ticket is a place in the queue, and then one in the arena, in lines.
// An announcement is samples, and then 1 + pieces.
const lineBits, pieceBits = 40, 24

func newQueues[T Number](t *spmd.Team, pieces []Piece, senders, holders []int, o SparseOptions,
	waiting func(bool),
) *queues[T] {
	q := &queues[T]{
		team:     t,
		pieces:   slices.Clone(pieces),
		senders:  senders,
		owners:   senders[:1],
		holders:  holders,
		holder:   t.Nodes()[t.Link().NodeOf(t.Rank())][0],
		waiting:  waiting,
		most:     o.Most,
		sums:     make([]Rows[T], len(pieces)),
		combiner: simd.NewCombiner(simd.InUse()),
	}
	if o.Sharded {
		q.owners = senders[:min(len(senders), len(pieces))]
	}
	var owned, whole, resultBytes, lastRow int
	for i, p := range pieces {
		room := p.Hi - p.Lo
		if o.Most > 0 && !q.denseIsSmaller(i, len(senders)*o.Most/p.Width) {
			room = len(senders) * o.Most / p.Width
		}
		q.places = append(q.places, resultBytes)
		q.room = append(q.room, room)
		lastRow = max(lastRow, p.Hi)
		resultBytes += q.bytesOf(i, room) + simd.Padded[byte](4*room)
		if q.ownerOf(i) == t.Rank() {
			owned++
			whole += q.bytesOf(i, p.Hi-p.Lo) + 2*simd.LineBytes
		}
	}
	if o.Most > 0 {
		narrowest := slices.MinFunc(pieces, func(a, b Piece) int { return cmp.Compare(a.Width, b.Width) }).Width
		whole = min(whole, o.Most*sizeOf[T]()+4*(o.Most/narrowest)+3*simd.LineBytes*owned)
	}
	held := 0
	if t.Rank() == q.holder {
		held = 1
	}
	q.counting, q.counts = simd.Counting(lastRow), make([]int, len(q.owners))
	q.words = spmd.NewWindow[int64](t, min(owned, 1)*(lineWords+len(senders)*(1+owned)))
	q.arenas = spmd.NewWindow[byte](t, (len(senders)-1)*whole)
	q.versions = spmd.NewWindow[int64](t, held*len(pieces)*lineWords)
	q.results = spmd.NewWindow[byte](t, held*resultBytes)
	return q
}

func (q *queues[T]) ownerOf(piece int) int { return q.owners[piece%len(q.owners)] }

func (q *queues[T]) denseIsSmaller(piece, count int) bool {
	p := q.pieces[piece]
	return count*(4+p.Width*sizeOf[T]()) >= (p.Hi-p.Lo)*p.Width*sizeOf[T]()
}

func (q *queues[T]) indexBytes(piece, count int) int {
	if p := q.pieces[piece]; count == p.Hi-p.Lo {
		return 0
	}
	return simd.Padded[byte](4 * count)
}

func (q *queues[T]) bytesOf(piece, count int) int {
	return simd.LineBytes + q.indexBytes(piece, count) + simd.Padded[byte](count*q.pieces[piece].Width*sizeOf[T]())
}

// rowsAt views stored rows. With all of a piece's rows, the index is not read.
func (q *queues[T]) rowsAt(piece, count int, index, values []byte) Rows[T] {
	p := q.pieces[piece]
	rows := Rows[T]{Lo: p.Lo, Hi: p.Hi, Width: p.Width, Index: q.counting[p.Lo:p.Hi]}
	rows.Values = simd.As[T](values)[:count*p.Width]
	if count < p.Hi-p.Lo {
		rows.Index = simd.As[int32](index)[:count]
	}
	return rows
}

func (q *queues[T]) open(stored []byte) parcel[T] {
	l, body := simd.As[label](stored)[0], stored[simd.LineBytes:]
	return parcel[T]{l, q.rowsAt(l.piece, l.count, body, body[q.indexBytes(l.piece, l.count):])}
}

func (q *queues[T]) send(piece int, rows Rows[T]) {
	q.values += len(rows.Values)
	if q.most > 0 && q.values > q.most {
		panic("collectives: a round of SparseSlots sends more values than its option Most")
	}
	owner, l := q.ownerOf(piece), label{rank: q.team.Rank(), piece: piece, count: len(rows.Index)}
	if owner == q.team.Rank() {
		q.parcels = append(q.parcels, parcel[T]{l, rows})
		return
	}
	if q.denseIsSmaller(piece, l.count) {
		l.count = rows.Hi - rows.Lo
	}
	bytes := q.bytesOf(piece, l.count)
	ticket := q.team.Link().Draw(q.words.At(owner, 0), int64(1<<lineBits+bytes/simd.LineBytes))
	line := ticket & (1<<lineBits - 1)
	slot := q.arenas.At(owner, int(line)*simd.LineBytes)
	if near := slot.Shared(bytes); near != nil {
		q.pack(near, l, rows)
	} else {
		q.staged = slices.Grow(q.staged[:0], bytes)[:bytes]
		q.pack(q.staged, l, rows)
		slot.Put(q.staged)
	}
	q.bytesSent += bytes
	spmd.Store(q.words.At(owner, lineWords+len(q.senders)+int(ticket>>lineBits)), 1+line)
}

func (q *queues[T]) pack(dst []byte, l label, rows Rows[T]) {
	simd.As[label](dst)[0] = l
	stored := q.open(dst).rows
	if l.count > len(rows.Index) {
		rows.Scatter(stored.Values)
		return
	} else if l.count < rows.Hi-rows.Lo {
		copy(stored.Index, rows.Index)
	}
	simd.Copy(simd.As[byte](stored.Values), simd.As[byte](rows.Values))
}

func (q *queues[T]) announce(pieces []int, samples int) {
	clear(q.counts)
	for _, piece := range pieces {
		if q.ownerOf(piece) != q.team.Rank() {
			q.counts[piece%len(q.owners)]++
		}
	}
	own := lineWords + slices.Index(q.senders, q.team.Rank())
	for i, owner := range q.owners {
		spmd.Store(q.words.At(owner, own), int64(samples<<pieceBits+1+q.counts[i]))
	}
}

// take waits for a word of the caller's to be set, and zeroes it. MPI allows polling for
// a word to leave zero, but may not have written all its bytes by then, so an atomic operation reads it.
func (q *queues[T]) take(what string, index int) (value int) {
	p := q.words.At(q.team.Rank(), index)
	word := &p.Shared(1)[0]
	q.waiting(true)
	q.team.Wait(what, func() bool { return atomic.LoadInt64(word) != 0 })
	q.waiting(false)
	return int(spmd.Swap(p, 0))
}

// collect has an owner wait for all announcements, and then for as many parcels as they count.
func (q *queues[T]) collect() (samples int) {
	expected := 0
	for i := range q.senders {
		announcement := q.take("the announcements", lineWords+i)
		expected, samples = expected+announcement&(1<<pieceBits-1)-1, samples+announcement>>pieceBits
	}
	for i := range expected {
		line := q.take("the announced pieces", lineWords+len(q.senders)+i) - 1
		q.parcels = append(q.parcels, q.open(q.arenas.Local()[line*simd.LineBytes:]))
	}
	spmd.Store(q.words.At(q.team.Rank(), 0), 0)
	slices.SortFunc(q.parcels, func(a, b parcel[T]) int { return cmp.Or(a.piece-b.piece, a.rank-b.rank) })
	return samples
}

// result returns where a piece's sum lies on the caller's node: its label and index, and its values.
func (q *queues[T]) result(piece int) (head, values []byte) {
	head = q.results.At(q.holder, 0).Shared(q.results.Len(q.holder))[q.places[piece]:]
	return head, head[simd.LineBytes+simd.Padded[byte](4*q.room[piece]):]
}

// merge publishes the sums of the caller's pieces, or else hands each to visit while it is in the cache.
func (q *queues[T]) merge(samples int, visit func(piece int, sum Rows[T], samples int)) {
	parcels := q.parcels
	for piece := slices.Index(q.owners, q.team.Rank()); piece < len(q.pieces); piece += len(q.owners) {
		for q.parts = q.parts[:0]; len(parcels) > 0 && parcels[0].piece == piece; parcels = parcels[1:] {
			q.parts = append(q.parts, parcels[0].rows)
		}
		p := q.pieces[piece]
		head, values := q.result(piece)
		sum := Rows[T]{Lo: p.Lo, Hi: p.Hi, Width: p.Width}
		sum.Index, sum.Values = simd.As[int32](head[simd.LineBytes:]), simd.As[T](values)
		if visit != nil {
			q.own.Index = slices.Grow(q.own.Index, q.room[piece])
			q.own.Values = slices.Grow(q.own.Values, q.room[piece]*p.Width)
			sum.Index, sum.Values = q.own.Index, q.own.Values
		}
		simd.Merge(q.combiner, &sum, q.parts)
		if visit != nil {
			visit(piece, sum, samples)
		}
		simd.As[label](head)[0] = label{count: len(sum.Index), samples: samples}
		used := head[:simd.LineBytes+q.indexBytes(piece, len(sum.Index))]
		q.publish(piece, used, simd.As[byte](sum.Values), len(head)-len(values))
		q.team.KeepAlive()
	}
	q.parcels = q.parcels[:0]
}

func (q *queues[T]) publish(piece int, head, values []byte, gap int) {
	for _, holder := range q.holders {
		if holder != q.holder {
			there := q.results.At(holder, q.places[piece])
			q.pushes.Add(there.PutAsync(head))
			q.pushes.Add(there.Add(gap).PutAsync(values))
			q.bytesSent += len(head) + len(values)
		}
	}
	raiseVersion(&q.pushes, q.versions, q.holders, q.holder, piece, q.round)
}

func (q *queues[T]) endRound(visit func(piece int, sum Rows[T], samples int)) {
	q.round++
	q.values = 0
	if slices.Contains(q.owners, q.team.Rank()) {
		q.merge(q.collect(), visit)
	}
}

// await returns when all owners have finished the last round.
func (q *queues[T]) await() {
	if q.awaited == q.round {
		return
	}
	q.waiting(true)
	for piece := range q.pieces {
		awaitVersion(q.team, q.versions.At(q.holder, piece*lineWords), q.round)
	}
	q.waiting(false)
	q.awaited = q.round
}

func (q *queues[T]) sum() (sums []Rows[T], samples int) {
	q.endRound(nil)
	q.await()
	for piece := range q.pieces {
		head, values := q.result(piece)
		l := simd.As[label](head)[0]
		q.sums[piece], samples = q.rowsAt(piece, l.count, head[simd.LineBytes:], values), l.samples
	}
	return q.sums, samples
}

func (q *queues[T]) free() {
	q.results.Free()
	q.versions.Free()
	q.arenas.Free()
	q.words.Free()
}
