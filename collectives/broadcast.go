package collectives

import (
	"slices"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/spmd"
)

// Broadcast copies root's data over every other rank's.
func Broadcast[T any](t *spmd.Team, data []T, root int) {
	c := describe[T](t, call.Broadcast, len(data), root)
	t.Link().Begin(c)
	broadcast(t, c, root, simd.As[byte](data))
}

// broadcast goes through root's node, then among the nodes' leaders, and then through the other nodes.
func broadcast(t *spmd.Team, c call.Call, root int, data []byte) {
	if onOneNode(t) {
		broadcastOnNode(t, c, root, data)
		return
	}
	link := t.Link()
	round, home := link.OneWayRound(), link.NodeOf(root)
	atHome := link.NodeOf(t.Rank()) == home
	if atHome {
		broadcastOnNode(t.Node(), c, slices.Index(t.Nodes()[home], root), data)
	}
	switch {
	case link.Leaders() == nil:
	case pipelinesBetter(t, len(data)):
		callMPI(link.Leaders(), c.As(call.Broadcast), home, data, nil) // c may be a reduction that ends with one
	default:
		place := leadersTree(t, root)
		slices.Reverse(place.children) // the one with most below it first
		round.Relay(data, place.parent, place.children).Wait()
	}
	if !atHome {
		broadcastOnNode(t.Node(), c, 0, data)
	}
}

func broadcastOnNode(node *spmd.Team, c call.Call, root int, data []byte) {
	if node.Size() == 1 {
		return
	}
	link := node.Link()
	eachChunk(len(data), pipelineChunk(len(data)), func(lo, hi int) {
		if node.Rank() == root {
			link.Exchange(c, simd.Copy(link.Outbox(hi-lo), data[lo:hi]))
		} else {
			simd.Copy(data[lo:hi], link.Exchange(c, 0)[root])
		}
	})
}

// BroadcastAsync starts a [Broadcast]. Ranks start it in order with the team's other
// collectives. It advances while they are in this package or in package spmd.
func BroadcastAsync[T any](t *spmd.Team, data []T, root int) spmd.Future {
	link, nodes := t.Link(), t.Nodes()
	round := link.BeginAsync(describe[T](t, call.BroadcastAsync, len(data), root))
	// One rank of each node is in a tree between the nodes, and heads another within its node.
	headOf := func(node int) int {
		if node == link.NodeOf(root) {
			return root
		}
		return nodes[node][0]
	}
	node := link.NodeOf(t.Rank())
	ranks := nodes[node]
	place := treeOf(t.Node().Rank(), slices.Index(ranks, headOf(node)), len(ranks), func(i int) int { return ranks[i] })
	if t.Rank() == headOf(node) {
		between := treeOf(node, link.NodeOf(root), len(nodes), headOf)
		place = tree{between.parent, append(place.children, between.children...)}
	}
	slices.Reverse(place.children)
	return round.Relay(simd.As[byte](data), place.parent, place.children)
}
