package async

import (
	"fmt"
	"strings"
	"time"
)

// Pushes counts what the workers of an asynchronous run sent, since it last started.
type Pushes struct {
	// Staleness counts the pushes by their staleness. Its last place also counts all above.
	Staleness []int `json:"staleness"`
	Dropped   int   `json:"dropped"`
	// Samples and LongestSilence, in seconds, are by worker, in the order of their ranks.
	Samples        []int     `json:"samples_per_worker"`
	LongestSilence []float64 `json:"longest_silence"`
}

const mostStaleness = 1024

// add counts a push that came after a silence of its worker.
func (p *Pushes) add(worker int, push pushed, silence time.Duration) {
	place := min(push.staleness, mostStaleness)
	for len(p.Staleness) <= place {
		p.Staleness = append(p.Staleness, 0)
	}
	p.Staleness[place]++
	p.Samples[worker] += push.samples
	p.LongestSilence[worker] = max(p.LongestSilence[worker], silence.Seconds())
}

// String gives the counts as a person reads them, in bins of staleness that double in width.
func (p *Pushes) String() string {
	var bins []string
	total := 0
	for lo, hi := 0, 0; lo < len(p.Staleness); lo = hi {
		hi = min(max(lo+1, 2*lo), len(p.Staleness))
		n := 0
		for _, count := range p.Staleness[lo:hi] {
			n += count
		}
		total += n
		if n > 0 && hi == lo+1 {
			bins = append(bins, fmt.Sprintf("%d: %d", lo, n))
		} else if n > 0 {
			bins = append(bins, fmt.Sprintf("%d-%d: %d", lo, hi-1, n))
		}
	}
	return fmt.Sprintf("  pushes by staleness: %s; %d of %d dropped\n  samples by worker: %v\n",
		strings.Join(bins, ", "), p.Dropped, total, p.Samples)
}
