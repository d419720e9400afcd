// Package ensemble trains several networks side by side: on teams of ranks, and on the threads of a rank.
// It knows nothing of training. It deals out the members, carries their reports to rank 0, and spreads a stop.
package ensemble

// A Request is all that a layout depends on.
type Request struct {
	Members, Ranks int
	// Servers is the number of a team's ranks that take no samples. A team needs one more than that.
	Servers int
	// OneTeam says that a member needs all the ranks.
	OneTeam bool
	// GPUs says that every rank has one, except rank 0 if there are others.
	GPUs bool
}

// A Layout divides the ranks into teams, which take the members in turn. Teams are as many, and so as small, as they
// can be: ranks that train different members exchange nothing, and a member on one rank has the same bytes anywhere.
// They are of one size, since the run waits for the slowest. Any ranks that are left over stay idle.
type Layout struct {
	Request
	Teams, Size int

	first int // the first rank that is in a team
}

// NoTeam is that of a rank which trains no member.
const NoTeam = -1

// NewLayout returns the layout for a request.
func NewLayout(r Request) Layout {
	l := Layout{Request: r, Teams: min(r.Members, r.Ranks)}
	switch {
	case r.OneTeam:
		l.Teams = 1
	case r.Servers > 0:
		l.Teams = min(r.Members, r.Ranks/(r.Servers+1))
	case r.GPUs && r.Ranks > 1 && r.Ranks < 3*r.Members: // a team of two would use no more GPUs than one rank does
		return Layout{Request: r, Teams: min(r.Members, r.Ranks-1), Size: 1, first: 1}
	}
	l.Size = r.Ranks / l.Teams
	return l
}

// FirstOf returns a team's first rank. The others follow it.
func (l Layout) FirstOf(team int) int { return l.first + team*l.Size }

// TeamOf returns a rank's team, or [NoTeam].
func (l Layout) TeamOf(rank int) int {
	if rank < l.first || rank >= l.FirstOf(l.Teams) {
		return NoTeam
	}
	return (rank - l.first) / l.Size
}

// Spare returns the number of ranks that come after the last team.
func (l Layout) Spare() int { return l.Ranks - l.FirstOf(l.Teams) }

// MembersOf returns those that a team trains, in order.
func (l Layout) MembersOf(team int) (members []int) {
	for member := team; team != NoTeam && member < l.Members; member += l.Teams {
		members = append(members, member)
	}
	return members
}

// Lanes say how a rank shares its threads among its members.
type Lanes struct {
	// Open members are under way at once, and Running of them compute at any moment, each on Threads threads.
	Open, Running, Threads int
}

// LanesOf returns those of a rank that has so many threads, and memory for so many members at once.
//
// More members are open than run, and they take turns. They then end at about the same time, whereas
// five members that followed each other on two cores would leave one idle for the last third of the run.
func (l Layout) LanesOf(rank, threads, fitting int) Lanes {
	const openPerThread = 3
	team := l.TeamOf(rank)
	if team == NoTeam || l.Size > 1 || l.OneTeam || l.GPUs || threads == 1 {
		return Lanes{Open: 1, Running: 1, Threads: threads}
	}
	most := min(len(l.MembersOf(0)), max(fitting, 1), openPerThread*threads) // so that all members have equal threads
	open := min(len(l.MembersOf(team)), most)
	return Lanes{Open: open, Running: min(open, threads), Threads: max(threads/most, 1)}
}
