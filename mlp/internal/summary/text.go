package summary

import (
	"fmt"
	"strings"

	"github.com/convoy/convoy/mlp/internal/budget"
	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/quality"
)

// String gives the summary as a person reads it.
func (s *Summary) String() string {
	text := s.describeRun()
	s.eachQuality(func(set string, q *quality.Report) { text += q.Describe("  ", set) })
	return text
}

// eachQuality visits that of the validation rows and that of the test set, where there is one.
func (s *Summary) eachQuality(visit func(set string, q *quality.Report)) {
	if s.ValQuality != nil {
		visit("validation", s.ValQuality)
	}
	if s.HasTestSet && s.TestQuality != nil {
		visit("test", s.TestQuality)
	}
}

func (s *Summary) describeRun() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Training took %.3f seconds for %d processes.\n", s.Seconds, s.Ranks)
	scores := metrics.Describe(s.metrics(), ", ", "validation")
	if s.HasTestSet || s.ValLoss == nil {
		scores += metrics.Describe(s.Metrics, ", ", "test")
	}
	fmt.Fprintf(&b, "  loss %.4g%s\n", s.Loss, scores)
	if s.Members != nil {
		fmt.Fprintf(&b, "  the model is the mean of %d members; each was validated on the rows that it had not seen\n",
			s.Folds)
	}
	if s.BestEpoch > 0 {
		fmt.Fprintf(&b, "  the model is that of epoch %d, the best of %d\n", s.BestEpoch, s.Epochs)
	}
	fmt.Fprintf(&b, "  %d steps, %d samples, %.0f samples/s\n", s.Steps, s.Samples, s.SamplesPerSecond)
	if s.Pushes != nil {
		b.WriteString(s.Pushes.String())
	}
	p, percent := s.Phases, 100/s.Seconds
	fmt.Fprintf(&b, "  time: data %.0f%%, compute %.0f%%, communication %.0f%%, waiting %.0f%%\n",
		p.Data*percent, p.Compute*percent, p.Communication*percent, p.Waiting*percent)
	b.WriteString(s.Utilisation.describe(s.Device))
	if m := s.Memory; m.MicroBatch > 0 {
		fmt.Fprintf(&b, "  memory: %s of %s, in micro-batches of %d\n",
			budget.Size(m.Measured), budget.Size(m.Limit), m.MicroBatch)
	}
	if n := s.Memory.Refused; n > 0 {
		fmt.Fprintf(&b, "  allocations refused for want of memory: %d\n", n)
	}
	if p := s.Packing; p != nil {
		fmt.Fprintf(&b, "  packing saved %.0f%% of the batches' memory: %d tokens, against %d with padding\n",
			100*p.Saved, p.Tokens, p.Padded)
	}
	if s.Shares != nil {
		fmt.Fprintf(&b, "  the ranks' shares of a batch: %.2f\n", s.Shares)
	}
	if s.Stopped {
		fmt.Fprintf(&b, "  stopped with a checkpoint; to go on, run the same command with --out %s\n", s.Out)
	} else {
		fmt.Fprintf(&b, "  model and reports: %s\n", s.Out)
	}
	return b.String()
}

// DescribeMetrics gives the metrics as a person reads them.
func DescribeMetrics(m checkpoint.Metrics) string {
	text := metrics.Describe(m, "", "test")
	if m.TestQuality != nil {
		text += "\n" + strings.TrimSuffix(m.TestQuality.Describe("  ", "test"), "\n")
	}
	return text
}

func (u *Utilisation) describe(device string) string {
	text := ""
	if u.GPU != nil {
		text = fmt.Sprintf("  GPU utilisation %.0f%%, its memory's %.0f%%\n", 100**u.GPU, 100**u.GPUMemory)
	} else if device == "cuda" {
		text = "  GPU utilisation is unavailable: NVML is missing, or the run was too short for it\n"
	}
	if u.Advice != "" {
		name := "CPU"
		if device == "cuda" {
			name = "GPU"
		}
		text += fmt.Sprintf("  the %s was underused: %s\n", name, u.Advice)
	}
	return text
}
