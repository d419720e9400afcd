package strategy

import (
	"slices"

	"github.com/convoy/convoy/mlp/internal/batch"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// Shares divide each batch among the ranks.
type Shares struct {
	// Balanced has every rank's share with --balance, and is otherwise nil.
	Balanced batch.Shares

	plan      *plan.Plan
	traits    Traits
	rank      int
	fullBatch int
	sharers   int     // the ranks from 0 on that have a share
	root      float64 // rank 0's share
}

// NewShares returns a rank's view of the shares of a plan's first batch.
func NewShares(p *plan.Plan, traits Traits, rank int) *Shares {
	s := &Shares{plan: p, traits: traits, rank: rank}
	s.SetBatch(p.Schedule.FullBatch())
	if others := p.Cluster.Ranks - 1; p.Balance && !traits.OneDevice && others > 0 {
		root := s.rootShare(p.LargestBatch)
		s.Balanced = append(batch.Shares{root}, slices.Repeat([]float64{(1 - root) / float64(others)}, others)...)
	}
	return s
}

// SetBatch follows a change in the size of a full batch.
func (s *Shares) SetBatch(samples int) {
	s.fullBatch = samples
	s.sharers = s.plan.Sharers(samples)
	s.root = s.rootShare(samples)
}

func (s *Shares) rootShare(samples int) float64 {
	sharers := s.plan.Sharers(samples)
	switch {
	case s.plan.DedicatedRoot:
		return 0
	case sharers == 1:
		return 1
	case s.traits.RootShare != nil:
		return s.traits.RootShare(s.plan, samples)
	}
	return 1 / float64(sharers)
}

// Of returns the rank's samples in a batch of n.
func (s *Shares) Of(n int) (lo, hi int) {
	switch {
	case s.traits.WholeBatch:
		return 0, n
	case s.Balanced != nil:
		return s.Balanced.Of(s.rank, n)
	}
	root := int(s.root*float64(n) + 0.5)
	if s.rank == 0 {
		return 0, root
	}
	if s.rank >= s.sharers {
		return n, n
	}
	lo, hi = ranks.EvenShare(n-root, s.rank-1, s.sharers-1)
	return root + lo, root + hi
}

// Own returns the number of the rank's samples in a full batch. No smaller batch gives it more.
func (s *Shares) Own() int {
	lo, hi := s.Of(s.fullBatch)
	return hi - lo
}

// CapacityAt returns what [Shares.Capacity] would be with another full batch.
func (s *Shares) CapacityAt(samples int) int {
	other := *s
	other.SetBatch(samples)
	return other.Capacity()
}

// Capacity returns the samples that the rank's device should take at once.
func (s *Shares) Capacity() int {
	if s.plan.Asynchronous && s.rank > 0 {
		return s.fullBatch
	}
	own := s.Own()
	if s.plan.BatchTokens > 0 || s.Balanced != nil || s.plan.SharesFollowLanes() {
		own += own/4 + 8 // so that most steps fit, though their shares vary
	}
	return max(own, 1)
}
