// Package metrics measures a run, and writes its reports: where the time goes, the loss, and the scores.
package metrics

import (
	"time"

	"github.com/convoy/convoy/spmd"
)

// A Phase is what a rank spends time on.
type Phase int

// The phases.
const (
	Loading Phase = iota
	Computing
	Communicating
	Waiting
	phaseCount
)

// Phases divide a rank's seconds. Reading memory that another rank of the node wrote counts as computing.
type Phases struct {
	Data          float64 `json:"data"`
	Compute       float64 `json:"compute"`
	Communication float64 `json:"communication"`
	Waiting       float64 `json:"waiting"`
}

// Sum returns the seconds in all phases.
func (p *Phases) Sum() float64 { return p.Data + p.Compute + p.Communication + p.Waiting }

// Add adds other, times a weight.
func (p *Phases) Add(other Phases, weight float64) {
	p.Data += weight * other.Data
	p.Compute += weight * other.Compute
	p.Communication += weight * other.Communication
	p.Waiting += weight * other.Waiting
}

// A Clock divides a rank's time among the phases. Reading the time would
// slow steps of a few microseconds, so of those it times only a sample.
type Clock struct {
	origin    time.Time
	on        bool
	phase     Phase
	afterWait Phase
	since     time.Duration
	every     int // one step in so many is timed
	skip      int // steps until the next one that is
	totals    [phaseCount]float64
	lapped    Phases
	spans     []Span
}

// Start starts the clock. It keeps so many of the first spans for [Clock.GatherTrace].
func (c *Clock) Start(spans int) {
	c.origin = time.Now()
	c.every = 1
	if spans > 0 {
		c.spans = make([]Span, 0, spans)
	}
}

// Pace sets how many steps are timed, from the length of one. While a trace has room, all are.
func (c *Clock) Pace(stepSeconds float64) {
	const between = 1e-3 // seconds from one timed step to the next
	if len(c.spans) == cap(c.spans) {
		c.every = int(min(between/stepSeconds, 1<<20)) | 1
	}
}

// StartStep begins a step, in the phase [Loading].
func (c *Clock) StartStep() {
	if c.skip > 0 {
		c.skip--
		c.Pause()
		return
	}
	c.skip = c.every - 1
	if c.on {
		c.turn(Loading)
		return
	}
	c.on = true
	c.phase = Loading
	c.since = time.Since(c.origin)
}

// Pause stops counting until the next step.
func (c *Clock) Pause() {
	c.Enter(Loading)
	c.on = false
}

// Enter ends the current phase, and begins another.
func (c *Clock) Enter(p Phase) {
	if c.on {
		c.turn(p)
	}
}

// Wait marks the start of a wait, or else its end, at which the phase before it goes on.
func (c *Clock) Wait(starts bool) {
	if starts {
		c.afterWait = c.phase
		c.Enter(Waiting)
	} else {
		c.Enter(c.afterWait)
	}
}

// Barrier counts a team's barrier as a wait.
func (c *Clock) Barrier(team *spmd.Team) {
	c.Wait(true)
	team.Barrier()
	c.Wait(false)
}

func (c *Clock) turn(p Phase) {
	now := time.Since(c.origin)
	c.totals[c.phase] += (now - c.since).Seconds() * float64(c.every)
	if len(c.spans) < cap(c.spans) {
		c.spans = append(c.spans, Span{start: c.since, length: now - c.since, phase: c.phase})
	}
	c.phase = p
	c.since = now
}

func (c *Clock) measured() Phases {
	t := &c.totals
	return Phases{Data: t[Loading], Compute: t[Computing], Communication: t[Communicating], Waiting: t[Waiting]}
}

// Lap returns the time measured since its last call.
func (c *Clock) Lap() Phases {
	lap := c.measured()
	lap.Add(c.lapped, -1)
	c.lapped = c.measured()
	return lap
}

// Split divides seconds in the proportions measured.
func (c *Clock) Split(seconds float64) (split Phases) {
	measured := c.measured()
	split.Add(measured, seconds/max(measured.Sum(), 1e-300))
	return split
}
