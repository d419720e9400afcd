// Package quality works out the metrics that say more of a model than its loss does, and those of the best constant.
//
// A [Tally] is sums over rows, in a few megabytes however many rows there are. So tallies of ranks, blocks and folds
// merge by addition. The AUC and the median, which would need all rows in order, come from fine histograms.
package quality

import (
	"gonum.org/v1/gonum/floats"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Limits of size.
const (
	// MaxConfusion is the most classes that a confusion matrix is kept for.
	MaxConfusion = 100
	// MaxHistograms is the most classes or targets that have an AUC, or a constant's MAE.
	MaxHistograms = 256
	// MostBytes is about the most memory that a tally takes.
	MostBytes = 2_300_000
)

// A Tally adds up predictions for one schema's targets.
type Tally struct {
	numbers []float64
	task    task
}

// A task is a kind of target. Its sums lie in a tally's numbers.
type task interface {
	add(predicted, targets []float64, weight float64)
	report() *Report
}

// New returns an empty tally.
func New(s *schema.Schema) *Tally {
	var counting arena
	taskOf(s, &counting)
	t := &Tally{numbers: make([]float64, counting.used)}
	t.task = taskOf(s, &arena{numbers: t.numbers})
	return t
}

func taskOf(s *schema.Schema, a *arena) task {
	switch {
	case s.Classes() != nil:
		return newClassification(s.Classes(), a)
	case s.Loss == kernels.BinaryCrossEntropy:
		return newLabelling(len(s.Targets), a)
	}
	return newRegression(s.Targets, a)
}

// Add counts a row, given its [schema.Values] and its targets, which for classes are one index.
func (t *Tally) Add(predicted, targets []float64, weight float64) {
	t.task.add(predicted, targets, weight)
}

// Numbers returns the sums themselves, which ranks can add up in place.
func (t *Tally) Numbers() []float64 { return t.numbers }

// Merge adds another tally's rows.
func (t *Tally) Merge(other *Tally) { floats.Add(t.numbers, other.numbers) }

// Report returns the metrics of the rows so far, which must have some weight.
func (t *Tally) Report() *Report { return t.task.report() }

// An arena deals out a tally's numbers. Without any, it only counts them.
type arena struct {
	numbers []float64
	used    int
}

// take returns n structs, all of whose fields are float64.
func (a *arena) take[T any](n int) []T {
	first := a.used
	a.used += n * len(simd.As[float64](make([]T, 1)))
	if a.numbers == nil {
		return nil
	}
	return simd.As[T](a.numbers[first:a.used])
}
