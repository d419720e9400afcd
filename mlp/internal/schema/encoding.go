package schema

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A row is held as a narrow record, which a device widens into the network's inputs as it loads it.
//
//	Column      In the record                       Inputs
//	numbers     x, the indicator, the cycles        x scaled, the bins, the indicator, the cycles
//	categories  a 0 or 1 for each                   the same
//	embedded    the category's index, or -1         a 0 or 1 for each

// An Encoding is what a column of numbers gives the network beyond (x - Centre) * Scale.
// A missing x is first replaced by the column's Mean.
type Encoding struct {
	// Clip has the lowest and the highest x of the scaled input.
	Clip []float64 `json:"clip,omitzero"`
	// Edges ascend. The bin between neighbours a and b is BinHeight * (clamp(x, a, b) - clamp(Centre, a, b)) / (b - a).
	Edges     []float64 `json:"edges,omitzero"`
	BinHeight float64   `json:"bin_height,omitzero"`
	// Indicator adds an input that is 1 if x is missing, and otherwise 0.
	Indicator bool `json:"indicator,omitzero"`
	// Periods each add sin(2πx / period), and then the cosine.
	Periods []float64 `json:"periods,omitzero"`
}

// MaxBins is the most bins of a column.
const MaxBins = 256

// Bins returns their number.
func (e *Encoding) Bins() int { return max(len(e.Edges)-1, 0) }

// derived returns the number of a record's values that follow x.
func (e *Encoding) derived() int {
	if e.Indicator {
		return 1 + 2*len(e.Periods)
	}
	return 2 * len(e.Periods)
}

func (e *Encoding) widens() bool { return e.Clip != nil || e.Edges != nil }

func (e *Encoding) addsNothing() bool { return !e.widens() && e.derived() == 0 }

func (e *Encoding) isSound() bool {
	for k := range e.Bins() {
		if e.Edges[k] >= e.Edges[k+1] {
			return false
		}
	}
	hasBins := e.Edges == nil || (e.Bins() >= 1 && e.Bins() <= MaxBins && e.BinHeight > 0)
	hasClip := e.Clip == nil || (len(e.Clip) == 2 && e.Clip[0] <= e.Clip[1])
	return hasBins && hasClip && !slices.ContainsFunc(e.Periods, func(period float64) bool { return period <= 0 })
}

// Width returns the number of the network's inputs that the column becomes.
func (c *Column) Width() int { return max(1, len(c.Categories)) + c.Bins() + c.derived() }

// RecordWidth returns the number of the column's values in a record.
func (c *Column) RecordWidth() int {
	if c.Embedded {
		return 1
	}
	return c.Width() - c.Bins()
}

// Put writes a number, or a category's index, into a record. A missing one is NaN. It returns the rest of dst.
func (c *Column) Put(dst []float64, x float64) []float64 {
	switch {
	case c.Embedded && x >= 0:
		dst[0] = x
	case c.Embedded:
		dst[0] = -1
	case c.Categories != nil:
		clear(dst[:len(c.Categories)])
		if x >= 0 {
			dst[int(x)] = 1
		}
	default:
		c.putNumber(dst, x)
	}
	return dst[c.RecordWidth():]
}

func (c *Column) putNumber(dst []float64, x float64) {
	missing := 0.0
	if math.IsNaN(x) {
		x, missing = c.Mean, 1
	}
	dst[0] = x
	dst = dst[1:]
	if c.Indicator {
		dst[0] = missing
		dst = dst[1:]
	}
	for k, period := range c.Periods {
		turns := x / period
		dst[2*k], dst[2*k+1] = math.Sincos(2 * math.Pi * (turns - math.Floor(turns)))
	}
}

// Ramps returns the inputs of a column that is not embedded, whose values in the record start at first.
func (c *Column) Ramps(first int) []simd.Ramp {
	plain := simd.Ramp{Source: first, Centre: c.Centre, Scale: c.Scale, Low: math.Inf(-1), High: math.Inf(1)}
	ramps := []simd.Ramp{plain}
	if c.Clip != nil {
		ramps[0].Low = (c.Clip[0] - c.Centre) * c.Scale
		ramps[0].High = (c.Clip[1] - c.Centre) * c.Scale
	}
	for k := range c.Bins() {
		a, b := c.Edges[k], c.Edges[k+1]
		centre, scale := min(max(c.Centre, a), b), c.BinHeight/(b-a)
		ramps = append(ramps,
			simd.Ramp{
				Source: first, Centre: centre, Scale: scale,
				Low: (a - centre) * scale, High: (b - centre) * scale,
			})
	}
	if c.Categories == nil {
		plain.Centre, plain.Scale = 0, 1
	}
	for range c.RecordWidth() - 1 {
		plain.Source++
		ramps = append(ramps, plain)
	}
	return ramps
}

// RecordWidth returns the number of values in a record of columns.
func (s *Schema) RecordWidth() (n int) {
	for i := range s.Inputs {
		n += s.Inputs[i].RecordWidth()
	}
	return n
}

// Embeds reports whether the first layer is an embedding bag over the inputs of columns.
func (s *Schema) Embeds() bool {
	return slices.ContainsFunc(s.Inputs, func(c Column) bool { return c.Embedded })
}

// Bags returns how many lists of inputs a row has, or 0 if the first layer is dense.
func (s *Schema) Bags() int {
	switch {
	case s.Lists != nil:
		return s.Lists.Bags()
	case s.Embeds():
		return 1
	}
	return 0
}

// Widens reports whether a record's values are clipped or spread over bins.
func (s *Schema) Widens() bool {
	return slices.ContainsFunc(s.Inputs, func(c Column) bool { return c.widens() })
}

// InputScaling returns the scaling that makes records into the inputs of a dense first layer.
func (s *Schema) InputScaling() *simd.Scaling {
	if !s.Widens() {
		return scalingOf(s.ramps())
	}
	return simd.NewWidening(s.ramps())
}

func (s *Schema) ramps() (all []simd.Ramp) {
	first := 0
	for i := range s.Inputs {
		all = append(all, s.Inputs[i].Ramps(first)...)
		first += s.Inputs[i].RecordWidth()
	}
	return all
}

// TargetScaling returns the scaling of the network's targets.
func (s *Schema) TargetScaling() *simd.Scaling {
	var ramps []simd.Ramp
	for _, c := range s.Targets {
		ramps = append(ramps, simd.Ramp{Centre: c.Centre, Scale: c.Scale})
	}
	return scalingOf(ramps)
}

// scalingOf takes just the ramps' centres and scales.
func scalingOf(ramps []simd.Ramp) *simd.Scaling {
	var centre, scale []float64
	for _, r := range ramps {
		centre, scale = append(centre, r.Centre), append(scale, r.Scale)
	}
	return simd.NewScaling(centre, scale)
}

// RecordSamples returns the function that presents records as samples, without targets.
func (s *Schema) RecordSamples() func(records simd.Table) kernels.Samples {
	if s.IsChess() {
		return s.PositionSamples
	}
	if s.Embeds() {
		b := newBagger(s)
		return func(records simd.Table) kernels.Samples {
			return kernels.Samples{X: records, Sparse: b.sparse(records), Variant: s.VariantIn(records)}
		}
	}
	scaling := s.InputScaling()
	return func(records simd.Table) kernels.Samples {
		return kernels.Samples{X: records, XScale: scaling, Variant: s.VariantIn(records)}
	}
}
