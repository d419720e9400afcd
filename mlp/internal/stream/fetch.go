package stream

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A fetch is the reading of a rank's lanes of one window, on goroutines of its own.
type fetch struct {
	at        sampler.Place
	done      chan struct{}
	cancelled atomic.Bool
}

// A reader is the memory that one goroutine uses for each lane.
type reader struct {
	arena frame.Arena
	order []int
}

// startFetch starts to read the window of a place. No other fetch may be under way.
func (s *Stream) startFetch(at sampler.Place) {
	f := &fetch{at: sampler.Place{Epoch: at.Epoch, Window: at.Window}, done: make(chan struct{})}
	s.fetch = f
	var taken atomic.Int64
	var threads sync.WaitGroup
	for i := range s.readers {
		threads.Go(func() {
			for !f.cancelled.Load() {
				k := int(taken.Add(1)) - 1
				if k >= len(s.own) {
					return
				}
				l := &s.lanes[k]
				l.err = catching(func() error { return s.read(&s.readers[i], l, f.at, s.own[k]) })
				if l.err != nil {
					l.Failed = 1
				}
			}
		})
	}
	go func() {
		threads.Wait()
		close(f.done)
	}()
}

// awaitFetch returns when no fetch is under way.
func (s *Stream) awaitFetch() {
	select {
	case <-s.fetch.done:
	default:
		_ = s.Team.Busy(func() error { // which cannot fail
			<-s.fetch.done
			return nil
		})
	}
}

// Stop ends any reading ahead, after the lanes that are under way. It is not collective.
func (s *Stream) Stop() {
	if s.fetch != nil {
		s.fetch.cancelled.Store(true)
		s.awaitFetch()
		s.fetch = nil
	}
}

func (s *Stream) read(r *reader, l *lane, at sampler.Place, number int) error {
	r.arena.Reset()
	l.tally = tally{}
	l.newClasses = nil
	block, err := s.Blocks.Read(s.spansOf(at, number), s.slack(), &r.arena)
	if met, ok := errors.AsType[*dataset.NewClassesError](err); ok {
		l.newClasses = met.Classes
		l.MetClasses = 1
		return nil
	}
	if err != nil {
		return err
	}
	l.LeftOut = block.LeftOut
	l.warnings = block.Warnings
	l.Warned = min(len(l.warnings), 1)
	if block.Set == nil {
		return nil
	}
	r.order = slices.Grow(r.order[:0], block.Rows())[:block.Rows()]
	if s.Shuffle {
		sampler.ShuffleLane(r.order, s.Seed, at, number)
	} else {
		new(block.InOrder()).Rows(r.order, 0)
	}
	l.fill(s.window.form, &block.Samples, r.order)
	return nil
}

func (s *Stream) spansOf(at sampler.Place, lane int) (spans []input.Span) {
	blocks := s.Layout.InOrder(at, lane)
	if s.Shuffle {
		blocks = s.Layout.Shuffled(s.Seed, at, lane)
	}
	for _, b := range blocks {
		spans = append(spans, input.Span{Start: int64(b.Start), End: int64(b.End)})
	}
	return spans
}

// slack lets a block take whole row groups, or whole files, if those are no larger than it.
func (s *Stream) slack() int64 { return s.Layout.BlockBytes() / 2 }
