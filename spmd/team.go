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
	library       *mpi.Comm // for C code, once it is asked for
	context       uint32    // keeps its messages apart from other teams'
	mailbox       *mailbox
	rank          int
	members       []int   // their ranks in the job
	rankOf        []int32 // by rank in the job; -1 for one outside the team
	nodes         [][]int // the team's ranks, by node
	nodeOf        []int32 // by rank, its node's place in nodes
	parent        *Team
	node, leaders *Team
	link          Link
	resources     []*resource
	freed         bool
}

// A team's node and its leaders take the contexts after its own.
const (
	nodeContext = 1 + iota
	leadersContext
	contextsPerTeam
)

func (j *job) newTeam(comm *mpi.Comm, members []int, context uint32) *Team {
	t := &Team{job: j, comm: comm, context: context, members: members, rankOf: slices.Repeat([]int32{-1}, j.size)}
	for rank, member := range members {
		t.rankOf[member] = int32(rank)
	}
	t.rank = int(t.rankOf[j.rank])
	indexOf := map[int]int{}
	for rank, member := range members {
		index, known := indexOf[j.nodeOf[member]]
		if !known {
			index = len(t.nodes)
			t.nodes = append(t.nodes, nil)
			indexOf[j.nodeOf[member]] = index
		}
		t.nodes[index] = append(t.nodes[index], rank)
		t.nodeOf = append(t.nodeOf, int32(index))
	}
	t.node = t
	if len(t.nodes) > 1 {
		home := indexOf[j.nodeOf[j.rank]]
		t.node, t.leaders = t.subteam(home, t.nodes[home], context+nodeContext), t
	}
	if len(t.nodes) > 1 && len(t.nodes) < len(members) {
		var leaders []int
		for _, ranks := range t.nodes {
			leaders = append(leaders, ranks[0])
		}
		if t.node.rank > 0 {
			leaders = nil
		}
		t.leaders = t.subteam(min(t.node.rank, 1), leaders, context+leadersContext)
	}
	t.link = newLink(t)
	t.mailbox = j.mailbox(context)
	t.mailbox.team = t
	j.own(t.close)
	return t
}

func (t *Team) close() {
	if t.library != nil {
		t.library.Free()
	}
	t.freed = true
	t.job.lastMailbox = nil
	delete(t.job.mailboxes, t.context)
}

// subteam makes the team of the listed ranks, which all pass one colour. With no ranks it returns nil.
func (t *Team) subteam(colour int, ranks []int, context uint32) *Team {
	var comm *mpi.Comm
	if t.comm != nil {
		comm = t.comm.Split(colour, slices.Index(ranks, t.rank))
		t.job.own(comm.Free)
	}
	if len(ranks) == 0 {
		return nil
	}
	members := make([]int, len(ranks))
	for i, rank := range ranks {
		members[i] = t.members[rank]
	}
	part := t.job.newTeam(comm, members, context)
	part.parent = t
	return part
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
func (t *Team) Barrier() { t.link.Meet(call.New(call.Barrier)) }

// Split returns the team of the ranks that pass the same colour, ordered by key
// and then by rank in t. It is collective.
func (t *Team) Split(colour, key int) *Team {
	type choice struct {
		colour, key int
		context     uint32
	}
	j, c := t.job, call.New(call.Split)
	t.link.Begin(c)
	choices := exchangeValue(t, c, choice{colour, key, j.newestContext + contextsPerTeam})
	for _, choice := range choices {
		j.newestContext = max(j.newestContext, choice.context)
	}
	ranks := slices.DeleteFunc(count(t.Size()), func(rank int) bool { return choices[rank].colour != colour })
	lowest := ranks[0]
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(choices[a].key, choices[b].key) })

	var part *Team
	before := len(j.resources)
	j.block("Split", nobody, func() { part = t.subteam(lowest, ranks, j.newestContext) })
	part.resources = j.ownedSince(before)
	return part
}

// Free releases a team from [Team.Split], after its windows. It is collective, and optional unless teams are made
// in a loop. It does not wait: the team goes at the next collective call of one that it was split from.
func (t *Team) Free() {
	if t.resources == nil {
		panic("spmd: only a team from Split can be freed, and only once")
	}
	t.link.Check(call.FreeTeam)
	t.job.retired = append(t.job.retired, retiree{t, call.New(call.FreeTeam), t.resources})
	t.resources = nil
	t.freed, t.node.freed = true, true
}

// Communicator returns an MPI communicator of the team's ranks, for a C or Fortran library. It is a Fortran handle,
// which C turns into an MPI_Comm with MPI_Comm_f2c. Its messages never mix with the team's, and it lasts as long as
// the team. It is collective.
//
// Call the library from the rank's own goroutine. Remote calls and messages do not advance while it runs.
func (t *Team) Communicator() int {
	comm := t.mpi()
	t.link.Meet(call.New(call.Communicator))
	if t.library == nil {
		t.job.block("Communicator", nobody, func() { t.library = comm.DupForLibrary() })
	}
	return t.library.FortranHandle()
}

// checkUsable comes before any use of the team's messages or collectives.
func (t *Team) checkUsable() {
	t.job.checkCaller()
	if t.freed {
		panic("spmd: a team is used after Free, or after Run has returned")
	}
}

func (t *Team) checkRank(rank int) {
	if uint(rank) >= uint(len(t.members)) {
		panic(fmt.Sprintf("spmd: there is no rank %d in a team of %d", rank, len(t.members)))
	}
}
