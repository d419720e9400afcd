package dataset

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// An Encoding asks for more than plain inputs: clipped outliers, quantile bins, indicators of missing values,
// the cycles of times, and an embedding for many categories.
type Encoding struct {
	// Bins is about how many a column of numbers gets.
	Bins int
	// Forecast says that later times than the training rows' matter, which bins would hide the trend from.
	Forecast bool
}

// A Size is that of a table, before its columns are fitted.
type Size struct {
	Rows     int
	Numbers  int // columns of them
	Classes  int // or 0
	Minority int // about how many rows lack the commonest class
	Streamed bool
}

// streamed returns the size of a stream of about so many rows, given that of its sample.
func (s Size) streamed(rows float64) Size {
	rows = max(rows, float64(s.Rows))
	s.Minority = int(rows * float64(s.Minority) / float64(s.Rows))
	s.Rows = int(rows)
	s.Streamed = true
	return s
}

// isTable reports whether a frame has columns, and not pixels or sparse rows.
func isTable(f *frame.Frame) bool { return f.Lists == "" && f.Tables[0].Element != simd.Uint8 }

func (r *reading) size() Size {
	target := r.bound.targets[0]
	s := Size{Rows: r.Rows, Classes: len(r.Columns[target].Words)}
	for j, c := range r.Columns {
		if c.Kind == literal.Numbers && !slices.Contains(r.bound.targets, j) {
			s.Numbers++
		}
	}
	if s.Classes > 0 {
		rows, class := sampleRows(r.Frame, sampler.Split{Rows: r.Rows}, 0), r.Cells(target)
		counts := make([]int, s.Classes)
		for _, row := range rows {
			counts[int(class(row))]++
		}
		s.Minority = r.Rows - r.Rows*slices.Max(counts)/len(rows)
	}
	return s
}

// measureSpreads finds that of each input which holds numbers that vary. It is collective.
func (t *fitting) measureSpreads(g Group, inputs []int, split sampler.Split, seed uint64) error {
	varying := slices.DeleteFunc(slices.Clone(inputs), func(j int) bool {
		return t.Columns[j].Kind == literal.Text || t.Summaries[j].constant()
	})
	rows := sampleRows(t.Frame, split, seed)
	spreads, err := frame.Each(g, len(varying), func(k int, _ *frame.Worker) (spread, error) {
		sorted := t.sortedSample(varying[k], rows)
		grain := grainOf(sorted, t.Columns[varying[k]].Unit)
		s := spreadOf(sorted, t.encoding.Bins)
		s.Grain = grain
		return s, nil
	})
	t.spreads = map[int]spread{}
	for k, s := range spreads {
		t.spreads[varying[k]] = s
	}
	return err
}

// encodedNumber fits a column of numbers that has a spread.
func (t *fitting) encodedNumber(j int, s spread) schema.Column {
	// The scaled input stays within reach, however rare its large values are.
	const reach = 5
	c := schema.Column{Name: t.Columns[j].Name, Position: j, Mean: s.Median, Centre: s.Median}
	c.Scale = 1 / max(s.Deviation, (s.High-s.Median)/reach, (s.Median-s.Low)/reach, 1/math.MaxFloat32)
	c.Clip = []float64{s.Low, s.High}
	c.Indicator = t.Summaries[j].Missing > 0
	c.Edges = s.Edges
	details := []string{fmt.Sprintf("median %.4g, clipped to %.4g and %.4g", s.Median, s.Low, s.High)}
	if unit := t.Columns[j].Unit; unit != "" {
		details = []string{encodeTime(&c, s, unit)}
		if t.encoding.Forecast {
			c.Edges = nil
		}
	}
	if c.Edges != nil {
		c.BinHeight = binHeight
		details = append(details, frame.Plural(c.Bins(), "bin"))
	}
	t.say(j, t.quantity(j)+", standardised", "%s%s",
		strings.Join(details, ", "), t.missing(j, "the median, with an indicator"))
	return c
}

// Lengths of time, in seconds.
const (
	hour = 3600
	day  = 24 * hour
	week = 7 * day
	year = 365.2425 * day
)

// A cycle of the calendar becomes the sines and cosines of its first harmonics.
var cycles = []struct {
	name      string
	seconds   float64
	harmonics int
	least     float64 // turns that the times must span, to tell it from the trend
}{
	{"hour", day, 4, 2},
	{"weekday", week, 3, 2},
	{"month", year, 2, 1.5},
}

// secondOf returns the length of a second in a unit.
func secondOf(unit literal.TimeUnit) float64 { return 1e9 / literal.TimeUnits[unit].Nanoseconds }

// grainOf returns [spread.Grain], or 0 if none of the lengths divides the differences.
func grainOf(sorted []float64, unit literal.TimeUnit) float64 {
	for _, grain := range []float64{week, day} {
		isBetween := func(x float64) bool {
			return math.Abs(math.Remainder((x-sorted[0])/secondOf(unit), grain)) > hour // as summer time is
		}
		if unit != "" && !slices.ContainsFunc(sorted, isBetween) {
			return grain
		}
	}
	return 0
}

// encodeTime gives a column its cycles, and lets its trend go on for as long again as it was seen. It says what it did.
func encodeTime(c *schema.Column, s spread, unit literal.TimeUnit) string {
	span := s.High - s.Low
	c.Clip = []float64{s.Low - span, s.High + span}
	parts := []string{"trend"}
	for _, cycle := range cycles {
		period := cycle.seconds * secondOf(unit)
		if cycle.seconds <= s.Grain || span < cycle.least*period {
			continue
		}
		parts = append(parts, cycle.name)
		for k := range cycle.harmonics {
			c.Periods = append(c.Periods, period/float64(k+1))
		}
	}
	return strings.Join(parts, ", ")
}

// Adam moves a weight about as fast whatever its input, so these heights set how soon the network uses each kind.
// The rows of an embedding have the fewest samples, and would be the first to overfit.
const (
	binHeight      = 0.5
	categoryHeight = 0.5
	embeddedHeight = 0.25
)

// encodeCategories scales them. If one column or all together have too many for a dense layer,
// it has all choose rows of an embedding bag.
func encodeCategories(inputs []schema.Column) {
	const mostInAll = 512
	total := 0
	for i := range inputs {
		total += len(inputs[i].Categories)
	}
	hasMany := func(c schema.Column) bool { return len(c.Categories) > maxCategories }
	embeds := total > mostInAll || slices.ContainsFunc(inputs, hasMany)
	for i := range inputs {
		c := &inputs[i]
		if c.Categories == nil {
			continue
		}
		c.Embedded = embeds
		c.Scale = categoryHeight
		if hasMany(*c) {
			c.Scale = embeddedHeight
		}
	}
}
