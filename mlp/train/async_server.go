package train

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/checkpoint"
)

// Pushes counts what the workers of an asynchronous run sent, since it last started.
type Pushes struct {
	// Staleness counts the pushes by their staleness. Its last place also counts all above.
	Staleness []int `json:"staleness"`
	Dropped   int   `json:"dropped"`
	// Samples and LongestSilence, in seconds, are by worker, from rank 1.
	Samples        []int     `json:"samples_per_worker"`
	LongestSilence []float64 `json:"longest_silence"`
}

const mostStaleness = 1024

func (p *Pushes) String() string {
	var bins []string
	total := 0
	for lo := 0; lo < len(p.Staleness); lo = max(lo+1, 2*lo) {
		n, hi := 0, min(max(lo+1, 2*lo), len(p.Staleness))
		for _, count := range p.Staleness[lo:hi] {
			n += count
		}
		if total += n; n > 0 && hi == lo+1 {
			bins = append(bins, fmt.Sprintf("%d: %d", lo, n))
		} else if n > 0 {
			bins = append(bins, fmt.Sprintf("%d-%d: %d", lo, hi-1, n))
		}
	}
	return fmt.Sprintf("  pushes by staleness: %s; %d of %d dropped\n  samples by worker: %v\n", strings.Join(bins, ", "), p.Dropped, total, p.Samples)
}

// A server is rank 0 in an asynchronous run. Every update changes all layers that learn, so one version stands for each layer's.
type server[T simd.Float] struct {
	*exchange[T]
	meeting  *meeting[T]
	master   *master[T]
	damping  damping
	version  int
	usual    float64 // staleness of late
	pushes   Pushes
	lastSeen []time.Time

	loss    checkpoint.Tally // since the last record
	steps   int
	since   time.Time
	stopped bool
}

func newServer[T simd.Float](e *exchange[T], m *meeting[T], workers int) *server[T] {
	s := &server[T]{
		exchange: e, meeting: m, since: time.Now(),
		pushes:   Pushes{Samples: make([]int, workers), LongestSilence: make([]float64, workers)},
		lastSeen: slices.Repeat([]time.Time{time.Now()}, workers),
	}
	delay := workers*e.lanes - 1
	if e.legacyRules {
		delay = 0 // such a run keeps its optimiser
	}
	s.damping = dampingFor(&e.Asynchrony, e.Optimizer, delay, e.lastStep/e.PushEvery)
	s.master = newMaster(e.parameters.State, &s.damping.optimizer, e.spans())
	s.master.updates = e.state.Updates
	return s
}

func (s *server[T]) serve(ctx context.Context) (outcome, error) {
	for working := len(s.lastSeen); working > 0; {
		var sender int
		var n *note
		var payload []T
		s.clock.startStep()
		s.clock.enter(waiting)
		s.team.Wait("the workers' pushes", func() (found bool) {
			sender, n, payload, found = s.inbox.Take()
			return found || ctx.Err() != nil && !s.over()
		})
		s.clock.enter(computing)
		stop := ctx.Err() != nil
		if n != nil {
			received := *n
			if working -= int(truth(received.Leaving)); !s.over() && received.Batches > 0 {
				if err := s.apply(sender, &received, payload); err != nil {
					return outcome{}, err
				}
			} else {
				received.Batches = 0
			}
			s.master.foresee(payload, s.damping.lead*s.usual)
			n.Version, n.Stop, stop = s.version, s.over(), stop || received.Stop
			s.inbox.Answer()
			if err := s.count(&received); err != nil {
				return outcome{}, err
			}
		}
		if err := s.attend(stop); err != nil {
			return outcome{}, err
		}
	}
	s.clock.endStretch()
	return outcome{s.state, &s.pushes, s.stopped}, nil
}

// over reports that no more pushes count.
func (s *server[T]) over() bool { return s.stopped || s.finished() }

func (s *server[T]) apply(sender int, n *note, payload []T) error {
	rate := s.Optimizer.RateAt(s.state.Step, s.lastStep) * s.damping.rateFactor(s.master.updates)
	p := pushed{staleness: s.version - n.Version, batches: n.Batches, rate: rate}
	for _, done := range n.Done[:n.Batches] {
		if p.samples += s.samplesAt(done.Step); !simd.Finite(done.Loss) {
			return s.diverged(done.Step+1, fmt.Sprint("the loss or its gradient on rank ", sender))
		}
	}
	if s.rule.Receive(s.master, payload, p) {
		s.usual += (float64(p.staleness) - s.usual) / 16
		s.version, s.state.Updates = s.version+1, s.master.updates
		atomic.StoreInt64(&s.words.Local()[versionWord], int64(s.version))
	} else {
		s.pushes.Dropped++
	}
	place, now, i := min(p.staleness, mostStaleness), time.Now(), sender-1
	s.pushes.Staleness = append(s.pushes.Staleness, make([]int, max(0, place+1-len(s.pushes.Staleness)))...)
	s.pushes.Staleness[place]++
	s.pushes.Samples[i] += p.samples
	s.pushes.LongestSilence[i], s.lastSeen[i] = max(s.pushes.LongestSilence[i], now.Sub(s.lastSeen[i]).Seconds()), now
	return nil
}

// count takes batches as done. An epoch ends when as many are done as it has, whichever they are.
func (s *server[T]) count(n *note) error {
	for _, done := range n.Done[:n.Batches] {
		samples := s.samplesAt(done.Step)
		s.state.Finish(done.Step, samples)
		s.loss, s.steps = checkpoint.Tally{Sum: s.loss.Sum + done.Loss, Samples: s.loss.Samples + samples}, s.steps+1
		if step := s.state.Step; step == s.earlySteps() || step == s.lastStep || step%s.epochSteps == 0 {
			s.record()
		}
		if s.state.Step%s.epochSteps == 0 {
			s.clock.endStretch()
			s.Collect()
			if err := s.endEpoch(); err != nil || s.finished() {
				return err
			}
		}
	}
	return nil
}

func (s *server[T]) record() {
	if s.steps > 0 {
		now := time.Now()
		s.meeting.review(s.loss, s.steps, now.Sub(s.since).Seconds())
		s.loss, s.steps, s.since = checkpoint.Tally{}, 0, now
	}
}

// attend does what is due by the clock. A stop is saved at once, since some worker may be slow to leave.
func (s *server[T]) attend(stop bool) error {
	stop = stop && !s.over()
	saving := stop || s.meeting.saveDue() && !s.over()
	if saving || time.Since(s.since) >= meetingInterval || s.steps >= s.curveSteps() {
		s.record()
	}
	if !saving {
		return nil
	}
	s.clock.endStretch()
	err := s.save()
	s.stopped, s.meeting.saved = stop, time.Now()
	return err
}
