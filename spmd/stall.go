package spmd

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Rank 0 detects stalls. Each quarter of the timeout the other ranks tell it
// that they are getting on, or what they wait for. When it has waited a whole
// timeout with no sign of progress, it names the ranks that said nothing. It
// answers each waiting rank, so a rank that hears nothing can name rank 0.
//
// Time is counted in the watchdog's ticks, so suspending the whole job uses none.
type stallDetector struct {
	aliveAt    int64 // when this rank last made progress
	reportedAt int64
	heardAt    int64 // on rank 0 the last progress of any rank; elsewhere rank 0's last answer
	waits      map[int]reportedWait
}

type reportedWait struct {
	what string
	at   int64
}

func (j *job) timeoutText() string { return (time.Duration(j.timeout) * tick).String() }

// noteProgress records that the caller has got somewhere.
func (j *job) noteProgress() {
	if j.stalls.aliveAt != j.clock.Load() {
		j.showLife()
	}
}

func (j *job) showLife() {
	j.stalls.aliveAt = j.clock.Load()
	j.channel.network.pollAll()
	j.report(aliveFrame, "")
}

func (j *job) report(kind frameKind, text string) {
	if now := j.clock.Load(); j.rank > 0 && now-j.stalls.reportedAt >= j.timeout/4 {
		j.stalls.reportedAt = now
		j.channel.network.send(0, &header{kind: kind}, nil, []byte(text))
	}
}

// attend is called once a tick by a rank that waits.
func (j *job) attend(what string, since int64) {
	j.channel.network.pollAll()
	now := j.clock.Load()
	if now-since >= 2 {
		j.sendNotices()
	}
	if now-since >= j.timeout/8 {
		j.report(waitingFrame, what)
	}
	stalled := now - max(since, j.stalls.heardAt)
	switch {
	case j.rank == 0 && stalled > j.timeout+graceTicks/2:
		j.end(j.verdict(what), 1)
	case j.rank > 0 && stalled > j.timeout+3*graceTicks/2+j.stagger():
		j.end(fmt.Sprintf("stalled for %s: rank 0 is missing while rank %d waits at %s",
			j.timeoutText(), j.rank, what), 1)
	}
}

func (j *job) hear(from int, kind frameKind, text []byte) {
	now := j.clock.Load()
	if kind != waitingFrame {
		j.stalls.heardAt = now
		return
	}
	if j.stalls.waits == nil {
		j.stalls.waits = map[int]reportedWait{}
	}
	j.stalls.waits[from] = reportedWait{string(text), now}
	j.channel.network.send(from, &header{kind: aliveFrame}, nil)
}

// verdict says who is missing and where the others wait.
func (j *job) verdict(what string) string {
	var missing []int
	waiting := map[string][]int{what: {0}}
	for rank := 1; rank < j.size; rank++ {
		if w, found := j.stalls.waits[rank]; found && j.clock.Load()-w.at <= j.timeout/2+graceTicks/2 {
			waiting[w.what] = append(waiting[w.what], rank)
		} else {
			missing = append(missing, rank)
		}
	}
	var places []string
	for what, ranks := range waiting {
		places = append(places, rankList(ranks, "waits", "wait")+" at "+what)
	}
	slices.SortFunc(places, func(a, b string) int {
		return cmp.Compare(strings.TrimLeft(a, "ranks "), strings.TrimLeft(b, "ranks "))
	})
	cause := "all ranks wait for each other:"
	if len(missing) > 0 {
		cause = rankList(missing, "is", "are") + " missing while"
	}
	return fmt.Sprintf("stalled for %s: %s %s", j.timeoutText(), cause, strings.Join(places, " and "))
}

// rankList writes ascending ranks as the subject of a verb: "ranks 0-2,5 wait".
func rankList(ranks []int, singular, plural string) string {
	if len(ranks) == 1 {
		return fmt.Sprintf("rank %d %s", ranks[0], singular)
	}
	var runs []string
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		run := strconv.Itoa(ranks[0])
		if n > 1 {
			run += "-" + strconv.Itoa(ranks[n-1])
		}
		runs, ranks = append(runs, run), ranks[n:]
	}
	return fmt.Sprintf("ranks %s %s", strings.Join(runs, ","), plural)
}
