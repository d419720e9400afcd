package summary

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/ensemble"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/model"
)

// A Member is the result of one network of an ensemble. Its metrics are those of its own fold.
type Member struct {
	Steps     int     `json:"steps"`
	Epochs    int     `json:"epochs"`
	BestEpoch int     `json:"best_epoch,omitzero"`
	Loss      float64 `json:"loss"`
	ValidationMetrics
}

// AsMember returns what an ensemble's summary keeps of a member's.
func (s *Summary) AsMember() Member {
	return Member{
		Steps:             s.Steps,
		Epochs:            s.Epochs,
		BestEpoch:         s.BestEpoch,
		Loss:              s.Loss,
		ValidationMetrics: s.ValidationMetrics,
	}
}

// String gives the member's length and scores as a person reads them.
func (m Member) String() string {
	length := fmt.Sprintf("%d epochs", m.Epochs)
	if m.BestEpoch > 0 {
		length = fmt.Sprintf("epoch %d is the best of %d", m.BestEpoch, m.Epochs)
	}
	return length + metrics.Describe(m.metrics(), ", ", "validation")
}

// An Outcome is what a member leaves when it finishes or is stopped.
type Outcome struct {
	Summary *Summary
	Report  *metrics.Report

	Model   []byte        `json:"-"` // the content of its file, if it finished
	Trace   metrics.Trace `json:"-"`
	Seconds float64       `json:"-"` // from the start of the job until rank 0 heard of it
}

// An Ensemble is the outcomes of a job's members.
type Ensemble struct {
	Layout   ensemble.Layout
	Outcomes []*Outcome // nil for a member that the job has not begun. The first of each team has begun.
}

func (e *Ensemble) begun() []*Outcome {
	return slices.DeleteFunc(slices.Clone(e.Outcomes), func(o *Outcome) bool { return o == nil })
}

// Summarise returns the first member's summary, with the members' figures joined and those of the ensemble's state.
func (e *Ensemble) Summarise(state checkpoint.State) *Summary {
	s := new(*e.Outcomes[0].Summary)
	s.Ranks = e.Layout.Ranks
	s.Folds = e.Layout.Members
	s.Steps = state.Step
	s.Samples = state.Samples
	s.Seconds = state.Seconds
	s.SamplesPerSecond = float64(s.Samples) / max(s.Seconds, 1e-9)
	s.Loss = 0
	s.BestEpoch = 0
	s.BytesSent = 0
	s.Shares = nil
	s.StuckLayers = nil
	begun := e.begun()
	s.Stopped = len(begun) < s.Folds
	for _, o := range begun {
		s.Stopped = s.Stopped || o.Summary.Stopped
		s.Loss += o.Summary.Loss / float64(len(begun))
		s.Epochs = max(s.Epochs, o.Summary.Epochs)
		s.StuckLayers = append(s.StuckLayers, o.Summary.StuckLayers...)
		s.BytesSent += o.Summary.BytesSent
		s.Members = append(s.Members, o.Summary.AsMember())
	}
	if s.Stopped {
		s.Members = nil
	}
	e.addServers(s)
	e.addPhases(s)
	return s
}

// addServers repeats those of the first team for all.
func (e *Ensemble) addServers(s *Summary) {
	s.DedicatedRoot = s.DedicatedRoot || e.Layout.TeamOf(0) == ensemble.NoTeam
	inTeam := s.Servers
	s.Servers = nil
	for team := range e.Layout.Teams {
		for _, server := range inTeam {
			s.Servers = append(s.Servers, e.Layout.FirstOf(team)+server)
		}
	}
}

// addPhases divides each rank's time as its members did theirs. The time after its last member is waiting.
func (e *Ensemble) addPhases(s *Summary) {
	last := slices.MaxFunc(e.begun(), func(a, b *Outcome) int { return cmp.Compare(a.Seconds, b.Seconds) })
	s.Phases = metrics.Phases{}
	s.RankPhases = nil
	for rank := range s.Ranks {
		team := e.Layout.TeamOf(rank)
		var sum metrics.Phases
		busy := 0.0
		for _, member := range e.Layout.MembersOf(team) {
			if o := e.Outcomes[member]; o != nil {
				sum.Add(o.Summary.RankPhases[rank-e.Layout.FirstOf(team)], 1)
				busy = max(busy, s.Seconds*(o.Seconds/last.Seconds))
			}
		}
		phases := metrics.Phases{Waiting: s.Seconds - busy}
		phases.Add(sum, busy/max(sum.Sum(), 1e-300))
		s.RankPhases = append(s.RankPhases, phases)
		s.Phases.Add(phases, 1/float64(s.Ranks))
	}
}

// Report joins the members' reports. Its trace has the first member of each team.
func (e *Ensemble) Report(title string, hasTest bool) *metrics.Report {
	r := &metrics.Report{Title: title}
	for _, o := range e.begun() {
		o.Report.HasTest = hasTest
		r.Members = append(r.Members, o.Report)
	}
	for team, o := range e.Outcomes[:e.Layout.Teams] {
		if len(o.Trace) > 0 {
			r.Trace = r.Trace.With(e.Layout.FirstOf(team), o.Trace)
		}
	}
	return r
}

// Model returns the content of the ensemble's file. All members must have finished.
func (e *Ensemble) Model() ([]byte, error) {
	var members []*model.Model
	for i, o := range e.Outcomes {
		m, err := model.ParseWhole(fmt.Sprint("member ", i+1), o.Model)
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	return model.Join(members).Encode()
}
