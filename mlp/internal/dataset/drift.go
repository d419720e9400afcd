package dataset

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// profilesOf describes the inputs of a schema that was fitted to a frame.
func profilesOf(f *frame.Frame, s *schema.Schema, b binding, found *survey) []schema.Profile {
	if len(s.Inputs) > schema.MostProfiles {
		return nil
	}
	profiles := make([]schema.Profile, len(s.Inputs))
	recoded := recodings(f, s.Inputs, b.inputs)
	for i, j := range b.inputs {
		if j < 0 {
			continue
		}
		summary, p := &found.Summaries[j], &profiles[i]
		p.Missing = float64(summary.Missing) / float64(f.Rows)
		switch {
		case summary.Count == 0:
		case s.Inputs[i].Categories != nil:
			// New values come about as often as those that were met once.
			once := frame.Count(summary.Uses, func(uses int) bool { return uses == 1 })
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

// warnOfDrift names the inputs whose values are missing, unseen or far out of range much more often than in training.
func (l *loader) warnOfDrift(f *frame.Frame, s *schema.Schema, b binding, found *survey) error {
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
		c := &s.Inputs[i]
		summary := &found.Summaries[j]
		usual := s.ProfileOf(i)
		say := func(n int, format string, args ...any) {
			drifts = append(drifts, fmt.Sprintf("column %q: %d of %s %s",
				c.Name, n, frame.Plural(f.Rows, "value"), fmt.Sprintf(format, args...)))
		}
		if isUnusual(summary.Missing, f.Rows, usual.Missing) {
			say(summary.Missing, "missing, far more than in training")
		} else if !s.HasProfiles() && f.Rows > 0 && summary.Missing == f.Rows {
			say(summary.Missing, "missing")
		}
		if c.Categories != nil {
			if n := summary.unseen(recoded[i]); isUnusual(n, summary.Count, usual.Unseen) {
				say(n, "unseen in training, and taken as none of %s", frame.Abridged(c.Categories))
			}
		} else if far[i] > 0 && 100*far[i] >= f.Rows {
			say(far[i], "far out of the range of training, %.6g to %.6g; here it is %.6g to %.6g",
				usual.Lowest, usual.Highest, summary.Lowest, summary.Highest)
		}
	}
	for _, drift := range drifts[:min(len(drifts), mostWarnings)] {
		l.Warnf("%s, %s", f.Source, drift)
	}
	if len(drifts) > mostWarnings {
		l.Warnf("%s: %d more such differences from the training data", f.Source, len(drifts)-mostWarnings)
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
func (l *loader) countFar(f *frame.Frame, s *schema.Schema, b binding, found *survey) ([]int, error) {
	type bounds struct {
		input           int
		lowest, highest float64
	}
	var exceeded []bounds
	for i, j := range b.inputs {
		// Bytes, as in images, are not scaled by their own range.
		if j < 0 || s.Inputs[i].Categories != nil || f.HoldsBytes(j) {
			continue
		}
		p := s.ProfileOf(i)
		margin := max(p.Highest-p.Lowest, 1e-6*math.Abs(p.Highest))
		if summary := &found.Summaries[j]; summary.Lowest < p.Lowest-margin || summary.Highest > p.Highest+margin {
			exceeded = append(exceeded, bounds{i, p.Lowest - margin, p.Highest + margin})
		}
	}
	counts, err := frame.Each(l, len(exceeded), func(k int, _ *frame.Worker) (n int, _ error) {
		cell := f.Cells(b.inputs[exceeded[k].input])
		for row := range f.Rows {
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
