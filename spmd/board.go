package spmd

import (
	"slices"
	"sync/atomic"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
)

// A board carries exchanges within a node. Each rank has two pages in shared
// memory and writes them in turn: a block, then its record, the round number last.
// A page is free again after one more round, as all have then finished reading it.
type board struct {
	job   *job
	rank  int
	round uint64
	pages [2][][]byte // by turn and rank
}

// boardBytes is small enough for the L2 cache, and holds two lines for every rank.
func boardBytes(j *job) int { return max(256<<10, 2*simd.LineBytes*j.size) }

func newBoard(t *Team) *board {
	b := &board{job: t.job, rank: t.rank}
	pageBytes := 2*simd.LineBytes + boardBytes(t.job)
	for _, segment := range t.job.share(t.comm, slices.Repeat([]int{2 * pageBytes}, t.Size())) {
		b.pages[0], b.pages[1] = append(b.pages[0], segment[:pageBytes]), append(b.pages[1], segment[pageBytes:])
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
func (b *board) trade() {
	if pages := b.pages[b.round&1]; len(pages) == 2 {
		pages[0], pages[1] = pages[1], pages[0]
	}
}

func (b *board) outbox(n int) []byte { return blockOn(b.pages[(b.round+1)&1][b.rank], n) }

func (b *board) exchange(c call.Call, n int, blocks [][]byte) {
	b.round++
	round, pages, what := b.round, b.pages[b.round&1], c.Kind.String()
	mine := recordAt(pages[b.rank])
	mine.call, mine.rank, mine.bytes = c, int32(b.job.rank), int32(n)
	spin.Release(&mine.round, round)
	for rank, page := range pages {
		if rank == b.rank {
			blocks[rank] = blockOn(page, n)
			continue
		}
		theirs := recordAt(page)
		b.job.wait(what, func() bool {
			if n > simd.LineBytes-recordBytes && n <= 2*simd.LineBytes {
				spin.Prefetch(&page[simd.LineBytes]) // so that a short block arrives with its record, not after it
			}
			return atomic.LoadUint64(&theirs.round) == round
		})
		if theirs.call != c {
			b.job.disagree(c, theirs)
		}
		blocks[rank] = blockOn(page, int(theirs.bytes))
	}
	b.trade()
}
