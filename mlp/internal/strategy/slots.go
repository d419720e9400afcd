package strategy

import (
	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// slots runs the slot protocol with the weights as its result. A piece's owner sums the piece and applies the step.
// The owner is rank 0, or a rank of each node in turn if the plan is sharded.
type slots[T simd.Float] struct {
	Env[T]
	cuts  []int
	slots *collectives.Slots[T]
	// master has rank 0's weights if it updates them all, and the result is then a copy. A core that reads
	// a cache line takes it out of rank 0's cache, and rank 0 needs each line twice more.
	master []T
	// shared has a sharded node's moments, of which each rank uses its own pieces.
	shared *nodeParameters[T]
	bf16   *spmd.Window[simd.BF16] // see shareCopy
	total  *total[T]               // when clipping, until the norm is known

	step    *Step
	squares [1]float64
	halted  bool
}

var slotsTraits = Traits{
	Bytes:         slotsBytes,
	RootShare:     updatingRootShare,
	ShardsWeights: true,
}

// slotsBytes counts the weights and moments, a slot for each other rank of the node, and one more array: rank 0's own
// copy, or all of a sharded node's slots for other nodes. Rank 0 alone has a whole slot for each of those.
func slotsBytes(p *plan.Plan, s Sizes) int {
	arrays := 1 + p.Moments() + s.NodeRanks
	if !p.Sharded {
		arrays += p.Cluster.Nodes - 1
	}
	return arrays * s.Array
}

// updatingRootShare returns the share of a batch that makes rank 0, which also updates, as quick as the others.
func updatingRootShare(p *plan.Plan, samples int) float64 {
	size, n := float64(p.Sharers(samples)), float64(samples)
	if p.Sharded {
		return 1 / size
	}
	parts := min(size, float64(p.Cluster.NodeRanks()+p.Cluster.Nodes-1))
	update := 6 + 2*float64(p.Moments()) + 2*parts // its cost, in samples
	if p.LoRARank > 0 {
		update = 0
	}
	return max(0, (n-update*(size-1))/size) / n
}

func newSlots[T simd.Float](e Env[T]) Strategy[T] {
	s := &slots[T]{Env: e, cuts: e.cut()}
	s.slots = e.allocateSlots(s.cuts)
	if e.Plan.Clips() && s.updates() {
		s.total = newTotal(simd.Alloc[T](e.Device.Layout.Size))
	}
	if e.Device.Options.BF16.Layers != nil && e.Plan.Cluster.Nodes == 1 && e.Team.Size() > 1 {
		s.shareCopy()
	}
	if e.Plan.Sharded {
		s.shared = newNodeParameters(e, s.slots.Result())
	} else if e.Team.Rank() == 0 && s.bf16 == nil {
		s.master = simd.Alloc[T](e.Device.Layout.Size)
	}
	return s
}

// updates reports whether the rank applies the optimiser to any weights.
func (s *slots[T]) updates() bool { return s.Team.Rank() == 0 || s.Plan.Sharded }

func (s *slots[T]) Parameters() simd.State[T] {
	switch {
	case s.master != nil:
		return WithMoments(s.master, s.Plan.Moments())
	case s.shared != nil:
		return s.shared.state
	case s.Team.Rank() == 0:
		return WithMoments(s.slots.Result(), s.Plan.Moments())
	}
	return simd.State[T]{W: s.slots.Result()}
}

func (s *slots[T]) Borrows() (weights, moments bool) {
	borrows := s.Team.Node().Rank() > 0
	return borrows, borrows
}

func (s *slots[T]) Begin() {
	s.mirror(0, s.Device.Layout.Size)
	if s.bf16 != nil && s.Team.Rank() == 0 {
		cpu.FillCopy(s.Device.Options.BF16, s.Device.Layout, s.slots.Result())
	}
}

func (s *slots[T]) Await(n int)    { s.slots.Await(n) }
func (s *slots[T]) BytesSent() int { return 0 }

func (s *slots[T]) Free() {
	if s.shared != nil {
		s.shared.window.Free()
	}
	if s.bf16 != nil {
		s.bf16.Free()
	}
	s.slots.Free()
}

// mirror copies a range of the master weights to where the other ranks read them.
func (s *slots[T]) mirror(lo, hi int) {
	if s.master != nil {
		simd.Copy(simd.As[byte](s.slots.Result()[lo:hi]), simd.As[byte](s.master[lo:hi]))
	}
}

func (s *slots[T]) Round(step *Step) {
	s.step = step
	s.squares[0] = 0
	s.slots.Round(s.contribution(step), s)
	if s.total != nil {
		s.applyClipped()
	}
}

// Consume implements [collectives.Contributor].
func (s *slots[T]) Consume(piece, lo, hi int, parts [][]T, samples int) {
	if samples != s.step.Samples {
		s.halted = true
	}
	if s.total == nil {
		s.apply(piece, lo, hi, parts)
	} else if !s.halted {
		s.squares[0] += s.total.add(&s.Env, lo, hi, parts)
	}
}

func (s *slots[T]) applyClipped() {
	if s.Plan.Sharded {
		collectives.Allreduce(s.Team, s.squares[:], s.squares[:], spmd.Sum)
	}
	if !s.clip(s.step, s.squares[0]) {
		s.halted = true
	}
	for piece, hi := range s.cuts[1:] {
		if s.slots.Owns(piece) {
			lo := s.cuts[piece]
			s.apply(piece, lo, hi, s.total.part(lo, hi))
		}
	}
}

func (s *slots[T]) apply(piece, lo, hi int, parts [][]T) {
	if !s.halted {
		s.Clock.Enter(metrics.Computing)
		s.Device.Update(&s.step.Update, lo, hi, parts)
		s.Clock.Enter(metrics.Communicating)
	}
	s.mirror(lo, hi)
	s.slots.Publish(piece)
}

func (s *slots[T]) Collect() {
	if !s.Plan.Sharded {
		return
	}
	for piece, hi := range s.cuts[1:] {
		owner := s.slots.Owner(piece)
		if s.Team.Link().NodeOf(owner) == 0 {
			continue
		}
		for _, moment := range s.moments() {
			ranks.PassToRoot(s.Team, owner, moment[s.cuts[piece]:hi])
		}
	}
}
