package collectives

import (
	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// NeighbourExchange trades halos with the caller's neighbours in a grid. Both dst and src have two slices for
// each axis: the first for the neighbour at the lower coordinate, and the second for the one at the higher.
// It sends each slice of src to its neighbour, and fills each slice of dst from that neighbour, which must send
// exactly as many elements. Past the end of an axis that is not periodic, both slices are left alone.
func NeighbourExchange[T any](g *spmd.Grid, dst, src [][]T) {
	const kind = call.NeighbourExchange
	checkLength(kind, "dst", len(dst), 2*len(g.Axes()))
	checkLength(kind, "src", len(src), 2*len(g.Axes()))
	for _, halo := range dst {
		for _, edge := range src {
			checkApart(kind, halo, edge)
		}
	}
	link := g.Link()
	link.Begin(call.Of[T](kind, 0, 0))
	round := link.Round()
	// Each shift is a send one way and a receive from the other, which pairs them even if both neighbours are one rank.
	for side := range src {
		axis, step := side/2, 2*(side%2)-1
		if from := g.Neighbour(axis, -step); from != spmd.NoRank {
			link.Pending.Add(round.Receive(from, simd.As[byte](dst[side^1]), sizeOf[T]()))
		}
		if to := g.Neighbour(axis, step); to != spmd.NoRank {
			link.Pending.Add(round.Send(to, simd.As[byte](src[side])))
		}
	}
	link.Pending.Wait()
}
