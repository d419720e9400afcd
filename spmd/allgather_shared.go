package spmd

import (
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
)

// A sharedAllgather carries exchanges within a node. Each rank has two pages in shared
// memory and writes them in turn: a block, then its record, the round number last.
// A page is free again after one more round, as all have then finished reading it.
type sharedAllgather struct {
	job     *job
	members []int
	rank    int
	round   uint64
	pages   [2][][]byte // by turn and rank
}

// sharedBlockBytes is small enough for the L2 cache, and holds two lines for every rank.
func sharedBlockBytes(j *job) int { return max(256<<10, 2*simd.LineBytes*j.size) }

func newSharedAllgather(t *Team) *sharedAllgather {
	b := &sharedAllgather{job: t.job, members: t.members, rank: t.rank}
	pageBytes := 2*simd.LineBytes + sharedBlockBytes(t.job)
	for _, segment := range t.job.share(t.comm, t.members, slices.Repeat([]int{2 * pageBytes}, t.Size())).segments {
		b.pages[0] = append(b.pages[0], segment[:pageBytes])
		b.pages[1] = append(b.pages[1], segment[pageBytes:])
	}
	return b
}

// blockOn puts a small block in its record's cache line, and aligns a larger one.
func blockOn(page []byte, n int) []byte {
	if recordBytes+n <= simd.LineBytes {
		return page[recordBytes:][:n]
	}
	return page[simd.LineBytes:][:n]
}

// trade has two ranks swap the last round's pages, so that each writes where it read, in its own cache.
func (b *sharedAllgather) trade() {
	if pages := b.pages[b.round&1]; len(pages) == 2 {
		pages[0], pages[1] = pages[1], pages[0]
	}
}

func (b *sharedAllgather) outbox(n int) []byte { return blockOn(b.pages[(b.round+1)&1][b.rank], n) }

func (b *sharedAllgather) exchange(c call.Call, n int, blocks [][]byte) {
	b.round++
	round, pages := b.round, b.pages[b.round&1]
	mine := recordAt(pages[b.rank])
	mine.call, mine.bytes = c, int64(n)
	spin.Release(&mine.round, round)
	for rank, page := range pages {
		if rank == b.rank {
			blocks[rank] = blockOn(page, n)
			continue
		}
		theirs := recordAt(page)
		b.job.waitFor(c.Kind().String(), b.members[rank], func() bool {
			if n > simd.LineBytes-recordBytes && n <= 2*simd.LineBytes {
				spin.Prefetch(&page[simd.LineBytes]) // so that a short block arrives with its record, not after it
			}
			return atomic.LoadUint64(&theirs.round) == round
		})
		if theirs.call != c {
			b.job.disagree(c, b.members[rank], theirs.call)
		}
		blocks[rank] = blockOn(page, int(theirs.bytes))
	}
	b.trade()
}
