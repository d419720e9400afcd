package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convoy/convoy/collectives"
	"github.com/convoy/convoy/mlp/internal/plan"
	"github.com/convoy/convoy/spmd"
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

func (t *trainer[T]) utilisation(s *Summary) (u Utilisation) {
	var workers Phases
	idle := s.Idle()
	for rank, p := range s.RankPhases {
		if !slices.Contains(idle, rank) {
			workers.Add(p, 1)
		}
	}
	u.Compute = workers.Compute / max(workers.Sum(), 1e-300)
	used := u.Compute
	if t.devices.OnGPUs {
		sums := []float64{t.readings.GPU, t.readings.Memory, t.readings.Readings}
		collectives.Allreduce(t.team, sums, sums, spmd.Sum)
		if readings := sums[2]; readings > 0 {
			u.GPU = new(sums[0] / readings)
			u.GPUMemory = new(sums[1] / readings)
			used = *u.GPU
		}
	}
	const underused, longEnough = 0.6, 0.1
	if used < underused && s.Seconds > longEnough {
		u.Advice = t.advise(s, workers, s.Ranks-len(idle))
	}
	return u
}

// advise says what to change, given the sum of the workers' phases.
func (t *trainer[T]) advise(s *Summary, p Phases, workers int) string {
	slowest := slices.MaxFunc(s.RankPhases, func(a, b Phases) int { return cmp.Compare(a.Compute, b.Compute) })
	mostlyWaits := p.Waiting > p.Communication && p.Data <= p.Waiting+p.Communication
	isUneven := slowest.Compute*float64(workers) > 1.3*p.Compute
	switch {
	case s.Oversubscribed:
		return "there are more threads than cores; use fewer ranks or --threads"
	case s.Idling != nil:
		return s.Idling.String()
	case mostlyWaits && isUneven && !t.Balance && !t.plan.Asynchronous:
		return "some ranks are slower than others; try --balance"
	}
	const otherwise = "steps are short beside the exchange that follows each; raise --batch, or try --batch auto"
	return cmp.Or(s.Bottleneck(p), otherwise)
}

// An Aggregation describes a value of --aggregate.
type Aggregation = plan.Aggregate

// Aggregation describes the way in which the run summed its gradients.
func (s *Summary) Aggregation() Aggregation { return plan.FindAggregate(s.Aggregate) }

// Bottleneck says what to change if fetching batches or waiting for rank 0 takes much of p,
// a sum or mean of the run's phases. Otherwise it returns "".
func (s *Summary) Bottleneck(p Phases) string {
	const large = 0.25
	fetching := p.Data / p.Sum()
	waiting := p.Waiting / p.Sum()
	exchange := (p.Communication + p.Waiting) / p.Sum()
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
