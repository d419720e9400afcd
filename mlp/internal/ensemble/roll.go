package ensemble

import (
	"slices"
	"time"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
)

// A Roll is what rank 0 knows of the members: how far each has come, and its latest checkpoint.
type Roll struct {
	checkpoints []*checkpoint.Checkpoint // nil for a member that has none yet
	unsaved     bool
	progress    []metrics.Progress // zero for a member that has not begun
	finished    []bool
	samples     int // that the members have taken in this job

	startedAt, savedAt, shownAt time.Time
	seconds                     float64 // from the start to the latest news
}

// NewRoll starts the clock of a job whose members resume from these checkpoints.
func NewRoll(resumed []*checkpoint.Checkpoint) *Roll {
	now := time.Now()
	return &Roll{
		checkpoints: slices.Clone(resumed),
		progress:    make([]metrics.Progress, len(resumed)),
		finished:    make([]bool, len(resumed)),
		startedAt:   now,
		savedAt:     now,
	}
}

// Tick notes the time of some news.
func (r *Roll) Tick() { r.seconds = time.Since(r.startedAt).Seconds() }

// Seconds returns the time from the start to the latest tick.
func (r *Roll) Seconds() float64 { return r.seconds }

// Keep notes a member's checkpoint.
func (r *Roll) Keep(member int, c *checkpoint.Checkpoint) {
	r.checkpoints[member] = c
	r.unsaved = true
}

// SaveDue reports whether the interval between checkpoints has passed. An interval of 0 never does.
func (r *Roll) SaveDue(interval time.Duration) bool {
	return r.unsaved && interval > 0 && time.Since(r.savedAt) >= interval
}

// Sum returns the ensemble's state, given the one that this job began with.
func (r *Roll) Sum(state checkpoint.State) checkpoint.State {
	state.Seconds += r.seconds
	state.Step = 0
	state.Samples = 0
	for _, c := range r.checkpoints {
		if c != nil {
			state.Step += c.Step
			state.Samples += c.Samples
		}
	}
	return state
}

// TakeCheckpoint returns the ensemble's, or nil if no member has had a new one since the last call.
func (r *Roll) TakeCheckpoint(began checkpoint.State) *checkpoint.Checkpoint {
	if !r.unsaved {
		return nil
	}
	r.unsaved = false
	r.savedAt = time.Now()
	return checkpoint.Join(r.Sum(began), r.checkpoints)
}

// Advance notes a member's progress, and reports whether it is time to show the ensemble's.
func (r *Roll) Advance(member int, p metrics.Progress) (show bool) {
	isFirst := r.progress[member].Steps == 0
	if !isFirst {
		r.samples += p.Samples - r.progress[member].Samples
	}
	r.progress[member] = p
	if isFirst || time.Since(r.shownAt) < metrics.RecordInterval {
		return false
	}
	r.shownAt = time.Now()
	return true
}

// Finish notes that a member has ended, which may be before its last step.
func (r *Roll) Finish(member int) {
	r.progress[member].Steps = r.progress[member].Step
	r.finished[member] = true
}

// Progress adds up the members' steps. Its epoch and loss are the means of those that are under way.
func (r *Roll) Progress() metrics.Progress {
	all := metrics.Progress{Members: len(r.progress)}
	var underWay, waiting, longest int
	for member, p := range r.progress {
		all.Step += p.Step
		all.Steps += p.Steps
		all.Samples += p.Samples
		longest = max(longest, p.Steps)
		switch {
		case r.finished[member]:
			all.MembersDone++
		case p.Steps == 0:
			waiting++
		case p.SamplesPerSecond > 0:
			underWay++
			all.Epoch += p.Epoch
			all.Epochs = max(all.Epochs, p.Epochs)
			all.Loss += p.Loss
		}
	}
	all.Steps += waiting * longest
	all.Epoch /= max(underWay, 1)
	all.Loss /= float64(underWay)
	all.SamplesPerSecond = float64(r.samples) / r.seconds
	samplesLeft := float64(all.Steps-all.Step) * float64(all.Samples) / float64(all.Step)
	all.Left = time.Duration(min(samplesLeft/all.SamplesPerSecond, 1e9) * float64(time.Second))
	return all
}
