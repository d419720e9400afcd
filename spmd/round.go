package spmd

import (
	"fmt"

	"github.com/convoy/convoy/internal/call"
)

// A team's collectives are numbered, and each is a round. A round that goes by messages has no exchange in which
// ranks compare their calls. Instead each message carries its round and call, which the receiver compares with
// its own: at once if it has begun that round, and otherwise when it does. A rank that waits long for a message
// sends the silent rank a notice, which is compared in the same way.
const (
	historyRounds = 64
	// mostOneWay bounds how many rounds a sender gets ahead of its receivers.
	mostOneWay = historyRounds / 2
	// roundMask keeps the number of a round apart from AnyTag.
	roundMask = 1<<31 - 1
)

// Begin starts a collective that blocks. Every one calls it first.
func (l *Link) Begin(c call.Call) {
	l.Check(c.Kind())
	if len(l.team.job.retired) > 0 {
		l.team.reclaim()
	}
	l.enter(c)
}

// Meet is a whole collective that moves no data.
func (l *Link) Meet(c call.Call) {
	l.Begin(c)
	l.Agree(c)
}

// Check refuses a collective where the caller may not make one.
func (l *Link) Check(kind call.Kind) {
	l.team.checkUsable()
	if l.team.job.inCallback {
		panic(fmt.Sprintf("spmd: a registered function or a callback calls %v, which is collective", kind))
	}
}

func (l *Link) enter(c call.Call) {
	l.round = (l.round + 1) & roundMask
	l.history[l.round%historyRounds] = c
	early := &l.team.mailbox.collective.unexpected
	for i := 0; i < early.len(); i++ {
		a := &early.all()[i]
		if uint32(a.tag) == l.round && l.audit(a.from, &a.header) && a.kind == noticeFrame {
			early.remove(i)
			i--
		}
	}
}

// audit ends the job if a frame's call is not the caller's in that round. It reports false for a round yet to come.
func (l *Link) audit(from int, h *header) bool {
	switch age := (l.round - uint32(h.tag)) & roundMask; {
	case age > roundMask/2:
		return false
	case age < historyRounds:
		if mine := l.history[uint32(h.tag)%historyRounds]; mine != h.call {
			l.team.job.disagree(mine, from, h.call)
		}
	case h.kind != noticeFrame:
		l.team.job.failOnStray(from, h)
	}
	return true
}

func (j *job) disagree(mine call.Call, rank int, theirs call.Call) {
	j.fail(fmt.Errorf("ranks disagree: rank %d is at %v, but rank %d is at %v", j.rank, mine, rank, theirs))
}

func (j *job) failOnStray(from int, h *header) {
	j.fail(fmt.Errorf("ranks disagree: rank %d called %v, but rank %d did not", from, h.call, j.rank))
}

// checkNoStrays ends the job if a collective's message is left when no more can come.
func (j *job) checkNoStrays() {
	for _, m := range j.mailboxes {
		for _, a := range m.collective.unexpected.all() {
			if a.kind != noticeFrame {
				j.failOnStray(a.from, &a.header)
			}
		}
	}
}

// A Round sends and receives the messages of one collective.
type Round struct {
	team   *Team
	number int32
	call   call.Call
}

// Round returns the round that [Link.Begin] started.
func (l *Link) Round() Round {
	return Round{l.team, int32(l.round), l.history[l.round%historyRounds]}
}

// OneWayRound is [Link.Round] for a collective in which a rank may hear from nobody. All ranks call it alike.
func (l *Link) OneWayRound() Round {
	r := l.Round()
	l.team.job.noteProgress()
	l.oneWay++
	if l.oneWay >= mostOneWay {
		l.Agree(r.call)
	}
	return r
}

// BeginAsync starts a collective that does not block.
func (l *Link) BeginAsync(c call.Call) Round {
	l.Check(c.Kind())
	l.enter(c)
	return l.Round()
}

func (r *Round) header() header { return header{call: r.call, context: r.team.context, tag: r.number} }

// Send starts to send data to a rank.
func (r *Round) Send(to int, data []byte) Future {
	h := r.header()
	return r.team.job.startSend(r.call.Kind().String(), r.team.members[to], &h, data, false)
}

