package model

import (
	"slices"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A scorer adds up one thread's rows.
type scorer[T simd.Float] struct {
	schema *schema.Schema
	set    *sampler.Set
	score  kernels.Score
	tally  *quality.Tally // or nil

	values, targets []float64 // of a row
}

func (p *predictor[T]) Score(set *sampler.Set, lo, hi, threads int, tally *quality.Tally) (total kernels.Score) {
	threads = p.threadsFor(hi-lo, threads)
	scorers := make([]*scorer[T], threads)
	p.run(set, lo, hi, threads, func(thread int, r *runner[T], n int, loss float64, outputs simd.Matrix[T]) {
		if scorers[thread] == nil {
			scorers[thread] = &scorer[T]{schema: p.schema, set: set, tally: tally}
			if tally != nil && thread > 0 {
				scorers[thread].tally = quality.New(p.schema)
			}
		}
		scorers[thread].addBatch(r, n, loss, outputs)
	})
	for _, s := range scorers {
		if s != nil {
			total.Add(s.score)
		}
		if s != nil && s.tally != tally {
			tally.Merge(s.tally)
		}
	}
	return total
}

func (s *scorer[T]) addBatch(device Forwarder[T], n int, loss float64, outputs simd.Matrix[T]) {
	width, ofClasses := s.schema.OutputWidth(), s.schema.Loss == kernels.CrossEntropy
	var probabilities simd.Matrix[T]
	if ofClasses && s.tally != nil {
		probabilities = device.Softmax()
	}
	s.targets = slices.Grow(s.targets[:0], s.set.Y.Columns)[:s.set.Y.Columns]
	batch := kernels.Score{Rows: float64(n), Loss: loss}
	for i := range n {
		_, row := device.Position(i)
		s.set.Y.Read(s.targets, row)
		predicted, weight := outputs.Row(i, width), s.set.GivenWeight(row)
		batch.LossWeight += s.set.Weight(row)
		batch.Weight += weight
		if !ofClasses {
			s.values = schema.Values(s.schema, s.values[:0], predicted)
			s.addErrors(&batch, predicted, weight/float64(width))
		} else if schema.Class(predicted) == int(s.targets[0]) {
			batch.Correct += weight
		}
		if probabilities.Data != nil {
			s.values = schema.Values(s.schema, s.values[:0], probabilities.Row(i, width))
		}
		if s.tally != nil {
			s.tally.Add(s.values, s.targets, weight)
		}
	}
	s.score.Add(batch)
}

// addErrors counts each output of the current row with a weight.
func (s *scorer[T]) addErrors(score *kernels.Score, outputs []T, weight float64) {
	for j, value := range s.values[len(s.values)-len(outputs):] {
		target := s.targets[j]
		if (outputs[j] > 0) == (target > 0.5) {
			score.Correct += weight
		}
		score.SquaredError += weight * (value - target) * (value - target)
	}
}
