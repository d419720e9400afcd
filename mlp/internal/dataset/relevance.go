package dataset

import (
	"math"
	"slices"

	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// weighByRelevance lowers the bins and the categories of the columns that say little of the target by themselves,
// so that the network overfits to those later, and raises those of the columns that say most.
// A number's own scaled input stays as it is, unless it has only two values. It is collective.
func (t *fitting) weighByRelevance(g Group, inputs []schema.Column, target int, rows []int) error {
	const least, manyBins = 0.3, 24
	most := 1 + min(float64(t.encoding.Bins)/manyBins, 1) // a table with the rows for many bins can afford more
	shares, err := frame.Each(g, len(inputs), func(i int, _ *frame.Worker) (float64, error) {
		return t.explained(&inputs[i], target, rows), nil
	})
	if err != nil || len(shares) == 0 {
		return err
	}
	const leastBest = 0.05 // or else chance could make a column stand out
	best := max(slices.Max(shares), leastBest)
	for i := range inputs {
		factor := least + (most-least)*math.Sqrt(shares[i]/best)
		if c := &inputs[i]; c.Categories != nil {
			c.Scale *= factor
		} else if t.spreads[c.Position].IsFlag {
			s := &t.Summaries[c.Position]
			c.Scale = factor / (s.Highest - s.Lowest)
		} else {
			c.BinHeight *= factor
		}
	}
	return nil
}

// explained returns the share of the target's variance that lies between a column's bins or categories, less what
// chance may put there. Classes count as a 0 or 1 for each.
func (t *fitting) explained(c *schema.Column, target int, rows []int) float64 {
	edges := c.Edges
	if t.spreads[c.Position].IsFlag {
		edges = []float64{t.Summaries[c.Position].Lowest}
	}
	if c.Categories == nil && edges == nil {
		return 0
	}
	xOf, yOf := t.Cells(c.Position), t.Cells(target)
	hasClasses := t.Columns[target].Words != nil
	groups := make([]groupSums, 2+max(len(edges), len(t.Columns[c.Position].Words)))
	var whole groupSums
	squares := 0.0
	for _, row := range rows {
		group, x := -1, xOf(row) // the first has the missing values
		if c.Categories != nil && x >= 0 {
			group = int(x)
		} else if c.Categories == nil && !math.IsNaN(x) {
			group, _ = slices.BinarySearch(edges, x)
		}
		class, y := 0, yOf(row)-t.Summaries[target].Mean
		if hasClasses {
			class, y = int(yOf(row)), 1
		}
		groups[1+group].add(class, y)
		whole.add(class, y)
		squares += y * y
	}
	total, between, freedom := squares-whole.ofMeans(), -whole.ofMeans(), -1.0
	for i := range groups {
		if groups[i].rows > 0 {
			between += groups[i].ofMeans()
			freedom++
		}
	}
	if !(total > 0) || freedom >= whole.rows-1 {
		return 0
	}
	// By chance the share is about χ² over the rows. This takes off its mean and two deviations.
	chance := (freedom + 2*math.Sqrt(2*freedom)) / (whole.rows - 1)
	return max(0, between/total-chance) / (1 - freedom/(whole.rows-1))
}

// groupSums are those of the targets of some rows, by class.
type groupSums struct {
	rows    float64
	sums    map[int]float64
	squared float64 // the sum of the sums' squares
}

func (g *groupSums) add(class int, y float64) {
	if g.sums == nil {
		g.sums = map[int]float64{}
	}
	g.squared += y * (2*g.sums[class] + y)
	g.sums[class] += y
	g.rows++
}

// ofMeans returns the rows' sum of squares if each had their mean.
func (g *groupSums) ofMeans() float64 { return g.squared / max(g.rows, 1) }
