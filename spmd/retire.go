package spmd

import (
	"slices"

	"github.com/convoy/convoy/internal/call"
)

// A retiree is a window or a team that the caller has freed, and whose ranks have yet to meet and release it.
//
// They do not meet in Free, because a deferred Free also runs on a rank that is failing. That rank would
// wait for ranks that never come, or disagree with them, and its own error would never be told.
type retiree struct {
	team      *Team
	call      call.Call
	resources []*resource
}

// reclaim releases what belongs to t or to a team within it, whose ranks are all about to make a collective call.
func (t *Team) reclaim() {
	j := t.job
	for i := 0; i < len(j.retired); {
		r := j.retired[i]
		if !r.team.within(t) {
			i++
			continue
		}
		j.retired = slices.Delete(j.retired, i, i+1)
		r.team.link.enter(r.call)
		r.team.link.Agree(r.call)
		if r.call.Kind() == call.FreeTeam {
			r.team.drain(r.call, func() flow { return r.team.mailbox.calls })
			r.team.node.drain(r.call, func() flow { return r.team.node.mailbox.calls })
		}
		j.block(r.call.Kind().String(), nobody, func() { j.release(r.resources...) })
	}
}

func (t *Team) within(other *Team) bool {
	for t != nil && t != other {
		t = t.parent
	}
	return t != nil
}
