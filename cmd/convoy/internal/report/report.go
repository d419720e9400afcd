// Package report compares the timings of finished runs, by process count.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/convoy/convoy/mlp/train"
)

// A Report has a row for each way that one workload was launched.
type Report struct {
	Workload string `json:"workload"`
	// Scaling is "weak" if each worker's work is kept, "strong" if the batch is, and otherwise "mixed".
	Scaling     string       `json:"scaling"`
	Rows        []Row        `json:"rows"`
	Projections []Projection `json:"projections,omitzero"`
	Bottleneck  string       `json:"bottleneck"`
	Notes       []string     `json:"notes,omitempty"`
}

// A Row holds medians over repeated runs.
type Row struct {
	launch
	Repeats int     `json:"repeats"`
	Seconds float64 `json:"seconds"`
	// PredictedSeconds is the figure of the middle run's plan, or 0 if it has none.
	PredictedSeconds float64 `json:"predicted_seconds,omitzero"`
	MinSeconds       float64 `json:"min_seconds"`
	MaxSeconds       float64 `json:"max_seconds"`
	SamplesPerSecond float64 `json:"samples_per_second"`
	// Speedup is in samples per second over the first row, and Efficiency is that for each added process.
	Speedup    float64      `json:"speedup"`
	Efficiency float64      `json:"efficiency"`
	Loss       float64      `json:"loss"`
	Phases     train.Phases `json:"phases"` // in seconds, of the middle run

	middle *train.Summary
}

// A launch is what repeats of a run have in common.
type launch struct {
	Ranks          int    `json:"ranks"`
	Mode           string `json:"mode"`
	Nodes          int    `json:"nodes"`
	Threads        int    `json:"threads"`
	Batch          int    `json:"batch"`
	Oversubscribed bool   `json:"oversubscribed"`
}

func launchOf(s *train.Summary) launch {
	return launch{s.Ranks, modeOf(s, s.Aggregate), s.Nodes, s.Threads, s.Batch, s.Oversubscribed}
}

// modeOf names the way in which a run trains, given its aggregation.
func modeOf(s *train.Summary, aggregate string) string {
	mode := aggregate
	if s.Pushes != nil {
		mode = s.Mode
	} else if s.DedicatedRoot {
		mode += "+dedicated"
	}
	if len(s.Servers) > 1 {
		mode += fmt.Sprintf("+%dservers", len(s.Servers))
	}
	if s.Device != "cpu" {
		mode += "+" + s.Device
	}
	return mode
}

func workloadOf(s *train.Summary) string {
	networks := fmt.Sprintf("a %s network", train.Shape(s.Widths))
	if s.Folds > 1 {
		networks = fmt.Sprintf("%d folds of %s", s.Folds, networks)
	}
	return fmt.Sprintf("%s (%s, %s, %s) on %d rows", networks, s.Activation, s.Optimizer, s.Precision, s.Rows)
}

// Read makes the report of the runs in these folders, and below them.
func Read(folders ...string) (*Report, error) {
	r := &Report{}
	repeats := map[launch][]*train.Summary{}
	seen := map[string]bool{}
	var first string
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != train.SummaryName || seen[path] {
			return err
		}
		seen[path] = true
		s, err := ReadSummary(path)
		switch {
		case err != nil:
			return err
		case s.Stopped:
			r.Notes = append(r.Notes, fmt.Sprintf("%s is left out: it was stopped before its end.", filepath.Dir(path)))
			return nil
		case first == "":
			first, r.Workload = path, workloadOf(s)
		case workloadOf(s) != r.Workload:
			return fmt.Errorf("%s is of %s, but %s is of %s; a report compares one workload",
				first, r.Workload, path, workloadOf(s))
		}
		if s.ResumedAt > 0 {
			note := fmt.Sprintf("%s was resumed, so its time includes earlier launches.", filepath.Dir(path))
			r.Notes = append(r.Notes, note)
		}
		others := repeats[launchOf(s)]
		// Repeats of an automatic batch reach it at different steps.
		if others != nil && others[0].Steps != s.Steps && others[0].Samples != s.Samples {
			return fmt.Errorf("%s has %d steps, but %s has %d, so they are not repeats of one run",
				others[0].Out, others[0].Steps, s.Out, s.Steps)
		}
		repeats[launchOf(s)] = append(others, s)
		return nil
	}
	for _, folder := range folders {
		target, err := filepath.EvalSymlinks(folder)
		if err == nil {
			err = filepath.WalkDir(target, visit)
		}
		if err != nil {
			return nil, err
		}
	}
	if first == "" {
		return nil, fmt.Errorf("there is no %s of a finished run in %v", train.SummaryName, folders)
	}
	for l, runs := range repeats {
		r.Rows = append(r.Rows, rowOf(l, runs))
	}
	r.compare()
	return r, nil
}

