package quality

import (
	"math"
	"slices"

	"github.com/convoy/convoy/mlp/internal/schema"
)

// A classification is of rows that each have one of some classes. Of two classes, the second is the positive one.
type classification struct {
	names     []string
	logLoss   []float64 // one
	outcomes  []outcome // by class
	confusion []float64
	ranking   ranking // of the classes that are scored
}

// An outcome is the weight of the rows that have a class, that are given it, and both.
type outcome struct{ actual, predicted, both float64 }

func newClassification(names []string, a *arena) *classification {
	n := len(names)
	c := &classification{names: names, logLoss: a.take[float64](1), outcomes: a.take[outcome](n)}
	if n <= MaxConfusion {
		c.confusion = a.take[float64](n * n)
	}
	c.ranking = newRanking(n-c.firstScored(), a)
	return c
}

// firstScored returns the first class that counts in the AUC and in F1.
func (c *classification) firstScored() int {
	if len(c.names) == 2 {
		return 1
	}
	return 0
}

// surprise returns -log p. The least p is the usual one, with which a certain mistake costs 36.
func surprise(p float64) float64 { return -math.Log(max(p, 0x1p-52)) }

func (c *classification) add(probabilities, targets []float64, weight float64) {
	actual, predicted := int(targets[0]), schema.Class(probabilities)
	c.logLoss[0] += weight * surprise(probabilities[actual])
	c.outcomes[actual].actual += weight
	c.outcomes[predicted].predicted += weight
	if predicted == actual {
		c.outcomes[actual].both += weight
	}
	if c.confusion != nil {
		c.confusion[actual*len(c.names)+predicted] += weight
	}
	if len(c.names) == 2 {
		c.ranking.add(0, probabilities[1], probabilities[0], actual == 1, weight)
		return
	}
	for class, p := range probabilities {
		c.ranking.add(class, p, 1-p, actual == class, weight)
	}
}

func (c *classification) report() *Report {
	total, commonest := 0.0, 0
	for class, o := range c.outcomes {
		total += o.actual
		if o.actual > c.outcomes[commonest].actual {
			commonest = class
		}
	}
	// The best constant gives each class its share of the rows as its probability.
	constant, entropy := make([]outcome, len(c.outcomes)), 0.0
	for class, o := range c.outcomes {
		constant[class].actual = o.actual
		entropy += o.actual * surprise(o.actual/total)
	}
	constant[commonest].predicted = total
	constant[commonest].both = constant[commonest].actual

	r := &Report{Scores: c.scores(c.outcomes, c.logLoss[0], total), Constant: c.scores(constant, entropy, total)}
	r.setAUC(c.ranking.meanAUC())
	if len(c.names) == 2 {
		r.Positive = c.names[1]
	}
	if c.confusion != nil {
		r.Classes = c.names
		r.Confusion = slices.Collect(slices.Chunk(slices.Clone(c.confusion), len(c.names)))
	}
	return r
}

func (c *classification) scores(outcomes []outcome, logLoss, total float64) Scores {
	var recall, f1 mean
	right := 0.0
	for class, o := range outcomes {
		right += o.both
		recall.addRatio(o.both, o.actual)
		if class >= c.firstScored() {
			f1.addRatio(2*o.both, o.actual+o.predicted)
		}
	}
	return Scores{
		Accuracy:         new(right / total),
		BalancedAccuracy: recall.value(),
		F1:               f1.value(),
		LogLoss:          new(logLoss / total),
	}
}
