package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/train"
)

// MostProjected is the largest count of processes that a report projects to.
const MostProjected = 1 << 20

// usualNodeCores is the size of a node, unless the runs or the user show it.
const usualNodeCores = 128

// An Outlook says which launches to project a report to.
type Outlook struct {
	Counts    []int // nil: 2, 4 and 8 times the most that were run
	NodeRanks int   // 0: as in the runs, if they had several nodes
}

// A Projection is a launch that was not run.
type Projection struct {
	Projected bool   `json:"projected"` // always true
	Ranks     int    `json:"ranks"`
	Mode      string `json:"mode"`
	Nodes     int    `json:"nodes"`
	Threads   int    `json:"threads"`
	Batch     int    `json:"batch"`
	// PredictedSeconds is the plan's own figure. Seconds is that, times the ratio of measured to predicted
	// in the largest run that had cores of its own. The rest follow from Seconds.
	PredictedSeconds float64 `json:"predicted_seconds"`
	Seconds          float64 `json:"seconds"`
	SamplesPerSecond float64 `json:"samples_per_second"`
	Speedup          float64 `json:"speedup"`
	Efficiency       float64 `json:"efficiency"`

	series string
}

// series names the line that a row is on in a chart. Runs that left the strategy to the plan are on one.
func (row *Row) series() string {
	w := row.middle.Workload
	if w != nil && w.Aggregate == "" && !w.DedicatedRoot {
		return "default"
	}
	return row.Mode
}

// allSeries returns the rows of each series.
func (r *Report) allSeries() (all [][]Row) {
	for _, row := range r.Rows {
		i := slices.IndexFunc(all, func(rows []Row) bool { return rows[0].series() == row.series() })
		if i < 0 {
			all = append(all, []Row{row})
		} else {
			all[i] = append(all[i], row)
		}
	}
	return all
}

// Project adds the launches that were not run, for each series that has a prediction.
func (r *Report) Project(o Outlook) {
	if o.Counts == nil {
		most := r.Rows[len(r.Rows)-1].Ranks
		o.Counts = []int{2 * most, 4 * most, 8 * most}
	}
	for _, rows := range r.allSeries() {
		r.projectSeries(rows, o)
	}
	slices.SortStableFunc(r.Projections, func(a, b Projection) int { return a.Ranks - b.Ranks })
}

func (r *Report) projectSeries(rows []Row, o Outlook) {
	anchor, ratio := anchorOf(rows)
	s := anchor.middle
	threads := max(s.Threads/s.Ranks, 1)
	nodeRanks := cmp.Or(o.NodeRanks, nodeRanksOf(rows), max(usualNodeCores/threads, 1))
	before := len(r.Projections)
	for _, ranks := range slices.Compact(slices.Sorted(slices.Values(o.Counts))) {
		if slices.ContainsFunc(rows, func(row Row) bool { return row.Ranks == ranks }) {
			continue
		}
		l, batch := r.launchLike(s, ranks, nodeRanks)
		aggregate, seconds, ok := s.Predict(l)
		if !ok {
			continue
		}
		p := Projection{
			Projected:        true,
			Ranks:            ranks,
			Mode:             modeOf(s, aggregate),
			Nodes:            l.Nodes,
			Threads:          threads * ranks,
			Batch:            batch,
			PredictedSeconds: seconds,
			Seconds:          ratio * seconds,
			series:           anchor.series(),
		}
		p.SamplesPerSecond = float64(l.Steps) * float64(l.Batch) / p.Seconds
		p.Speedup, p.Efficiency = r.againstFirst(p.SamplesPerSecond, ranks)
		r.Projections = append(r.Projections, p)
	}
	if len(r.Projections) > before {
		r.Notes = append(r.Notes, fmt.Sprintf(
			"The projections of %s are the predicted times multiplied by %.2f, on nodes of %d processes.",
			anchor.series(), ratio, nodeRanks))
	}
}

// anchorOf returns the largest run that had cores of its own, and its measured time over its predicted one.
// If none had, no time says anything of the machine, and the ratio is 1.
func anchorOf(rows []Row) (anchor Row, ratio float64) {
	for _, row := range slices.Backward(rows) {
		if !row.Oversubscribed && row.PredictedSeconds > 0 {
			return row, row.Seconds / row.PredictedSeconds
		}
	}
	return rows[len(rows)-1], 1
}

// nodeRanksOf returns the most ranks on a node, if any run had several nodes, and otherwise 0.
func nodeRanksOf(rows []Row) (most int) {
	if !slices.ContainsFunc(rows, func(row Row) bool { return row.Nodes > 1 }) {
		return 0
	}
	for _, row := range rows {
		most = max(most, ceilDiv(row.Ranks, max(row.Nodes, 1)))
	}
	return most
}

// launchLike returns a run's launch on other ranks, with its mean batch, and the batch that would be asked for.
// In weak scaling each worker keeps its work.
func (r *Report) launchLike(s *train.Summary, ranks, nodeRanks int) (l train.Launch, batch int) {
	l = train.Launch{Ranks: ranks, Nodes: ceilDiv(ranks, nodeRanks), Batch: s.MeanBatch(), Steps: s.Steps}
	grow := func(n int) int { return max(n*(ranks-len(s.Idle()))/workers(s), 1) }
	switch {
	case r.Scaling != "weak":
	case s.Pushes != nil:
		l.Steps = grow(l.Steps)
	default:
		l.Batch = grow(l.Batch)
		return l, grow(s.Batch)
	}
	return l, s.Batch
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
