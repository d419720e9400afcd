package spmd

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/internal/call"
	"github.com/convoy/convoy/spmd/internal/mpi"
)

// A Team is an ordered group of ranks, numbered from 0.
type Team struct {
	job           *job
	comm          *mpi.Comm // nil when ranks are goroutines
	rank          int
	members       []int   // their ranks in the job
	nodes         [][]int // the team's ranks, by node
	node, leaders *Team
	link          Link
	resources     []*resource
}

func (j *job) newTeam(comm *mpi.Comm, members []int) *Team {
	t := &Team{job: j, comm: comm, members: members, rank: slices.Index(members, j.rank)}
	indexOf := map[int]int{}
	for rank, member := range members {
		index, known := indexOf[j.nodeOf[member]]
		if !known {
			index, t.nodes = len(t.nodes), append(t.nodes, nil)
			indexOf[j.nodeOf[member]] = index
		}
		t.nodes[index] = append(t.nodes[index], rank)
	}
	t.node = t
	if len(t.nodes) > 1 {
		home := indexOf[j.nodeOf[j.rank]]
		t.node, t.leaders = t.subteam(home, t.nodes[home]), t
	}
	if len(t.nodes) > 1 && len(t.nodes) < len(members) {
		var leaders []int
		for _, ranks := range t.nodes {
			leaders = append(leaders, ranks[0])
		}
		if t.node.rank > 0 {
			leaders = nil
		}
		t.leaders = t.subteam(min(t.node.rank, 1), leaders)
	}
	t.link = newLink(t)
	return t
}

// subteam makes the team of the listed ranks, which all pass one colour. With no ranks it returns nil.
func (t *Team) subteam(colour int, ranks []int) *Team {
	comm := t.mpi().Split(colour, slices.Index(ranks, t.rank))
	t.job.own(comm.Free)
	if len(ranks) == 0 {
		return nil
	}
	members := make([]int, len(ranks))
	for i, rank := range ranks {
		members[i] = t.members[rank]
	}
	return t.job.newTeam(comm, members)
}

func (t *Team) mpi() *mpi.Comm {
	if t.comm == nil {
		panic("spmd: this operation needs MPI, which RunGoroutines lacks")
	}
	return t.comm
}

// Rank returns the caller's number in the team.
func (t *Team) Rank() int { return t.rank }

// Size returns the number of ranks.
func (t *Team) Size() int { return len(t.members) }

// Node returns the team of those of t's ranks that share memory with the caller.
func (t *Team) Node() *Team { return t.node }

// Nodes lists t's ranks node by node, in ascending order. Do not change the lists.
func (t *Team) Nodes() [][]int { return t.nodes }

// Cores returns how many threads the caller can run without slowing other ranks:
// its share of the cores it is bound to, within the cgroup's quota, and at least 1.
func (t *Team) Cores() int { return t.job.host.cores }

// Crowded reports whether the caller has less than a core to itself.
func (t *Team) Crowded() bool { return t.job.host.crowded }

// Barrier returns when all ranks have called it. Their completed puts and their
// writes to local window memory are then visible to all. It is collective.
func (t *Team) Barrier() { t.link.Exchange(call.Call{Kind: call.Barrier}, 0) }

// Split returns the team of the ranks that pass the same colour, ordered by key
// and then by rank in t. It is collective.
func (t *Team) Split(colour, key int) *Team {
	type choice struct{ colour, key int }
	choices := exchangeValue(t, call.Call{Kind: call.Split}, choice{colour, key})
	ranks := slices.DeleteFunc(count(t.Size()), func(rank int) bool { return choices[rank].colour != colour })
	lowest := ranks[0]
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(choices[a].key, choices[b].key) })

	var part *Team
	before := len(t.job.resources)
	t.job.block("Split", nobody, func() { part = t.subteam(lowest, ranks) })
	part.resources = t.job.ownedSince(before)
	return part
}

// Free releases a team from [Team.Split], after its windows. It is collective,
// and optional unless teams are made in a loop.
func (t *Team) Free() {
	if t.resources == nil {
		panic("spmd: only a team from Split can be freed, and only once")
	}
	t.link.Exchange(call.Call{Kind: call.FreeTeam}, 0)
	t.job.block("Team.Free", nobody, func() { t.job.release(t.resources...) })
	t.resources, t.link = nil, Link{}
}

func (t *Team) checkRank(rank int) {
	if uint(rank) >= uint(len(t.members)) {
		panic(fmt.Sprintf("spmd: there is no rank %d in a team of %d", rank, len(t.members)))
	}
}