// SendAndWait is Send for a rank that has nothing else to do.
func (r *Round) SendAndWait(to int, data []byte) {
	h := r.header()
	r.team.job.startSend(r.call.Kind().String(), r.team.members[to], &h, data, true).Wait()
}

// Receive starts to receive a rank's next message, which fills buffer. An element has this many bytes.
func (r *Round) Receive(from int, buffer []byte, elementBytes int) Future {
	if r.take(from, buffer) {
		return Future{}
	}
	op := r.team.job.newOperation(r.call.Kind().String(), r.team.members[from])
	op.tag = r.number
	op.call = r.call
	op.buffer, op.elementBytes = buffer, elementBytes
	op.exact = true
	return r.team.mailbox.post(op)
}

// take saves a receive its operation if the whole message has arrived, and has the right length.
func (r *Round) take(from int, buffer []byte) bool {
	messages := &r.team.mailbox.collective
	i := messages.find(pattern{r.team.members[from], r.number})
	if i < 0 {
		return false
	}
	a := &messages.unexpected.all()[i] // its call has been audited
	if a.kind != messageFrame || len(a.body) != len(buffer) {
		return false
	}
	copy(buffer, a.body)
	r.team.job.channel.recycle(a.body)
	messages.unexpected.remove(i)
	return true
}

// Probe waits for a rank's next message, and returns its length in bytes.
func (r *Round) Probe(from int) int {
	j, messages := r.team.job, &r.team.mailbox.collective
	p := pattern{r.team.members[from], r.number}
	found, noticeAt := -1, j.clock.Load()+2
	j.waitFor(r.call.Kind().String(), p.peer, func() bool {
		if now := j.clock.Load(); now >= noticeAt {
			j.sendNotice(p.peer, r.header())
			noticeAt = now + j.timeout
		}
		found = messages.find(p)
		return found >= 0
	})
	return int(messages.unexpected.all()[found].bytes)
}

func (j *job) sendNotice(peer int, h header) {
	h.kind = noticeFrame
	j.channel.send(peer, &h, nil, nil)
}

// sendNotices tells each rank that a collective is still waiting for which collective that is.
func (j *job) sendNotices() {
	for context, m := range j.mailboxes {
		for _, op := range m.collective.posted.all() {
			if !op.noticed {
				op.noticed = true
				j.sendNotice(op.peer, header{call: op.call, context: context, tag: op.tag})
			}
		}
	}
}

// Relay starts to receive data from a parent, unless that is [NoRank], and then to send it to the children.
func (r *Round) Relay(data []byte, parent int, children []int) Future {
	var arrived Future
	if parent != NoRank {
		arrived = r.Receive(parent, data, 1)
	}
	if len(children) == 0 {
		return arrived
	}
	op := r.team.job.newOperation(r.call.Kind().String(), nobody)
	future := op.future()
	op.pending++
	if arrived.done() {
		r.forward(op, data, children)
	} else {
		later := *r
		arrived.whenDone(func() { later.forward(op, data, children) })
	}
	return future
}

func (r *Round) forward(op *operation, data []byte, children []int) {
	for _, child := range children {
		op.after(r.Send(child, data))
	}
	op.resolve()
}

// BarrierAsync starts a [Team.Barrier], and returns a future that is ready when all ranks have started it.
// It is collective, in order with the team's other collectives, and advances while ranks are in this package.
func (t *Team) BarrierAsync() Future {
	r := t.link.BeginAsync(call.New(call.BarrierAsync))
	// At distance d = 1, 2, 4, ... a rank tells rank+d, once it has heard from rank-d at all shorter distances.
	var steps Promise
	for distance := 1; distance < t.Size(); distance *= 2 {
		ahead, behind := (t.rank+distance)%t.Size(), (t.rank-distance+t.Size())%t.Size()
		if distance == 1 {
			steps.Add(r.Send(ahead, nil))
		} else {
			steps.Add(r.sendAfter(steps.Future(), ahead))
		}
		steps.Add(r.Receive(behind, nil, 1))
	}
	return steps.Future()
}

// sendAfter sends a rank an empty message when an operation has finished.
func (r Round) sendAfter(earlier Future, to int) Future {
	op := r.team.job.newOperation(r.call.Kind().String(), nobody)
	future := op.future()
	op.pending++
	earlier.whenDone(func() { r.forward(op, nil, []int{to}) })
	return future
}
