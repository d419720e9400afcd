package async

import (
	"cmp"
	"iter"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// sharedWeights lie in the servers' windows, where any rank reads and changes them with no lock.
// A server's array is its rows and then its dense range, so a lone server's is in the layout's order.
type sharedWeights[T simd.Float] struct {
	window    *spmd.Window[T]
	homes     []home[T] // ascending
	transfers spmd.Promise
	bytes     int // that the rank has got and added
}

// A home is where a span lies.
type home[T any] struct {
	span
	at spmd.Ptr[T]
}

// newSharedWeights is collective. Own is the rank's shard, or nil.
func newSharedWeights[T simd.Float](team *spmd.Team, shards []shard, own *shard) *sharedWeights[T] {
	length := 0
	if own != nil {
		length = (own.endRow-own.firstRow)*own.width + own.hi - own.lo
	}
	s := &sharedWeights[T]{window: spmd.NewWindow[T](team, length)}
	for i := range shards {
		at := s.window.At(shards[i].rank, 0)
		for _, span := range shards[i].spans() {
			if span.lo < span.hi {
				s.homes = append(s.homes, home[T]{span, at})
			}
			at = at.Add(span.hi - span.lo)
		}
	}
	slices.SortFunc(s.homes, func(a, b home[T]) int { return cmp.Compare(a.lo, b.lo) })
	return s
}

// byHome cuts the values from an offset on where their homes end, and yields each cut with its place in the windows.
func (s *sharedWeights[T]) byHome(offset int, values []T) iter.Seq2[spmd.Ptr[T], []T] {
	return func(yield func(spmd.Ptr[T], []T) bool) {
		i, _ := slices.BinarySearchFunc(s.homes, offset+1, func(h home[T], end int) int { return h.hi - end })
		for ; len(values) > 0; i++ {
			h := &s.homes[i]
			n := min(len(values), h.hi-offset)
			if !yield(h.at.Add(offset-h.lo), values[:n]) {
				return
			}
			offset += n
			values = values[n:]
		}
	}
}

// fill has a server copy its shard out of an array of the whole layout.
func (s *sharedWeights[T]) fill(own *shard, whole []T) {
	local := s.window.Local()
	for _, span := range own.spans() {
		local = local[copy(local, whole[span.lo:span.hi]):]
	}
}

// get starts to read the weights from an offset on.
func (s *sharedWeights[T]) get(offset int, weights []T) {
	for at, dst := range s.byHome(offset, weights) {
		s.transfers.Add(at.GetAsync(dst))
	}
	s.bytes += len(simd.As[byte](weights))
}

// add starts to add changes to the weights from an offset on.
func (s *sharedWeights[T]) add(offset int, changes []T) {
	for at, src := range s.byHome(offset, changes) {
		s.transfers.Add(spmd.Accumulate(at, src, spmd.Sum))
	}
	s.bytes += len(simd.As[byte](changes))
}

// wait returns when all that was started has finished.
func (s *sharedWeights[T]) wait() { s.transfers.Wait() }
