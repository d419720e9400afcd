package metrics

import (
	"bufio"
	"fmt"
	"io"
	"time"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/spmd"
)

// A Span is one stay in a phase, timed from when training began.
type Span struct {
	start, length time.Duration
	phase         Phase
	rank          int
}

// TraceSpans returns the most spans in the trace of one of so many ranks, which are those of the run's start.
// Rank 0 gathers them all, so beyond 32 ranks each keeps fewer.
func TraceSpans(ranks int) int { return max(min(100_000, 3_200_000/ranks), 1) }

// A Trace has the spans of each rank in turn.
type Trace []Span

// GatherTrace returns all ranks' spans on rank 0, and nil on the others or if the clock keeps none. It is collective.
func (c *Clock) GatherTrace(team *spmd.Team) Trace {
	if c.spans == nil {
		return nil
	}
	for i := range c.spans {
		c.spans[i].rank = team.Rank()
	}
	all, _ := collectives.Gatherv(team, nil, c.spans, 0)
	if team.Rank() > 0 {
		return nil
	}
	return append(Trace{}, all...)
}

// With returns the trace with that of a team whose ranks begin at the given one, and come after all that it has.
func (t Trace) With(first int, team Trace) Trace {
	for _, s := range team {
		s.rank += first
		t = append(t, s)
	}
	return t
}

var phaseNames = [phaseCount]string{"data", "compute", "communication", "waiting"}

// Write writes the Trace Event format, which Perfetto opens. Times are in microseconds.
func (t Trace) Write(file io.Writer) error {
	const (
		rankEvent = `{"ph":"M","name":"process_name","pid":%d,"tid":0,"args":{"name":"rank %[2]d"}}`
		spanEvent = `{"ph":"X","name":%q,"pid":%d,"tid":0,"ts":%.3f,"dur":%.3f}`
	)
	w := bufio.NewWriter(file) // it keeps its first error for Flush
	fmt.Fprint(w, `{"displayTimeUnit":"ns","traceEvents":[`)
	separator := ""
	for i, s := range t {
		rank := s.rank
		if i == 0 || rank != t[i-1].rank {
			fmt.Fprintf(w, "%s\n"+rankEvent, separator, rank)
			separator = ","
		}
		if s.length > 0 {
			fmt.Fprintf(w, ",\n"+spanEvent, phaseNames[s.phase], rank, float64(s.start)/1e3, float64(s.length)/1e3)
		}
	}
	fmt.Fprintln(w, "\n]}")
	return w.Flush()
}
