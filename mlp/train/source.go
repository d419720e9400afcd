package train

import (
	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A source gives a rank its rows of each synchronous step, from where the trainer's state says.
type source interface {
	// prepare comes before each stretch. It is collective.
	prepare() error
	// hasStep reports whether another step can come before the next sync point.
	hasStep() bool
	// next returns the rank's part of the next batch, which lasts until the next call.
	next() portion
}

// A portion is a rank's own rows in a batch.
type portion struct {
	samples  *kernels.Samples
	rows     kernels.Batch
	own, all int
}

// A loadedSource is a training set in memory. The samples seen say where a run is in it.
type loadedSource[T simd.Float] struct {
	*trainer[T]
	order sampler.Order
	at    int // in the epoch
}

func (s *loadedSource[T]) prepare() error {
	rows := s.schedule.Rows
	s.at = s.state.Samples % rows
	s.order = s.orderOf(s.state.Samples/rows, s.at)
	return nil
}

func (s *loadedSource[T]) hasStep() bool { return s.at < s.schedule.Rows }

func (s *loadedSource[T]) next() portion {
	s.order.Start = s.at
	all := s.batchAt(&s.order)
	lo, hi := s.shares.Of(all)
	if hi > lo {
		s.order.Start = s.at + lo
		s.order.Foresee(all)
	}
	s.at += all
	return portion{samples: &s.data.Train.Samples, rows: &s.order, own: hi - lo, all: all}
}

// A streamedSource is the windows of a stream. A stretch ends with its window.
type streamedSource[T simd.Float] struct {
	*trainer[T]
	hand sampler.Hand
}

func (s *streamedSource[T]) prepare() error { return s.loadWindow() }

func (s *streamedSource[T]) hasStep() bool { return s.stream.Has(s.state.Place) }

func (s *streamedSource[T]) next() portion {
	at := &s.state.Place
	s.hand = s.stream.Deal.Hand(at.Column, s.schedule.Batch)
	all := s.hand.Samples()
	lo, hi := s.shares.Of(all)
	if !s.stream.AllLanes {
		lo, hi = s.stream.Share(&s.hand)
	}
	s.hand.Start = lo
	s.stream.Advance(at, s.hand.Columns)
	return portion{samples: s.stream.Samples(), rows: &s.hand, own: hi - lo, all: all}
}
