package batch

import (
	"math"
	"slices"
)

// Window is the number of steps between a [Tuner]'s decisions, while it searches.
const Window = 10

// A Tuner doubles a batch while that raises the throughput, and then settles on the smallest that was nearly as fast
// as any. Smaller batches learn more from a sample. It searches again when the utilisation has moved, or when memory
// has come free, and it halves a batch that no longer fits.
type Tuner struct {
	Batch, Least, Most int
	Settled            bool
	// Fits reports whether a batch is within the share of memory.
	Fits func(batch int) bool

	tried   []trial
	windows int // at the current batch
	watch   watch
}

type trial struct {
	batch int
	rate  float64 // its best window's, since noise only slows a window
}

// A watch is what a tuner has seen since it settled, in spells of about a second.
type watch struct {
	seconds, computing float64 // of the current spell
	spells             int
	usual              float64 // the first spell's utilisation
	drifting           int     // spells in a row whose utilisation was far from that
	cramped            bool    // a larger batch did not fit
}

const (
	clearGain   = 1.25 // which one window is enough to show
	leastGain   = 1.03
	nearly      = 0.96
	mostWindows = 4
	leastToStop = 512 // smaller batches are quick to try, and their windows so short that one stall can span several
	underused   = 0.5 // below this share of computing, a larger batch is always worth a try

	spellSeconds = 1
	drift        = 0.15 // of the utilisation
	driftSpells  = 3
)

// A Change is why a settled batch is no longer the one to use.
type Change string

// The changes.
const (
	Unchanged       Change = ""
	MemoryIsShort   Change = "the batch no longer fits in its share of memory"
	MemoryCameFree  Change = "there is now room for a larger batch"
	UtilisationFell Change = "the utilisation has fallen"
	UtilisationRose Change = "the utilisation has risen"
)

// Observe takes a search's window: its samples per second, and the share of it that the ranks spent computing.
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
	hasRoom := t.hasRoom()
	if hasRoom && !flat {
		t.Batch = t.larger()
		return
	}
	enough := nearly * best(t.tried)
	chosen := slices.IndexFunc(t.tried, func(trial trial) bool { return trial.rate >= enough })
	t.watch = watch{cramped: chosen == n-1 && !hasRoom}
	t.Batch = t.tried[chosen].batch
	t.Settled = true
}

func (t *Tuner) larger() int { return min(2*t.Batch, t.Most) }

// hasRoom reports whether the batch may grow. The margin keeps one that only just fits from coming and going.
func (t *Tuner) hasRoom() bool { return t.Batch < t.Most && t.Fits(t.larger()+t.larger()/8) }

// Watch takes some seconds at the settled batch, and the share of them that the ranks spent computing.
func (t *Tuner) Watch(seconds, utilisation float64) Change {
	w := &t.watch
	w.seconds += seconds
	w.computing += seconds * utilisation
	if w.seconds < spellSeconds {
		return Unchanged
	}
	utilisation = w.computing / w.seconds
	w.seconds, w.computing = 0, 0
	w.spells++
	if w.spells == 1 {
		w.usual = utilisation
	}
	w.drifting++
	if math.Abs(utilisation-w.usual) <= drift {
		w.drifting = 0
	}
	switch {
	case t.shrink():
		t.watch = watch{cramped: true}
		return MemoryIsShort
	case w.cramped && t.hasRoom():
		t.search(t.Batch)
		return MemoryCameFree
	case w.drifting < driftSpells:
		return Unchanged
	case utilisation < w.usual: // a larger batch may hide what now holds the ranks up
		t.search(t.Batch)
		return UtilisationFell
	}
	t.search(t.Least) // a smaller one may now do
	return UtilisationRose
}

// shrink halves the batch until it fits, and reports whether it had to.
func (t *Tuner) shrink() bool {
	before := t.Batch
	for t.Batch > t.Least && !t.Fits(t.Batch) {
		t.Batch = max(t.Batch/2, t.Least)
	}
	return t.Batch < before
}

func (t *Tuner) search(from int) {
	t.Batch = from
	t.Settled = false
	t.tried = t.tried[:0]
}

func best(trials []trial) (rate float64) {
	for _, t := range trials {
		rate = max(rate, t.rate)
	}
	return rate
}
