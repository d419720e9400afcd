package quality

import (
	"math"
	"math/bits"
)

// A binning divides the line about zero as floating-point numbers do: each power of two has as many bins.
type binning struct {
	lowest, highest float64 // sizes past these share the end bins
	shift           int     // drops the bits of a float64 that a bin does not tell apart
	side            int     // bins on each side of zero
}

// newBinning returns that of n histograms for sizes from 2^lowest to 2^highest, with up to 2¹⁷ bins between them.
// Past [MaxHistograms], they have none.
func newBinning(n, lowest, highest int) binning {
	if n > MaxHistograms {
		return binning{}
	}
	const allBins, mostBits, mantissaBits = 1 << 17, 10, 52
	octaves := highest - lowest
	keptBits := min(bits.Len(uint(allBins/(2*n*octaves)))-1, mostBits)
	return binning{
		lowest:  math.Ldexp(1, lowest),
		highest: math.Ldexp(1, highest),
		shift:   mantissaBits - keptBits,
		side:    octaves << keptBits,
	}
}

func (b *binning) bins() int { return 2 * b.side }

// ofSize returns how many bins lie between zero and a size.
func (b *binning) ofSize(size float64) int {
	if !(size > b.lowest) {
		return 0
	}
	above := math.Float64bits(min(size, b.highest)) - math.Float64bits(b.lowest)
	return min(int(above>>b.shift), b.side-1)
}

// ofNumber returns the bin of a number. Bins are finest near zero.
func (b *binning) ofNumber(x float64) int {
	if x < 0 {
		return b.side - 1 - b.ofSize(-x)
	}
	return b.side + b.ofSize(x)
}

// ofProbability returns the bin of a probability, for a binning up to a half. Bins are finest near 0 and 1.
func (b *binning) ofProbability(p, complement float64) int {
	if p < complement {
		return b.ofSize(p)
	}
	return b.bins() - 1 - b.ofSize(complement)
}

// A ranking has, for each of some classes, a histogram of its predicted probability.
type ranking struct {
	binning
	counts []split
}

// A split is the weight of some rows that are of a class, and of some that are not.
type split struct{ positive, negative float64 }

func newRanking(classes int, a *arena) ranking {
	b := newBinning(classes, -33, -1)
	return ranking{b, a.take[split](classes * b.bins())}
}

func (r *ranking) add(class int, p, complement float64, isPositive bool, weight float64) {
	if r.side == 0 {
		return
	}
	count := &r.counts[class*r.bins()+r.ofProbability(p, complement)]
	if isPositive {
		count.positive += weight
	} else {
		count.negative += weight
	}
}

// meanAUC returns the mean area under the classes' ROC curves: the chance that a positive row ranks above a negative
// one, with ties as half. It leaves out a class that has only one kind of row, and is nil if that is all of them.
func (r *ranking) meanAUC() *float64 {
	var areas mean
	for first := 0; first < len(r.counts); first += r.bins() {
		var below split
		wins := 0.0
		for _, count := range r.counts[first:][:r.bins()] {
			wins += count.positive * (below.negative + count.negative/2)
			below.positive += count.positive
			below.negative += count.negative
		}
		areas.addRatio(wins, below.positive*below.negative)
	}
	return areas.value()
}
