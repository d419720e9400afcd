package cpu

import (
	"iter"
	"math"
	"math/bits"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A Cost estimates a step, in nanoseconds, to show how many cores should share it and how. It is a formula and not a
// timing, so that ranks and reruns decide alike. Amounts of memory are in words of four bytes.
type Cost struct {
	Batch  int
	Sample float64 // its forward and backward pass, on one core
	Update float64 // on one core
	Words  float64 // in the dense layers' weights

	size   float64 // of an element
	inputs float64
	layers []layerCost
}

// A layerCost is a dense layer's shape, with its outputs padded.
type layerCost struct{ in, width, panels float64 }

// These were fitted on two Zen 5 cores, between the figures for a shared L3 cache and for separate ones.
const (
	parameterTime = 0.026 // for a sample
	unitTime      = 0.15
	layerTime     = 10
	updateTime    = 0.15 // for a word
	passingTime   = 0.3  // for a word that one core writes and another reads
	pairTime      = 500  // a barrier of two cores
)

// These are calculated from what processors' makers state, and no machine has confirmed them.
const (
	// LineTime is for a cache line that cores take from each other in turn.
	LineTime = 50
	// saturatingCores together use all of a node's memory bandwidth.
	saturatingCores = 32
	// leastRows is the fewest samples that keep a product's kernel busy. Fewer take as long.
	leastRows = 4
	// entryTime is for a word of a table's row that a sample lists.
	entryTime = 0.1
)

// CostOf returns that of a batch, for elements of this type. It leaves out a table: see [Cost.WithTable].
func CostOf(net kernels.Net, element simd.Element, batch int) Cost {
	c := Cost{Batch: batch, size: float64(element.Size()) / 4}
	if net.EmbeddingBag == nil {
		c.inputs = float64(net.Widths[0])
	}
	parameters, units := 0, c.inputs
	for _, s := range net.Shapes() {
		width := float64(simd.Padded[float32](s.Out))
		units += width
		if s.Table {
			continue
		}
		parameters += s.Parameters() / s.Variants
		c.Words += c.size * float64((1+s.In)*s.Variants) * width
		c.layers = append(c.layers, layerCost{in: float64(s.In), width: width, panels: math.Ceil(width / panelWidth())})
	}
	c.Sample = c.size*(parameterTime*float64(parameters)+unitTime*units) + layerTime*float64(net.Layers())
	c.Update = updateTime * c.Words
	return c
}

func panelWidth() float64 { return float64(simd.Panel[float32]()) }

// WithTable adds a table, of which a sample lists and an update changes so many words.
func (c Cost) WithTable(listed, updated float64) Cost {
	c.Sample += entryTime * listed
	c.Update += updateTime * updated
	return c
}

// Barrier returns the time in which cores meet. They count themselves on one cache line.
func Barrier(cores int) float64 { return pairTime + LineTime*float64(max(cores-2, 0)) }

// Passing returns the time in which each of several cores reads words that others wrote, or writes for them.
func Passing(words float64, cores int) float64 { return passingTime * words * crowding(cores) }

// crowding is the factor by which cores slow each other once they have used up the memory's bandwidth.
func crowding(cores int) float64 { return max(1, float64(cores)/saturatingCores) }

// Alone returns the step's time on one core.
func (c Cost) Alone() float64 { return float64(c.Batch)*c.Sample + c.Update }

// Pass returns the time of one core's samples, when several share them.
func (c Cost) Pass(cores int) float64 {
	return c.Sample * max(float64(c.Batch)/float64(cores), float64(min(c.Batch, leastRows)))
}

// SharedUpdate returns the time of an update that cores share.
func (c Cost) SharedUpdate(cores int) float64 { return c.Update / float64(cores) * crowding(cores) }

// ByGradients returns the step's time when each core takes some samples, and then sums and updates some weights.
// It writes its gradient for the others, reads its part of theirs, and reads their new weights.
func (c Cost) ByGradients(cores int) float64 {
	k := float64(cores)
	return c.Pass(cores) + c.SharedUpdate(cores) + 4*Barrier(cores) + Passing(c.Words*(3*k-2)/k, cores)
}

// ByActivations returns the step's time when each core takes some panels of each layer. Cores beyond a layer's panels
// share a panel by its samples, and then all read its weights. Cores beyond even those wait.
func (c Cost) ByActivations(cores int) float64 {
	k, n := float64(cores), float64(c.Batch)
	var busy, read, common float64 // words in all the cores' hands, of activations, and of weights
	for i, l := range c.layers {
		parts := max(l.panels, 2)
		ownSamples := min(1, parts/k)
		if i == 0 {
			read += n * c.inputs * ownSamples
		}
		read += n * max(l.width*ownSamples, min(l.width, panelWidth()))
		if k > l.panels {
			common += l.in * min(l.width, panelWidth())
		} else {
			common += l.in * panelWidth() / 2 // at most one panel straddles two cores
		}
		busy += c.size * (1 + l.in) * l.width * k / min(k, max(l.panels*n/leastRows, 2))
	}
	waiting := max(1, busy/max(c.Words, 1))
	arithmetic := n*c.Sample/k*waiting + c.SharedUpdate(cores)
	passed := c.size * (2*read + common) * 2 * (k - 1) / k
	return arithmetic + 2*float64(len(c.layers))*Barrier(cores) + Passing(passed, cores)
}

// Threads returns how many of at most so many threads take the step soonest, and its time.
func (c Cost) Threads(most int) (threads int, time float64) {
	threads, time = 1, c.Alone()
	for k := range Counts(most) {
		shared := min(c.ByGradients(k), c.ByActivations(k))
		if shared < time {
			threads, time = k, shared
		}
	}
	return threads, time
}

// Counts yields the numbers of cores that are worth comparing, from 2 up to and with most.
func Counts(most int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for k := 2; k < most; k += max(1, 1<<bits.Len(uint(k))/8) {
			if !yield(k) {
				return
			}
		}
		if most > 1 {
			yield(most)
		}
	}
}

// threadsForWork returns how many threads repay a task of so many multiplications. Each needs enough to repay waking
// it, and beyond 16 of them, to repay the others' wait for it as well.
func threadsForWork(work int) int {
	const wakingWork, waitingWork = 1 << 17, 1 << 13
	return max(1, min(work/wakingWork, int(math.Sqrt(float64(work/waitingWork)))))
}
