package train

import (
	"time"
)

// A phase is what a rank spends time on.
type phase int

const (
	loading phase = iota
	computing
	communicating
	waiting
	phases
)

var phaseNames = [phases]string{"data", "compute", "communication", "waiting"}

// A span is one stay in a phase, in nanoseconds since training began.
type span struct {
	start, length time.Duration
	phase         phase
}

// maxSpans is the most that a rank's trace holds, which is the run's start.
const maxSpans = 100_000

// A clock divides a rank's time among the phases. Reading the time would
// slow steps of a few microseconds, so of those it times only a sample.
type clock struct {
	origin         time.Time
	on             bool
	phase, after   phase // the current one, and the one after a wait
	since          time.Duration
	every, skip    int // one step in every is timed, and the next after skip more
	totals, lapped [phases]float64
	spans          []span
}

func (c *clock) start(trace bool) {
	if c.origin, c.every = time.Now(), 1; trace {
		c.spans = make([]span, 0, maxSpans)
	}
}

func (c *clock) pace(stepSeconds float64) {
	const between = 1e-3 // seconds from one timed step to the next
	if len(c.spans) == cap(c.spans) {
		c.every = int(min(between/stepSeconds, 1<<20)) | 1
	}
}

func (c *clock) startStep() {
	if c.skip > 0 {
		c.skip--
		c.endStretch()
		return
	}
	if c.skip = c.every - 1; c.on {
		c.turn(loading)
	} else {
		c.on, c.phase, c.since = true, loading, time.Since(c.origin)
	}
}

func (c *clock) endStretch() {
	c.enter(loading)
	c.on = false
}

func (c *clock) enter(p phase) {
	if c.on {
		c.turn(p)
	}
}

func (c *clock) wait(starts bool) {
	if starts {
		c.after = c.phase
		c.enter(waiting)
	} else {
		c.enter(c.after)
	}
}

func (c *clock) turn(p phase) {
	now := time.Since(c.origin)
	c.totals[c.phase] += (now - c.since).Seconds() * float64(c.every)
	if len(c.spans) < cap(c.spans) {
		c.spans = append(c.spans, span{c.since, now - c.since, c.phase})
	}
	c.phase, c.since = p, now
}

// lap returns the time measured since its last call.
func (c *clock) lap() Phases {
	t, l := c.totals, c.lapped
	c.lapped = t
	return Phases{t[loading] - l[loading], t[computing] - l[computing], t[communicating] - l[communicating], t[waiting] - l[waiting]}
}

// split divides seconds in the proportions measured.
func (c *clock) split(seconds float64) Phases {
	t := &c.totals
	scale := seconds / max(t[loading]+t[computing]+t[communicating]+t[waiting], 1e-300)
	return Phases{t[loading] * scale, t[computing] * scale, t[communicating] * scale, t[waiting] * scale}
}
