package metrics

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

// A Span is one stay in a phase, timed from when training began.
type Span struct {
	start, length time.Duration
	phase         Phase
}

// maxSpans is the most that a rank's trace holds, which is the run's start.
const maxSpans = 100_000

// A Trace has maxSpans places for each rank in turn. Unused places are zero.
type Trace []Span

// GatherTrace returns all ranks' spans on rank 0, and nil on the others or if the clock keeps none. It is collective.
func (c *Clock) GatherTrace(team *spmd.Team) (all Trace) {
	if c.spans == nil {
		return nil
	}
	if team.Rank() == 0 {
		all = make(Trace, maxSpans*team.Size())
	}
	collectives.Gather(team, []Span(all), c.spans[:maxSpans], 0)
	return all
}

// With returns the trace with that of a team whose ranks begin at the given one, and come after all that it has.
func (t Trace) With(first int, team Trace) Trace {
	return slices.Concat(t, make(Trace, first*maxSpans-len(t)), team)
}

var phaseNames = [phaseCount]string{"data", "compute", "communication", "waiting"}

// Write writes the Trace Event format, which Perfetto opens. Times are in microseconds.
func (t Trace) Write(file io.Writer) error {
	const (
		rankEvent = `{"ph":"M","name":"process_name","pid":%d,"tid":0,"args":{"name":"rank %[2]d"}}`
		spanEvent = `{"ph":"X","name":%q,"pid":%d,"tid":0,"ts":%.3f,"dur":%.3f}`
	)
	w := bufio.NewWriter(file) // it keeps its first error for Flush
	opening := `{"displayTimeUnit":"ns","traceEvents":[`
	for i, s := range t {
		rank := i / maxSpans
		if i%maxSpans == 0 {
			fmt.Fprintf(w, "%s\n"+rankEvent, opening, rank)
			opening = ","
		}
		if s.length > 0 {
			fmt.Fprintf(w, ",\n"+spanEvent, phaseNames[s.phase], rank, float64(s.start)/1e3, float64(s.length)/1e3)
		}
	}
	fmt.Fprintln(w, "\n]}")
	return w.Flush()
}
