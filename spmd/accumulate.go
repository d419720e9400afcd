package spmd

import (
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/reduce"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/spmd/internal/goroutine"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// Accumulate starts to combine src into the elements from p on, each of them atomically.
func Accumulate[T Word](p Ptr[T], src []T, op Op) Future {
	const what = "Accumulate"
	o := checked[T](what, op)
	w, near := p.atomics(len(src))
	switch {
	case len(near) == 1:
		updateNear(w, p.home.owner, p.offset(), &near[0], o, src[0])
	case near != nil || len(src) == 0:
		if call.Overlap(near, src) {
			src = slices.Clone(src)
		}
		accumulateNear(w, p.home.owner, p.offset(), near, src, o)
	case needsSwaps[T](w, o):
		current := make([]T, len(src))
		read := atomicAccess[T](rmaGetAccumulate, reduce.Keep)
		p.start(what, w, read, simd.As[byte](current), simd.As[byte](src)).Wait()
		for i, x := range src {
			applyBySwaps(p.Add(i), o, x, current[i])
		}
	default:
		return p.start(what, w, atomicAccess[T](rmaAccumulate, o), nil, simd.As[byte](src))
	}
	return Future{}
}

// accumulateNear combines src into dst, which lies at an offset in the memory of a rank of this node.
func accumulateNear[T Word](w *window, owner int32, offset int, dst, src []T, op reduce.Op) {
	j, size := w.team.job, sizeOf[T]()
	if !w.locks || len(src)*size < j.stripes.leastBytes() || op > reduce.Xor || w.caller() == nil {
		for i, x := range src {
			updateNear(w, owner, offset+i*size, &dst[i], op, x)
		}
		return
	}
	to, from := simd.As[byte](dst), simd.As[byte](src)
	for len(from) > 0 {
		n := min(len(from), stripeBytes-offset%stripeBytes)
		stripe := stripeOf(owner, offset)
		j.stripes.lock(stripe)
		reduce.Combine(w.team.link.Combiner, op, reflect.TypeFor[T]().Kind(), to[:n], to, to, from)
		j.stripes.unlock(stripe)
		to, from = to[n:], from[n:]
		offset += n
	}
}

// stripes let a long Accumulate use vector instructions, which are not atomic, beside atomic updates of one element.
//
// The windows of a node are cut into stripes, which share a few locks. A long Accumulate locks each stripe in turn,
// and waits until no rank is flagged as being inside it. A single update takes no lock: its rank raises a flag on
// a cache line of its own, and goes ahead unless the stripe is locked. So single updates never hold up each other.
type stripes struct {
	locks   []cacheLine
	flags   []cacheLine // by rank in the node: 1 + the lock of the stripe that it is inside, or 0
	mine    *uint64
	crowded bool
}

type cacheLine struct {
	word uint64
	_    [simd.LineBytes - 8]byte
}

const (
	stripeBytes = 32 << 10
	stripeLocks = 64
)

func newStripes(j *job, node *mpi.Comm, members []int) *stripes {
	sizes := make([]int, len(members))
	sizes[0] = (stripeLocks + len(members)) * simd.LineBytes
	lines := simd.As[cacheLine](j.share(node, members, sizes).segments[0])
	flags := lines[stripeLocks:]
	return &stripes{locks: lines[:stripeLocks], flags: flags, mine: &flags[node.Rank].word, crowded: j.host.crowded}
}

func stripeOf(owner int32, offset int) int {
	return int((uint(owner)*13 + uint(offset)/stripeBytes) % stripeLocks)
}

// leastBytes is the shortest Accumulate that repays reading every rank's flag.
func (s *stripes) leastBytes() int { return simd.LineBytes + 16*len(s.flags) }

// waitWhile needs no timeout: a rank leaves a stripe unless its process stops, which the watchdog notices.
func (s *stripes) waitWhile(word *uint64, value uint64) {
	for backoff := (spin.Backoff{Crowded: s.crowded}); atomic.LoadUint64(word) == value; {
		backoff.Pause()
	}
}

func (s *stripes) lock(stripe int) {
	for word := &s.locks[stripe].word; !atomic.CompareAndSwapUint64(word, 0, 1); {
		s.waitWhile(word, 1)
	}
	for i := range s.flags {
		s.waitWhile(&s.flags[i].word, uint64(1+stripe))
	}
}

func (s *stripes) unlock(stripe int) { spin.Release(&s.locks[stripe].word, 0) }

// A guard is the flag or lock that keeps long accumulates away from an element, if one is needed.
type guard struct{ word *uint64 }

// guard comes before the CPU updates an element.
func (w *window) guard(owner int32, offset int) guard {
	if !w.locks {
		return guard{}
	}
	return w.enterStripe(owner, offset)
}

func (w *window) enterStripe(owner int32, offset int) guard {
	s, stripe := w.team.job.stripes, stripeOf(owner, offset)
	lock := &s.locks[stripe].word
	if goroutine.ID() != w.team.job.goroutine { // only the rank's own goroutine has a flag
		s.lock(stripe)
		return guard{lock}
	}
	for {
		atomic.StoreUint64(s.mine, uint64(1+stripe))
		if atomic.LoadUint64(lock) == 0 {
			return guard{s.mine}
		}
		spin.Release(s.mine, 0)
		s.waitWhile(lock, 1)
	}
}

func (g guard) leave() {
	if g.word != nil {
		spin.Release(g.word, 0)
	}
}
