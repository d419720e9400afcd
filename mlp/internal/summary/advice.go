package summary

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/plan"
)

// Utilisation is how busy the devices were, as shares of the time. A figure that could not be measured is nil.
type Utilisation struct {
	// Compute is the workers' mean share of computing.
	Compute float64 `json:"compute"`
	// GPU and GPUMemory are NVML's: the time in which a kernel ran, and in which memory was read or written.
	GPU       *float64 `json:"gpu,omitempty"`
	GPUMemory *float64 `json:"gpu_memory,omitempty"`
	// Advice says why the devices were underused, and what to change.
	Advice string `json:"advice,omitempty"`
}

// Advise says what to change, given the sum of the workers' phases, and whether --balance could be added.
func (s *Summary) Advise(p metrics.Phases, mayBalance bool) string {
	workers := s.Ranks - len(s.Idle())
	slowest := slices.MaxFunc(s.RankPhases, func(a, b metrics.Phases) int { return cmp.Compare(a.Compute, b.Compute) })
	mostlyWaits := p.Waiting > p.Communication && p.Data <= p.Waiting+p.Communication
	isUneven := slowest.Compute*float64(workers) > 1.3*p.Compute
	switch {
	case s.Oversubscribed:
		return "there are more threads than cores; use fewer ranks or --threads"
	case s.Idling != nil:
		return s.Idling.String()
	case mostlyWaits && isUneven && mayBalance:
		return "some ranks are slower than others; try --balance"
	}
	const otherwise = "steps are short beside the exchange that follows each; raise --batch, or try --batch auto"
	return cmp.Or(s.Bottleneck(p), otherwise)
}

// Aggregation describes the way in which the run summed its gradients.
func (s *Summary) Aggregation() plan.Aggregate { return plan.FindAggregate(s.Aggregate) }

// Bottleneck says what to change if fetching batches or waiting for rank 0 takes much of p,
// a sum or mean of the run's phases. Otherwise it returns "".
func (s *Summary) Bottleneck(p metrics.Phases) string {
	const large = 0.25
	fetching := p.Data / p.Sum()
	waiting := p.Waiting / p.Sum()
	exchange := (p.Communication + p.Waiting) / p.Sum()
	if fetching > large && fetching > exchange && s.Stream != nil {
		return fmt.Sprintf("reading the stream takes %.0f%% of the time: try more cores, "+
			"or a format that is quicker to read, such as npy or Parquet in small row groups", 100*fetching)
	}
	if fetching > large && fetching > exchange {
		return fmt.Sprintf("fetching batches takes %.0f%% of the time: try a larger --batch, more processes, "+
			"or more memory if the data is mapped from a file", 100*fetching)
	}
	aggregate := s.Aggregation()
	root := s.RankPhases[0]
	rootIsBusy := aggregate.OnRoot && s.Pushes == nil && root.Waiting/root.Sum() < waiting/2
	if rootIsBusy && exchange > large && p.Waiting >= p.Communication {
		return fmt.Sprintf("waiting, mostly for rank 0 to aggregate, takes %.0f%% of the time: "+
			"try --aggregate sharded", 100*waiting)
	}
	return ""
}
