package conformance

import (
	"math/rand/v2"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

var sparsePieces = []collectives.Piece{{Lo: 0, Hi: 40, Width: 3}, {Lo: 40, Hi: 50, Width: 1}, {Lo: 50, Hi: 90, Width: 32}, {Lo: 0, Hi: 1, Width: 100}}

// sparsePart is what a rank has of a piece in a round. Some ranks have nothing, and in some rounds all.
func sparsePart(round, rank, piece int) (rows collectives.Rows[float64]) {
	p, random := sparsePieces[piece], rand.New(rand.NewPCG(uint64(round), uint64(rank*9+piece)))
	density := []float64{0, 0.1, 0.5, 0.95, 1}[(round+rank)%5]
	for row := p.Lo; row < p.Hi && round%4 != 3; row++ {
		if random.Float64() < density {
			rows.Index, rows.Values = append(rows.Index, int32(row)), append(rows.Values, filled(p.Width, func(int) float64 { return float64(random.IntN(99)) })...)
		}
	}
	return rows
}

func sparseRounds(t *spmd.Team) {
	for _, sharded := range []bool{false, true} {
		s := collectives.NewSparseSlots[float64](t, sparsePieces, collectives.SparseOptions{Sharded: sharded})
		for round := range 10 {
			sparseRound(t, s, round)
		}
		s.Free()
	}
	sparseTraffic(t)
}

func sparseRound(t *spmd.Team, s *collectives.SparseSlots[float64], round int) {
	var full []int
	for piece := range sparsePieces {
		if sparsePart(round, t.Rank(), piece).Index != nil {
			full = append(full, piece)
		}
	}
	send := func() {
		for _, piece := range full {
			s.Send(piece, sparsePart(round, t.Rank(), piece))
		}
	}
	halves := []func(){send, func() { s.Announce(full, t.Rank()) }}
	early := (round/2 + t.Rank()) % 2
	halves[early]()
	if round%2 == 0 {
		t.Barrier()
	}
	halves[1-early]()
	checked := 0
	check := func(piece int, sum collectives.Rows[float64], samples int) {
		p := sparsePieces[piece]
		got, want := make([]float64, (p.Hi-p.Lo)*p.Width), make([]float64, (p.Hi-p.Lo)*p.Width)
		for rank := range t.Size() {
			part := sparsePart(round, rank, piece)
			for k, x := range part.Values {
				want[(int(part.Index[k/p.Width])-p.Lo)*p.Width+k%p.Width] += x
			}
		}
		sum.Scatter(got)
		expectEach(t, "a sparse sum", got, func(i int) float64 { return want[i] })
		expect(t, "the samples of a sparse round", samples, t.Size()*(t.Size()-1)/2)
		checked++
	}
	if node := t.Node(); round%3 == 1 {
		s.Deal(check)
		expect(t, "the pieces dealt", checked, (len(sparsePieces)+node.Size()-1-node.Rank())/node.Size())
		return
	}
	sums, samples := s.Sum()
	for piece := range sparsePieces {
		check(piece, sums[piece], samples)
	}
}

// sparseTraffic sends two rows of a large table.
func sparseTraffic(t *spmd.Team) {
	const rows = 1 << 16
	s := collectives.NewSparseSlots[int32](t, []collectives.Piece{{Hi: rows, Width: 16}}, collectives.SparseOptions{Most: 32})
	s.Send(0, collectives.Rows[int32]{Index: []int32{7, int32(rows - 1 - t.Rank())}, Values: filled(32, func(int) int32 { return 1 })})
	s.Announce([]int{0}, 1)
	sums, _ := s.Sum()
	expect(t, "rows in a sum", len(sums[0].Index), 1+t.Size())
	expect(t, "a row that all ranks have", sums[0].Values[0], int32(t.Size()))
	expect(t, "whether the bytes sent follow the rows", s.BytesSent() <= 256*t.Size()*len(t.Nodes()), true)
	s.Free()
}