// ReadSummary reads and checks the summary of one run.
func ReadSummary(path string) (*train.Summary, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := &train.Summary{}
	if err := json.Unmarshal(content, s); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if s.Ranks < 1 || s.Steps < 1 || s.Samples < 1 || s.Seconds <= 0 || len(s.RankPhases) != s.Ranks ||
		s.Folds > train.MaxFolds {
		return nil, fmt.Errorf("%s is not the summary of a convoy run", path)
	}
	if s.Workload != nil {
		if err := s.Workload.Validate(); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", path, err)
		}
	}
	s.Out = filepath.Dir(path)
	return s, nil
}

func rowOf(l launch, runs []*train.Summary) Row {
	slices.SortFunc(runs, func(a, b *train.Summary) int { return cmp.Compare(a.Seconds, b.Seconds) })
	n := len(runs)
	row := Row{launch: l, Repeats: n, MinSeconds: runs[0].Seconds, MaxSeconds: runs[n-1].Seconds, middle: runs[n/2]}
	for _, s := range []*train.Summary{runs[(n-1)/2], runs[n/2]} {
		row.Seconds, row.Loss = row.Seconds+s.Seconds/2, row.Loss+s.Loss/2
		row.Phases.Add(s.Phases, 0.5)
	}
	row.SamplesPerSecond = float64(row.middle.Samples) / row.Seconds
	row.PredictedSeconds = row.middle.PredictedSeconds
	return row
}

func (r *Report) compare() {
	order := func(row Row) int { return slices.Index(train.Aggregates, row.middle.Aggregate) }
	slices.SortFunc(r.Rows, func(a, b Row) int {
		return cmp.Or(a.Ranks-b.Ranks, order(a)-order(b), cmp.Compare(a.Mode, b.Mode),
			a.Nodes-b.Nodes, a.Threads-b.Threads, a.Batch-b.Batch)
	})
	for i := range r.Rows {
		row := &r.Rows[i]
		row.Speedup, row.Efficiency = r.againstFirst(row.SamplesPerSecond, row.Ranks)
	}
	r.Scaling, r.Bottleneck = scalingOf(r.Rows), bottleneck(r.Rows)
	if r.Scaling == "mixed" {
		r.Notes = append(r.Notes, "The batch differs between rows, so the speed-up is not that of the processes alone.")
	}
}

// againstFirst compares a throughput on some ranks with the first row's.
func (r *Report) againstFirst(samplesPerSecond float64, ranks int) (speedup, efficiency float64) {
	speedup = samplesPerSecond / r.Rows[0].SamplesPerSecond
	return speedup, speedup * float64(r.Rows[0].Ranks) / float64(ranks)
}

func scalingOf(rows []Row) string {
	base := rows[0].middle
	sameBatch := true
	sameWork := true
	grows := false
	for _, row := range rows {
		s := row.middle
		sameBatch = sameBatch && s.Batch == base.Batch
		sameWork = sameWork && keepsWork(s, base)
		grows = grows || workers(s) != workers(base)
	}
	switch {
	case sameWork && grows:
		return "weak"
	case sameBatch:
		return "strong"
	}
	return "mixed"
}

// keepsWork reports whether a worker has the same samples in a step, and the same steps, in both runs.
func keepsWork(s, base *train.Summary) bool {
	if s.Pushes != nil { // a step is one worker's
		return s.Batch == base.Batch && s.Steps == base.Steps*workers(s)/workers(base)
	}
	return s.Steps == base.Steps && s.Batch*workers(base) == base.Batch*workers(s)
}

func workers(s *train.Summary) int { return max(s.Ranks-len(s.Idle()), 1) }
