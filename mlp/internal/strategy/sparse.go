package strategy

import (
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// sparse sums a table's gradient as rows, and the other layers' in the same round. Even a row with no gradient
// may change, so weights are never sent: each GPU, or each node's CPUs together, update their own.
type sparse[T simd.Float] struct {
	replica[T]
	shared *nodeParameters[T] // on CPUs
	slots  *collectives.SparseSlots[T]

	// The table's pieces come first, and then a piece of one row between each two of the dense layers' cuts.
	pieces      []collectives.Piece
	tablePieces int
	cuts        []int

	step     *Step
	updating bool // the node's other ranks may still be at their pieces
	halted   bool

	// These are kept so that a step allocates nothing.
	gradient, scratch []T
	sent              []int // pieces
	rows              [1]simd.Rows[T]
	parts             [1][]T
	visit             func(piece int, sum simd.Rows[T], samples int) // applyPiece
	unit              *simd.Unit[T]
}

var sparseTraits = Traits{Bytes: sparseBytes}

// sparseBytes counts, on CPUs, the node's parameters, the rows that are sent, and their sum.
func sparseBytes(p *plan.Plan, s Sizes) int {
	if p.Cluster.GPUs {
		return replicaBytes(p, s)
	}
	sent := mostSent(p, s.Layout) * p.Element.Size()
	return nodeParameterBytes(p, s) + (s.NodeRanks-1)*sent + min(s.NodeRanks*sent, s.Array)
}

// mostSent returns the most values in any rank's gradient.
func mostSent(p *plan.Plan, layout *kernels.Layout) int {
	samples := p.LargestBatch
	if !p.Balance && !p.SharesFollowLanes() {
		samples = samples/max(p.Cluster.Ranks-1, 1) + 1
	}
	lists := p.Data.Lists
	entries := min(samples*lists.Longest, lists.Entries)
	if p.BatchTokens > 0 {
		entries = min(entries, max(p.BatchTokens, lists.Longest))
	}
	table := layout.Table()
	return p.Net.MostTouched(p.Net.EmbeddingBag.Bags*entries)*table.Stride + layout.Size - table.End()
}

func newSparse[T simd.Float](e Env[T]) Strategy[T] {
	layout := e.Device.Layout
	s := &sparse[T]{
		Env:      e,
		unit:     simd.NewUnit[T](simd.InUse()),
		gradient: simd.Alloc[T](layout.Size - layout.Table().End()),
	}
	if e.Plan.Cluster.GPUs {
		s.cuts = layout.CutDense(layout.Size)
	} else {
		s.cuts = layout.CutDense(1 << 15)
		s.shared = newNodeParameters(e, nil)
	}
	s.listPieces()
	options := collectives.SparseOptions{Sharded: e.Plan.Sharded, Most: mostSent(e.Plan, layout)}
	s.slots = collectives.NewSparseSlots[T](e.Team, s.pieces, options)
	s.slots.OnWait = e.Clock.Wait
	s.visit = s.applyPiece
	return s
}

func (s *sparse[T]) listPieces() {
	table := s.Device.Layout.Table()
	if !slices.Contains(s.Plan.Frozen, 0) {
		// Ranks take pieces in turn, and the rows in use lie together, so there are many.
		owners := max(s.Plan.Cluster.NodeRanks(), s.Plan.Cluster.Nodes)
		bySize := max(table.End()>>16, owners)
		byUse := s.Plan.MostTouched(s.Plan.LargestBatch)/16 + owners
		s.tablePieces = min(table.Rows, bySize, byUse, 256)
	}
	for i := range s.tablePieces {
		lo := table.Rows * i / s.tablePieces
		hi := table.Rows * (i + 1) / s.tablePieces
		s.pieces = append(s.pieces, collectives.Piece{Lo: lo, Hi: hi, Width: table.Stride})
	}
	for i, hi := range s.cuts[1:] {
		s.pieces = append(s.pieces, collectives.Piece{Hi: 1, Width: hi - s.cuts[i]})
	}
	if len(s.pieces) == 0 { // a frozen table, and nothing else
		s.pieces = []collectives.Piece{{Hi: 1, Width: 1}}
	}
}

func (s *sparse[T]) Parameters() simd.State[T] {
	if s.shared == nil {
		return s.replica.Parameters()
	}
	return s.shared.state
}

func (s *sparse[T]) Borrows() (weights, moments bool) {
	borrows := s.shared != nil && s.shared.borrowed()
	return borrows, borrows
}

// Await waits for the node's other ranks to finish their pieces.
func (s *sparse[T]) Await(int) {
	if s.updating {
		s.Clock.Barrier(s.Team.Node())
		s.updating = false
	}
}

func (s *sparse[T]) Round(step *Step) {
	s.step = step
	s.Await(0)
	s.Clock.Enter(metrics.Computing) // a GPU may still be at it
	s.sent = s.sent[:0]
	samples := s.contribution(step)
	if samples > 0 {
		s.sendGradient()
	}
	s.Clock.Enter(metrics.Communicating)
	s.slots.Announce(s.sent, samples)
	if s.shared != nil && !s.Plan.Clips() {
		s.slots.Deal(s.visit)
	} else {
		s.applyAll(s.slots.Sum())
	}
	s.updating = s.shared != nil
}

var onlyRow = []int32{0}

func (s *sparse[T]) sendGradient() {
	gradient := s.Device.TableGradient()
	for i, hi := range s.cuts[1:] {
		part := s.gradient[s.cuts[i]-s.cuts[0] : hi-s.cuts[0]]
		s.Produce(part, s.cuts[i], hi)
		s.send(s.tablePieces+i, simd.Rows[T]{Index: onlyRow, Values: part})
	}
	for i, p := range s.pieces[:s.tablePieces] {
		if rows := gradient.Within(p.Lo, p.Hi); len(rows.Index) > 0 {
			s.send(i, rows)
		}
	}
}

func (s *sparse[T]) send(piece int, rows simd.Rows[T]) {
	s.Clock.Enter(metrics.Communicating)
	s.slots.Send(piece, rows)
	s.sent = append(s.sent, piece)
}

func (s *sparse[T]) squares(sums []simd.Rows[T]) (total float64) {
	for _, sum := range sums {
		if n := len(sum.Values); n > 0 {
			s.scratch = slices.Grow(s.scratch[:0], n)
			s.parts[0] = sum.Values
			total += s.unit.Reduce(s.scratch[:n], s.parts[:], 0)
		}
	}
	return total
}

// applyAll applies the rank's part of a step, given the sums of all pieces.
func (s *sparse[T]) applyAll(sums []simd.Rows[T], samples int) {
	s.Clock.Enter(metrics.Computing)
	if samples != s.step.Samples {
		s.halted = true
	}
	if !s.halted && s.Plan.Clips() {
		s.halted = !s.clip(s.step, s.squares(sums))
	}
	if s.halted || s.Device.Idle() {
		return
	}
	first, stride := s.Team.Node().Rank(), s.Team.Node().Size()
	if s.shared == nil { // a GPU takes the whole table at once
		first, stride = s.tablePieces, 1
		if s.tablePieces > 0 {
			s.Device.UpdateTable(&s.step.Update, sums[:s.tablePieces])
		}
	}
	for piece := first; piece < len(sums); piece += stride {
		s.applyPiece(piece, sums[piece], samples)
	}
}

func (s *sparse[T]) applyPiece(piece int, sum simd.Rows[T], samples int) {
	s.Clock.Enter(metrics.Computing)
	cut := piece - s.tablePieces
	switch {
	case s.halted || samples != s.step.Samples:
		s.halted = true
	case cut < 0:
		s.rows[0] = sum
		s.Device.UpdateTable(&s.step.Update, s.rows[:])
	case cut < len(s.cuts)-1:
		s.parts[0] = sum.Values
		s.Device.Update(&s.step.Update, s.cuts[cut], s.cuts[cut+1], s.parts[:])
	}
	s.Clock.Enter(metrics.Communicating)
}

func (s *sparse[T]) BytesSent() int { return s.slots.BytesSent() }

func (s *sparse[T]) Free() {
	s.slots.Free()
	if s.shared != nil {
		s.shared.window.Free()
	}
}
