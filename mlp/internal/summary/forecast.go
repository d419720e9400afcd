package summary

import (
	"math"

	"github.com/convoy/convoy/mlp/internal/ensemble"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// A Forecast is what a run's plan expected of it.
type Forecast struct {
	// Strategy is the name in docs/architecture.md of the way in which gradients became updates.
	Strategy string `json:"strategy,omitzero"`
	// PredictedSeconds is the cost model's figure for the summary's seconds. GPUs have neither it nor a Workload.
	PredictedSeconds float64        `json:"predicted_seconds,omitzero"`
	Workload         *plan.Workload `json:"plan_inputs,omitzero"`
	Idling           *plan.Idling   `json:"idling,omitzero"`
}

// A Launch is a way to run a summary's workload, with the same threads on each rank.
type Launch struct{ Ranks, Nodes, Batch, Steps int }

// Predict returns the aggregation that a plan would choose for a launch, and its seconds.
// It reports false if the summary has no workload, or that needs more ranks.
func (s *Summary) Predict(l Launch) (aggregate string, seconds float64, ok bool) {
	if s.Workload == nil || l.Ranks < s.Workload.LeastRanks() {
		return "", 0, false
	}
	workload := *s.Workload
	steps := float64(l.Steps) // that follow each other
	if s.Folds > 1 {
		layout := ensemble.NewLayout(ensemble.Request{
			Members: s.Folds,
			Ranks:   l.Ranks,
			Servers: workload.LeastRanks() - 1,
			OneTeam: plan.FindAggregate(workload.Aggregate).ByMPI,
		})
		lanes := layout.LanesOf(0, max(s.Threads/s.Ranks, 1), s.Folds)
		workload.Threads = lanes.Threads
		steps *= float64(len(layout.MembersOf(0))) / float64(s.Folds*lanes.Running)
		l.Nodes = int(math.Ceil(float64(l.Nodes*layout.Size) / float64(l.Ranks)))
		l.Ranks = layout.Size
	}
	p := workload.Plan(l.Batch, l.Ranks, l.Nodes)
	return p.Aggregate, steps * p.StepTime(l.Batch), true
}
