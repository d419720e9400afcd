package ensemble

import (
	"context"
	"sync"

	"github.com/convoy/convoy/mlp/internal/ranks"
	"github.com/convoy/convoy/spmd"
)

// A Job is the training of an ensemble, as one rank sees it. Its members' reports have the type R,
// which must be one that a remote call can carry.
type Job[R any] struct {
	World  *spmd.Team
	Layout Layout
	Lanes  Lanes

	// Train is called on all ranks of a member's team. It may run beside other calls, on another goroutine.
	// It should return soon after ctx ends.
	Train func(ctx context.Context, m *Member[R]) error
	// Hear is called on rank 0's own goroutine, with each member's reports in order.
	Hear func(member int, report R) error
}

// A Member is one network's place in a job.
type Member[R any] struct {
	Number int // from 0
	Team   *spmd.Team

	pool *pool[R]
	turn *turn // nil on the rank's own goroutine
}

// Post queues a report for rank 0. Any goroutine may call it.
func (m *Member[R]) Post(report R) {
	m.pool.lock.Lock()
	defer m.pool.lock.Unlock()
	m.pool.outbox = append(m.pool.outbox, envelope[R]{m.Number, report})
}

// Yield lets reports travel, and other members take their turns.
// The first rank of the member's team calls it between steps, several times a second.
func (m *Member[R]) Yield() {
	if m.turn == nil {
		m.pool.tend()
	} else {
		m.turn.pass()
	}
}

type envelope[R any] struct {
	Member int
	Report R
}

// An event is what a rank tells another of the job as a whole.
type event int

const (
	stopping event = iota // from any rank to rank 0, and from it to all
	finished              // to rank 0: the sender has nothing more to report
	released              // from rank 0: it has heard everything
	eventCount
)

// A pool is a rank's state in a job. Only the rank's own goroutine uses it, except for what the lock guards.
type pool[R any] struct {
	Job[R]
	ctx     context.Context
	stop    context.CancelFunc
	reports *spmd.Function[[]envelope[R], struct{}]
	events  *spmd.Function[event, struct{}]

	inbox    []envelope[R]
	heard    [eventCount]int
	toldStop bool

	lock    sync.Mutex
	outbox  []envelope[R]
	failure error // the first
}

// Run trains the members, and returns when rank 0 has heard all their reports. When ctx ends on any rank, it ends for
// all members, and a team begins no more of them. It is collective. An error is one rank's, and must end the job.
func (j Job[R]) Run(ctx context.Context) error {
	p := &pool[R]{Job: j}
	p.ctx, p.stop = context.WithCancel(ctx)
	defer p.stop()
	p.reports = j.World.RegisterProcedure(func(reports []envelope[R]) { p.inbox = append(p.inbox, reports...) })
	p.events = j.World.RegisterProcedure(p.hearEvent)
	defer func() { p.Job = Job[R]{} }() // the world keeps its functions, but need not keep the members

	number := j.Layout.TeamOf(j.World.Rank())
	team := j.World
	if j.Layout.Size < j.World.Size() {
		team = j.World.Split(number, 0)
	}
	members := j.Layout.MembersOf(number)
	if j.Lanes.Open > 1 {
		p.trainInLanes(members)
	} else {
		p.trainInOrder(team, members)
	}
	p.awaitOthers()
	if p.failure != nil {
		return p.failure
	}
	j.World.Drain()
	if team != j.World {
		team.Free()
	}
	return nil
}

func (p *pool[R]) hearEvent(e event) {
	p.heard[e]++
	if e == stopping {
		p.stop()
	}
}

// fail notes an error, if there is one, and stops the members. Any goroutine may call it.
func (p *pool[R]) fail(err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if err != nil && p.failure == nil {
		p.failure = err
		p.stop()
	}
}

func (p *pool[R]) failed() bool {
	p.lock.Lock()
	defer p.lock.Unlock()
	return p.failure != nil
}

// trainInOrder trains members one after another. It always begins the first, so that a stop leaves a checkpoint.
func (p *pool[R]) trainInOrder(team *spmd.Team, members []int) {
	for _, number := range members {
		p.fail(p.Train(p.ctx, &Member[R]{Number: number, Team: team, pool: p}))
		p.tend()
		if p.failed() || !ranks.All(team, p.ctx.Err() == nil) {
			return
		}
	}
}

// tend sends the reports that are queued, passes on a stop, and on rank 0 hears the reports that have come.
func (p *pool[R]) tend() {
	p.lock.Lock()
	outbox := p.outbox
	p.outbox = nil
	p.lock.Unlock()
	if p.World.Rank() == 0 {
		p.inbox = append(p.inbox, outbox...)
	} else if outbox != nil {
		p.reports.Send(0, outbox)
	}
	if p.stopIsNews() {
		p.toldStop = true
		p.tell(stopping)
	}
	p.World.KeepAlive()
	inbox := p.inbox
	p.inbox = nil
	for _, e := range inbox {
		if !p.failed() {
			p.fail(p.Hear(e.Member, e.Report))
		}
	}
}

func (p *pool[R]) stopIsNews() bool { return !p.toldStop && p.ctx.Err() != nil }

// tell sends an event from rank 0 to the other ranks, or from another to rank 0.
func (p *pool[R]) tell(e event) {
	if p.World.Rank() > 0 {
		p.events.Send(0, e)
		return
	}
	for rank := 1; rank < p.World.Size(); rank++ {
		p.events.Send(rank, e)
	}
}

// awaitOthers returns when all ranks have finished, or at once if this one has failed.
// However long that takes, it is no stall while any member takes steps.
func (p *pool[R]) awaitOthers() {
	p.tend()
	if p.World.Rank() == 0 {
		p.await(finished, p.World.Size()-1)
	}
	if p.failed() {
		return
	}
	if p.World.Rank() == 0 {
		p.tell(released)
		return
	}
	p.tell(finished)
	p.await(released, 1)
}

// await tends the pool until it has heard an event so many times, and all the reports that came before.
func (p *pool[R]) await(e event, times int) {
	for !p.failed() && (p.heard[e] < times || p.inbox != nil) {
		p.World.Wait("the end of the other members", func() bool {
			return p.heard[e] >= times || p.inbox != nil || p.stopIsNews()
		})
		p.tend()
	}
}
