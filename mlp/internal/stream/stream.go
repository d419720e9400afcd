// Package stream feeds training from data that is larger than memory, a window at a time.
//
// [sampler.Cut] says which blocks each lane has in a window. A node's ranks read its lanes in the background, while
// they train on the window before. Between windows all ranks meet: they learn how many rows each lane has, which nobody
// knew until it was read, and copy their lanes into the node's window. [sampler.Deal] then makes batches of all the
// lanes' rows. So the order does not depend on the ranks, and a [sampler.Place] is all the state that there is.
package stream

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A Config is what a stream is opened with.
type Config struct {
	Team *spmd.Team
	Node dataset.Group // the ranks of the caller's node
	Log  *zap.SugaredLogger

	Blocks *dataset.Blocks
	// Sample has some of the rows, and Values is the type of a list's values.
	Sample *kernels.Samples
	Values simd.Element

	Layout  Layout
	Seed    uint64
	Shuffle bool
	// Grain is the most samples in a column of a window: the batch, or the least of them if it varies.
	Grain int
	// Longest is the most entries that devices have room for in a row.
	Longest int
	// Epochs is how many the run may have. Nothing is read ahead past them.
	Epochs int

	// Weight is the rank's part of each batch, in any unit. With AllLanes, every node has every row, whatever that is.
	Weight   int
	AllLanes bool
	// Limit is a node's memory, and Window that of a window.
	Limit, Window int
}

// A Stream is one rank's part in streaming. Its methods are collective, except where they say otherwise.
type Stream struct {
	Config
	// Deal is that of the current window.
	Deal sampler.Deal
	// LeftOut counts the rows that were read and could not be used, and Waited the time between windows.
	LeftOut int
	Waited  time.Duration

	share   share
	own     []int // the lanes that this rank reads
	lanes   []lane
	readers []reader
	fetch   *fetch

	window      window
	loaded      sampler.Place // whose window it is, if the deal has rows
	first, end  int           // the node's rows
	restoreHeap func()
	warned      bool
}

// Open reads nothing yet.
func Open(c Config) *Stream {
	s := &Stream{Config: c}
	schema := c.Blocks.Schema()
	s.window.form = formOf(c.Sample, schema.Lists != nil && !schema.IsChess(), c.Values)

	leader := []int{c.Team.Rank()}
	collectives.Broadcast(c.Team.Node(), leader, 0)
	s.share = shareOf(ranks.Gather(c.Team, claim{leader[0], c.Weight}), c.Team.Rank(), c.Layout.Lanes)
	first, end := s.share.lanes()
	if c.AllLanes {
		first, end = 0, c.Layout.Lanes
	}
	const readerBytes, lanesOfReader = 4 << 20, 3 // the memory of a thread that reads
	readers := max(c.Limit/4/(readerBytes+lanesOfReader*c.Window/c.Layout.Lanes), 1)
	readingRanks := min(c.Node.Size(), readers)
	for lane := first + c.Node.Rank(); lane < end && c.Node.Rank() < readingRanks; lane += readingRanks {
		s.own = append(s.own, lane)
	}
	s.restoreHeap = LimitHeap(c.Team.Node(), c.Limit, c.Window+c.Window/8)
	s.lanes = make([]lane, len(s.own))
	s.readers = make([]reader, min(readers/readingRanks, c.Node.Cores(), len(s.own)))
	return s
}

// Samples returns the current window's. They keep their address until a window needs more room. It is not collective.
func (s *Stream) Samples() *kernels.Samples { return s.window.samples }

// Has reports whether the current window is a place's. It is not collective.
func (s *Stream) Has(at sampler.Place) bool {
	return s.Deal.Rows > 0 && s.loaded.Epoch == at.Epoch && s.loaded.Window == at.Window
}

// Share returns the rank's samples in a hand, for a stream that does not have all lanes on each node.
// It is not collective.
func (s *Stream) Share(hand *sampler.Hand) (lo, hi int) {
	return s.share.of(hand.Before(s.first), hand.Before(s.end))
}

// Advance moves a place in the current window on by some columns. It is not collective.
func (s *Stream) Advance(at *sampler.Place, columns int) {
	at.Column += columns
	at.Columns = s.Deal.Columns
	if at.Column >= at.Columns {
		*at = s.Layout.After(*at)
	}
}

// A DataError is a block that cannot be read. All ranks have it, and can still write a checkpoint.
type DataError struct{ error }

