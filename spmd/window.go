package spmd

import (
	"fmt"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A Window is an array on each rank of a team, which all its ranks can read and write.
// Its memory is outside Go's heap, and is gone once the window is freed or [Run] returns.
type Window[T any] struct {
	window
	lengths []int // by rank
}

// A window is the part of a Window that does not depend on the element type.
type window struct {
	team     *Team
	serial   uint32
	freed    bool
	locks    bool     // a long Accumulate may lock its stripes
	segments [][]byte // by rank; nil for a rank on another node
	memory   []byte   // this rank's
	revoke   func()   // makes this rank's view of the segments fault

	rma        *mpi.Window    // nil on one node, and where frames stand in for MPI's windows
	unflushed  [][]*operation // by rank
	unanswered int            // frames
	resources  []*resource
}

// NewWindow allocates n zeroed elements on the caller, starting on a cache line.
// Ranks may pass different lengths, including 0. It is collective.
func NewWindow[T any](t *Team, n int) *Window[T] {
	checkLength[T](n)
	c := call.Of[T](call.NewWindow, 1, 0)
	t.link.Begin(c)
	type part struct {
		length int
		serial uint32
	}
	w := &Window[T]{team: t}
	sizes := make([]int, t.Size())
	for rank, p := range exchangeValue(t, c, part{n, drawSerial()}) {
		w.lengths = append(w.lengths, p.length)
		w.serial = max(w.serial, p.serial)
		sizes[rank] = p.length * sizeOf[T]()
	}
	before := len(t.job.resources)
	t.job.block("NewWindow", nobody, func() { w.open(sizes) })
	w.resources = t.job.ownedSince(before)
	t.link.Agree(c)
	return w
}

func checkLength[T any](n int) {
	if n < 0 || n > (1<<47)/max(sizeOf[T](), 1) {
		panic(fmt.Sprintf("spmd: an array cannot have %d elements", n))
	}
}

// open allocates the ranks' segments, of these sizes in bytes.
func (w *window) open(sizes []int) {
	t, j := w.team, w.team.job
	var nearSizes []int
	for _, member := range t.node.members {
		size := sizes[t.rankOf[member]]
		nearSizes = append(nearSizes, size)
		w.locks = w.locks || (j.stripes != nil && size >= j.stripes.leastBytes())
	}
	shared := j.share(t.node.comm, t.node.members, nearSizes)
	w.segments = make([][]byte, t.Size())
	for i, member := range t.node.members {
		w.segments[t.rankOf[member]] = shared.segments[i]
	}
	w.memory, w.revoke = w.segments[t.rank], shared.revoke
	if j.handoff != nil {
		forAllRanks := *w // so that it outlasts this rank's Free
		register(w.serial, &forAllRanks)
	} else {
		register(w.serial, w)
	}
	j.own(func() {
		w.freed = true
		register(w.serial, nil)
	})
	if len(t.nodes) > 1 {
		w.expose()
	}
}

func (w *window) checkOpen() {
	if w.freed {
		panic("spmd: a window is used after Free, or after Run has returned")
	}
}

// Team returns the team that made the window.
func (w *Window[T]) Team() *Team { return w.team }

// Local returns the caller's array.
func (w *Window[T]) Local() []T {
	w.checkOpen()
	return simd.As[T](w.memory)
}

// Len returns the length of a rank's array.
func (w *Window[T]) Len(rank int) int {
	w.checkOpen()
	w.team.checkRank(rank)
	return w.lengths[rank]
}

// At returns a pointer to an element of a rank's array, or to its end.
func (w *Window[T]) At(rank, index int) Ptr[T] {
	if w.freed || uint(rank) >= uint(len(w.lengths)) || uint(index) > uint(w.lengths[rank]) {
		w.outOfRange(rank, index)
	}
	return Ptr[T]{home{w.serial, int32(w.team.members[rank])}, 0, w.lengths[rank], index}
}

func (w *Window[T]) outOfRange(rank, index int) {
	panic(fmt.Sprintf("spmd: element %d is outside rank %d's %d", index, rank, w.Len(rank)))
}

// Flush returns when all of the caller's operations on the window have finished.
func (w *Window[T]) Flush() {
	w.checkOpen()
	if len(w.team.nodes) > 1 {
		w.team.job.checkCaller()
		w.team.job.complete(&w.window)
	}
}

// Free releases the window. It is collective, and optional unless windows are made in a loop.
//
// It finishes the caller's operations, but does not wait for other ranks, which may use the window until they
// free it too. The memory goes at the team's next collective call. A slice of it that is used later ends the job.
func (w *Window[T]) Free() {
	if w.freed {
		panic("spmd: a window is freed twice")
	}
	w.team.link.Check(call.FreeWindow)
	w.Flush()
	w.freed = true
	if len(w.team.nodes) == 1 { // other nodes reach the memory through this rank's view
		w.revoke()
	}
	j := w.team.job
	c := call.New(call.FreeWindow)
	c.Subject = w.serial
	j.retired = append(j.retired, retiree{w.team, c, w.resources})
}

// An Object is one value on each rank of a team, which any of its ranks can fetch.
type Object[T any] struct{ window *Window[T] }

// NewObject returns an object that holds value on the caller. It is collective.
func NewObject[T any](t *Team, value T) Object[T] {
	o := Object[T]{NewWindow[T](t, 1)}
	*o.Local() = value
	t.Barrier()
	return o
}

// Local points at the caller's value. Others see a change after the next barrier.
func (o Object[T]) Local() *T { return &o.window.Local()[0] }

// At returns a global pointer to a rank's value.
func (o Object[T]) At(rank int) Ptr[T] { return o.window.At(rank, 0) }

// Fetch returns a rank's value.
func (o Object[T]) Fetch(rank int) T { return o.At(rank).Value() }

// Free releases the object, like [Window.Free].
func (o Object[T]) Free() { o.window.Free() }
