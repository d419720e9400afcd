package data

import (
	"fmt"
	"math"
)

// A profile is how an input's values were in training, to compare other data with.
type profile struct {
	// Missing is a share of the rows. Unseen is the share expected to have none of the categories.
	Missing float64 `json:"missing,omitzero"`
	Unseen  float64 `json:"unseen,omitzero"`
	Lowest  float64 `json:"lowest,omitzero"`
	Highest float64 `json:"highest,omitzero"`
}

// mostProfiles is the most inputs whose profiles a model stores.
const mostProfiles = 1 << 12

// profilesOf describes the inputs of a schema that was fitted to a frame.
func profilesOf(f *frame, s *Schema, b binding, found *survey) []profile {
	if len(s.Inputs) > mostProfiles {
		return nil
	}
	profiles := make([]profile, len(s.Inputs))
	recoded := recodings(f, s.Inputs, b.inputs)
	for i, j := range b.inputs {
		if j < 0 {
			continue
		}
		summary, p := &found.Columns[j], &profiles[i]
		p.Missing = float64(summary.Missing) / float64(f.rows)
		switch {
		case summary.Count == 0:
		case s.Inputs[i].Categories != nil:
			// New values come about as often as those that were met once.
			once := count(summary.Uses, func(uses int) bool { return uses == 1 })
			p.Unseen = min(1, float64(summary.unseen(recoded[i])+once)/float64(summary.Count))
		default:
			p.Lowest, p.Highest = summary.Lowest, summary.Highest
		}
	}
	return profiles
}

// unseen counts the rows whose word is none of the categories, given each word's category.
func (s *summary) unseen(recoded []int) int {
	n := s.Count
	for word, uses := range s.Uses {
		if recoded[word] >= 0 {
			n -= uses
		}
	}
	return n
}

func (s *Schema) hasProfiles() bool { return len(s.Origin.Profiles) == len(s.Inputs) }

// profileOf returns an input's profile. For a model that has none, it is a wide estimate.
func (s *Schema) profileOf(i int) profile {
	if s.hasProfiles() {
		return s.Origin.Profiles[i]
	}
	const share, deviations = 0.25, 5
	p := profile{Missing: 1, Unseen: share, Lowest: -math.MaxFloat32, Highest: math.MaxFloat32}
	if c := &s.Inputs[i]; c.Scale > 0 && c.Centre != 0 {
		p.Lowest = c.Centre - deviations/c.Scale
		p.Highest = c.Centre + deviations/c.Scale
	}
	return p
}

// warnOfDrift names the inputs whose values are missing, unseen or far out of range much more often than in training.
func (l *loader) warnOfDrift(f *frame, s *Schema, b binding, found *survey) error {
	const mostWarnings = 20
	var drifts []string
	recoded := recodings(f, s.Inputs, b.inputs)
	far, err := l.countFar(f, s, b, found)
	if err != nil {
		return err
	}
	for i, j := range b.inputs {
		if j < 0 {
			continue
		}
		c, summary, usual := &s.Inputs[i], &found.Columns[j], s.profileOf(i)
		say := func(n int, format string, args ...any) {
			drifts = append(drifts, fmt.Sprintf("column %q: %d of %s %s",
				c.Name, n, plural(f.rows, "value"), fmt.Sprintf(format, args...)))
		}
		if isUnusual(summary.Missing, f.rows, usual.Missing) {
			say(summary.Missing, "missing, far more than in training")
		} else if !s.hasProfiles() && f.rows > 0 && summary.Missing == f.rows {
			say(summary.Missing, "missing")
		}
		if c.Categories != nil {
			if n := summary.unseen(recoded[i]); isUnusual(n, summary.Count, usual.Unseen) {
				say(n, "unseen in training, and taken as none of %s", abridged(c.Categories))
			}
		} else if far[i] > 0 && 100*far[i] >= f.rows {
			say(far[i], "far out of the range of training, %.6g to %.6g; here it is %.6g to %.6g",
				usual.Lowest, usual.Highest, summary.Lowest, summary.Highest)
		}
	}
	for _, drift := range drifts[:min(len(drifts), mostWarnings)] {
		l.warnf("%s, %s", f.source, drift)
	}
	if len(drifts) > mostWarnings {
		l.warnf("%s: %d more such differences from the training data", f.source, len(drifts)-mostWarnings)
	}
	return nil
}

// isUnusual reports whether n rows are well over a usual share, and more so than chance explains.
func isUnusual(n, rows int, usual float64) bool {
	const leastExcess, deviations = 0.02, 3
	share := float64(n) / float64(max(rows, 1))
	chance := deviations * math.Sqrt(usual*(1-usual)/float64(max(rows, 1)))
	return share >= min(2*usual, (1+usual)/2) && share > usual+max(leastExcess, chance)
}

// countFar counts, for each input of numbers, the values beyond the range of training by more than its length.
func (l *loader) countFar(f *frame, s *Schema, b binding, found *survey) ([]int, error) {
	type bounds struct {
		input           int
		lowest, highest float64
	}
	var exceeded []bounds
	for i, j := range b.inputs {
		// Bytes, as in images, are not scaled by their own range.
		if j < 0 || s.Inputs[i].Categories != nil || f.holdsBytes(j) {
			continue
		}
		p := s.profileOf(i)
		margin := max(p.Highest-p.Lowest, 1e-6*math.Abs(p.Highest))
		if summary := &found.Columns[j]; summary.Lowest < p.Lowest-margin || summary.Highest > p.Highest+margin {
			exceeded = append(exceeded, bounds{i, p.Lowest - margin, p.Highest + margin})
		}
	}
	counts, err := each(l, len(exceeded), func(k int, _ *worker) (n int, _ error) {
		cell := f.cells(b.inputs[exceeded[k].input])
		for row := range f.rows {
			if x := cell(row); x < exceeded[k].lowest || x > exceeded[k].highest {
				n++
			}
		}
		return n, nil
	})
	far := make([]int, len(b.inputs))
	for k, n := range counts {
		far[exceeded[k].input] = n
	}
	return far, err
}
