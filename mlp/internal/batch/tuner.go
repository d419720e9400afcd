package batch

// Window is the number of steps between a [Tuner]'s decisions.
const Window = 10

// A Tuner doubles a batch while that raises the throughput, and then settles for
// good on the smallest that was nearly as fast as any. Smaller batches learn more from a sample.
type Tuner struct {
	Batch, Most int
	Settled     bool

	tried   []trial
	windows int // at the current batch
}

type trial struct {
	batch int
	rate  float64 // its best window's, since noise only slows a window
}

const (
	clearGain   = 1.25 // which one window is enough to show
	leastGain   = 1.03
	nearly      = 0.96
	mostWindows = 4
	leastToStop = 512 // smaller batches are quick to try, and their windows so short that one stall can span several
	underused   = 0.5 // below this share of computing, a larger batch is always worth a try
)

// Observe takes a window's samples per second, and the share of it that the ranks spent computing.
func (t *Tuner) Observe(rate, utilisation float64) {
	t.windows++
	if t.windows == 1 {
		t.tried = append(t.tried, trial{batch: t.Batch})
	}
	n := len(t.tried)
	t.tried[n-1].rate = max(t.tried[n-1].rate, rate)
	if t.windows < mostWindows && (t.Batch == t.Most || (n > 1 && t.tried[n-1].rate < clearGain*best(t.tried[:n-1]))) {
		return
	}
	flat := n > 2 && t.Batch >= leastToStop && best(t.tried) < leastGain*best(t.tried[:n-2]) && utilisation > underused
	t.windows = 0
	if t.Batch < t.Most && !flat {
		t.Batch = min(2*t.Batch, t.Most)
		return
	}
	for _, trial := range t.tried {
		if trial.rate >= nearly*best(t.tried) {
			t.Batch, t.Settled = trial.batch, true
			return
		}
	}
}

func best(trials []trial) (rate float64) {
	for _, t := range trials {
		rate = max(rate, t.rate)
	}
	return rate
}
