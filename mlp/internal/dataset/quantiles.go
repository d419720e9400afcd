package dataset

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A spread is how a column's numbers lie, by a sample of the training rows.
type spread struct {
	Median    float64
	Low, High float64 // the range without outliers
	Deviation float64 // of the numbers, clipped to that range
	Edges     []float64
	IsFlag    bool // it has two values
	// Grain is the largest of a few lengths that divides all the differences between the column's times, in seconds.
	Grain float64
}

// sampleRows draws a row from each of some equal runs of the frame, and leaves out those that are held out.
func sampleRows(f *frame.Frame, split sampler.Split, seed uint64) (rows []int) {
	const leastRows, mostRows, mostCells = 1 << 11, 1 << 15, 1 << 21
	runs := min(max(mostCells/len(f.Columns), leastRows), mostRows, f.Rows)
	for run := range runs {
		start, end := run*f.Rows/runs, (run+1)*f.Rows/runs
		row := start + int(sampler.Mix(^seed, uint64(run))%uint64(end-start))
		if !split.IsHeld(row) {
			rows = append(rows, row)
		}
	}
	return rows
}

// sortedSample returns a column's numbers in some rows, with its least and its greatest.
func (t *fitting) sortedSample(j int, rows []int) []float64 {
	cell, s := t.Cells(j), &t.Summaries[j]
	values := make([]float64, 0, len(rows)+2)
	for _, row := range rows {
		if x := cell(row); !math.IsNaN(x) {
			values = append(values, x)
		}
	}
	for _, extreme := range []float64{s.Lowest, s.Highest} {
		if !slices.Contains(values, extreme) {
			values = append(values, extreme)
		}
	}
	slices.Sort(values)
	return values
}

// spreadOf describes sorted numbers that are not all equal, with up to some bins. It clips them in place.
func spreadOf(sorted []float64, bins int) spread {
	s := spread{Median: sorted[len(sorted)/2]}
	lowest, highest := sorted[0], sorted[len(sorted)-1]
	isBetween := func(x float64) bool { return x > lowest && x < highest }
	s.IsFlag = !slices.ContainsFunc(sorted, isBetween)
	below, _ := slices.BinarySearch(sorted, s.Median)
	above, _ := slices.BinarySearch(sorted, math.Nextafter(s.Median, math.Inf(1)))
	lower := slices.Clone(sorted[:below])
	slices.Reverse(lower)
	s.Low = furthestUsual(s.Median, lower)
	s.High = furthestUsual(s.Median, sorted[above:])
	for i, x := range sorted {
		sorted[i] = min(max(x, s.Low), s.High)
	}
	s.Deviation = stat.PopStdDev(sorted, nil)
	if bins == 0 {
		return s
	}
	// An outer bin tells outliers from the ends of the range, by a bounded amount.
	s.Edges = slices.Concat(
		[]float64{max(lowest, 2*s.Low-s.Median)},
		quantileEdges(sorted, bins),
		[]float64{min(highest, 2*s.High-s.Median)},
	)
	const narrowest = 1e-30 // whose inverse a float32 holds
	s.Edges = slices.CompactFunc(s.Edges, func(a, b float64) bool { return math.Abs(a-b) < narrowest })
	if len(s.Edges) < 3 { // one bin would repeat the number
		s.Edges = nil
	}
	return s
}

// furthestUsual returns the last of the numbers on one side of the median, nearest first, that is no outlier.
// An outlier is over twice as far out as 99% of them.
func furthestUsual(median float64, side []float64) float64 {
	if len(side) == 0 {
		return median
	}
	last := 99 * (len(side) - 1) / 100
	limit := 2 * math.Abs(side[last]-median)
	for last+1 < len(side) && math.Abs(side[last+1]-median) <= limit {
		last++
	}
	return side[last]
}

// quantileEdges cuts sorted numbers into up to some bins of equal counts. A number that would fill several bins
// counts as filling one, so that a column of mostly zeros keeps its bins for the rest.
func quantileEdges(sorted []float64, bins int) []float64 {
	var values, counts []float64
	for i, x := range sorted {
		if i == 0 || x != sorted[i-1] {
			values, counts = append(values, x), append(counts, 0)
		}
		counts[len(counts)-1]++
	}
	if len(values) <= bins+1 {
		return values
	}
	// The capped counts fill the bins at the fixed point of this map, which falls to it.
	full := float64(len(sorted)) / float64(bins)
	for range 20 {
		total := 0.0
		for i := range counts {
			counts[i] = min(counts[i], full)
			total += counts[i]
		}
		full = total / float64(bins)
	}
	edges, filled := []float64{values[0]}, counts[0]
	for i := 1; i < len(values)-1; i++ {
		filled += counts[i]
		if len(edges) < bins && filled >= float64(len(edges))*full {
			edges = append(edges, values[i])
		}
	}
	return append(edges, values[len(values)-1])
}
