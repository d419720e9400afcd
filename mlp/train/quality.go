package train

import (
	"github.com/convoy/convoy/mlp/internal/metrics"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// Quality is a model's metrics beside those of a constant, and its confusion matrix.
type Quality = quality.Report

// A StuckLayer is a hidden layer most of whose units are constant over a sample of the training rows.
type StuckLayer = metrics.StuckLayer

// qualityOf returns that of some trained weights on the watched set. It is collective.
func (t *trainer[T]) qualityOf(weights []T, areLatest bool) (*Quality, error) {
	if areLatest && t.lastQuality != nil {
		return t.lastQuality, nil
	}
	scores, err := t.scoreOnce(t.netWeights(weights), t.watched(), quality.New(t.data.Schema))
	return scores.TestQuality, err
}

// checkLayers warns of the stuck layers of the net with some trained weights, and lists them in rank 0's summary.
// It is collective.
func (t *trainer[T]) checkLayers(s *Summary, weights []T) error {
	err := ranks.OnRoot(t.team, func() (err error) {
		s.StuckLayers, err = metrics.FindStuckLayers(t.net, t.netWeights(weights), t.data.Train)
		return err
	})
	for _, layer := range s.StuckLayers {
		t.log.Warn(layer)
	}
	return err
}
