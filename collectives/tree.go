package collectives

import (
	"math/bits"

	"github.com/convoy/convoy/spmd"
)

// A tree is one rank's place in a binomial tree. The members are numbered from 0, and a member's position is its
// distance after the top one, counted round. The parent of a position is that position without its lowest bit.
// So each child heads the positions that follow those of the children before it.
type tree struct {
	parent   int // or spmd.NoRank
	children []int
}

// treeOf returns the place of member me, among n. The function gives a member's rank.
func treeOf(me, top, n int, rankOf func(member int) int) tree {
	position, place := (me-top+n)%n, tree{parent: spmd.NoRank}
	if position > 0 {
		place.parent = rankOf((position&(position-1) + top) % n)
	}
	for bit := range bits.TrailingZeros(uint(position)) {
		child := position + 1<<bit
		if child >= n {
			break
		}
		place.children = append(place.children, rankOf((child+top)%n))
	}
	return place
}

// leadersTree returns a leader's place in the tree of all nodes' leaders, whose top is the leader of root's node.
func leadersTree(t *spmd.Team, root int) tree {
	link, nodes := t.Link(), t.Nodes()
	return treeOf(link.NodeOf(t.Rank()), link.NodeOf(root), len(nodes), func(node int) int { return nodes[node][0] })
}

// pipelinesBetter reports whether MPI's algorithms beat a tree, whose top handles all the data once for each child.
func pipelinesBetter(t *spmd.Team, bytes int) bool { return len(t.Nodes()) > 4 && bytes > 256<<10 }