// Load makes a place's window the current one, and starts to read the next. The window may have no rows.
// If it has classes that the schema lacks, all ranks get the same [dataset.NewClassesError].
func (s *Stream) Load(at sampler.Place) error {
	start := time.Now()
	defer func() { s.Waited += time.Since(start) }()
	if s.fetch == nil || s.fetch.at.Epoch != at.Epoch || s.fetch.at.Window != at.Window {
		s.Stop()
		s.startFetch(at)
	}
	s.awaitFetch()
	s.fetch = nil

	tallies := make([]tally, s.Layout.Lanes)
	for k, lane := range s.own {
		tallies[lane] = s.lanes[k].tally
	}
	// After this, no rank still reads the last window.
	collectives.Allreduce(s.Team, simd.As[int](tallies), simd.As[int](tallies), spmd.Max)
	starts := runningTotals(tallies)
	total := starts[len(tallies)]
	if total.Failed > 0 {
		return s.explain(at, tallies)
	}
	if total.MetClasses > 0 {
		return s.gatherNewClasses()
	}
	if s.window.listed && total.Longest > s.Longest {
		return DataError{fmt.Errorf("a row has %d entries, far more than any in the sample, and the limit of this run "+
			"is %d; shorten it, or train with --stream=false", total.Longest, s.Longest)}
	}
	s.LeftOut += total.LeftOut
	if total.Warned > 0 && !s.warned {
		s.warn()
	}
	if total.Rows > 0 {
		if err := s.fill(starts); err != nil {
			return err
		}
	}
	s.loaded = at
	s.Deal = sampler.NewDeal(total.Rows, s.Grain, !s.Shuffle)
	s.first, s.end = s.share.rows(starts)
	if next := s.Layout.After(at); next.Epoch < s.Epochs {
		s.startFetch(next)
	}
	return nil
}

// runningTotals returns the tally of the lanes before each, and then that of all.
func runningTotals(tallies []tally) []tally {
	totals := make([]tally, len(tallies)+1)
	for i, t := range tallies {
		sum := totals[i]
		totals[i+1] = tally{
			Rows:       sum.Rows + t.Rows,
			Entries:    sum.Entries + t.Entries,
			Longest:    max(sum.Longest, t.Longest),
			Valued:     sum.Valued + t.Valued,
			LeftOut:    sum.LeftOut + t.LeftOut,
			Warned:     sum.Warned + t.Warned,
			Failed:     sum.Failed + t.Failed,
			MetClasses: sum.MetClasses + t.MetClasses,
		}
	}
	return totals
}

// fill copies the node's lanes into its window.
func (s *Stream) fill(starts []tally) error {
	total := starts[len(starts)-1]
	if err := s.window.fit(s.Node, s.Blocks.Schema(), total); err != nil {
		return err
	}
	for k, lane := range s.own {
		s.window.put(&s.lanes[k], starts[lane])
	}
	if s.window.listed {
		lists := s.window.samples.Sparse
		lists.Longest, lists.Total = total.Longest, total.Entries
	}
	s.Team.Node().Barrier()
	return nil
}

// explain returns the error of the first lane that has failed.
func (s *Stream) explain(at sampler.Place, tallies []tally) error {
	first := 0
	for tallies[first].Failed == 0 {
		first++
	}
	var own error
	for k, lane := range s.own {
		if lane == first && s.lanes[k].err != nil {
			own = s.Team.Busy(func() error { return s.Blocks.Explain(s.spansOf(at, lane), s.slack(), s.lanes[k].err) })
		}
	}
	_, err := ranks.FirstError(s.Team, own)
	return DataError{err}
}

// gatherNewClasses returns the error that lists those of all the lanes, in order.
func (s *Stream) gatherNewClasses() error {
	var own, all []string
	for k := range s.lanes {
		own = append(own, s.lanes[k].newClasses...)
	}
	encoded, _ := json.Marshal(own) // which cannot fail for strings
	for _, block := range ranks.GatherBytes(s.Team, encoded) {
		var classes []string
		if err := json.Unmarshal(block, &classes); err != nil {
			return err
		}
		all = append(all, classes...)
	}
	return &dataset.NewClassesError{Classes: literal.DistinctWords(all)}
}

// warn logs the warnings of one lane, once in a run. Most blocks of such data would repeat them.
func (s *Stream) warn() {
	own := ""
	for k := 0; k < len(s.lanes) && own == ""; k++ {
		own = strings.Join(s.lanes[k].warnings, "\n")
	}
	_, text := ranks.FirstText(s.Team, own)
	for line := range strings.SplitSeq(text, "\n") {
		s.Log.Warnf("%s, in one block; later blocks are not reported", line)
	}
	s.warned = true
}

// Close stops reading, and releases the window. It is not collective.
func (s *Stream) Close() {
	s.Stop()
	s.window.close()
	s.restoreHeap()
}
