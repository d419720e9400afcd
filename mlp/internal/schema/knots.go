package schema

import (
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A number's bins and its clipped value are straight lines between knots, which are the edges and the ends of the
// clip. So is their product with a first layer. Once the weights are fixed, a table can hold that product at each
// knot, and a number then costs two of its rows however many bins it has. A category costs one row.

// Knots list a record's rows of such a table, with a factor for each.
type Knots struct {
	numbers    []knottedNumber
	plain      []plainInput
	categories []knottedCategory
	rows       [][]Term
	embedded   bool // a record has each category's index
}

// A Term is an input's share in a row of the table.
type Term struct {
	Input  int
	Factor float64
}

type knottedNumber struct {
	source, row int
	knots       []float64 // padded with +Inf to a power of two
	inverses    []float64 // of the gaps
	last        float64
}

type plainInput struct {
	simd.Ramp
	row int
}

type knottedCategory struct {
	source, row, count int
	centre, scale      float64
}

// NewKnots returns those of a schema of columns. They have the same table for [Schema.WithIndices].
func NewKnots(s *Schema) *Knots {
	k := &Knots{embedded: s.Embeds()}
	source, input := 0, 0
	for i := range s.Inputs {
		c := &s.Inputs[i]
		if c.Categories == nil {
			k.addNumber(c, source, input)
		} else {
			k.categories = append(k.categories, knottedCategory{source, len(k.rows), c.Width(), c.Centre, c.Scale})
			for category := range c.Width() {
				k.rows = append(k.rows, []Term{{input + category, 1}})
			}
		}
		source += c.RecordWidth()
		input += c.Width()
	}
	return k
}

func (k *Knots) addNumber(c *Column, source, input int) {
	knots := slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Edges, c.Clip))))
	ramps := c.Ramps(source)
	var bounded []int
	for j, ramp := range ramps {
		if c.Edges != nil && !math.IsInf(ramp.High, 1) {
			bounded = append(bounded, j)
		} else {
			k.plain = append(k.plain, plainInput{ramp, len(k.rows)})
			k.rows = append(k.rows, []Term{{input + j, 1}})
		}
	}
	if bounded == nil {
		return
	}
	n := knottedNumber{source: source, row: len(k.rows), last: knots[len(knots)-1]}
	for i, knot := range knots {
		var terms []Term
		for _, j := range bounded {
			terms = append(terms, Term{input + j, ramps[j].At(knot)})
		}
		k.rows = append(k.rows, terms)
		if i > 0 {
			n.inverses = append(n.inverses, 1/(knot-knots[i-1]))
		}
	}
	n.knots = knots[:len(knots)-1]
	for len(n.knots)&(len(n.knots)-1) != 0 {
		n.knots = append(n.knots, math.Inf(1))
	}
	k.numbers = append(k.numbers, n)
}

// Rows returns, for each row of the table, the inputs whose weights add up to it.
func (k *Knots) Rows() [][]Term { return k.rows }

// usual returns the length of a record's list if each column has one category.
func (k *Knots) usual() int { return 2*len(k.numbers) + len(k.plain) + len(k.categories) }

// Pay reports whether the table is quicker than a first layer with this many inputs.
func (k *Knots) Pay(inputs int) bool {
	const entryWork = 3 // a listed row takes as long as this many of a dense layer
	isShifted := func(c knottedCategory) bool { return c.centre != 0 }
	return k.embedded || (entryWork*k.usual() <= inputs && !slices.ContainsFunc(k.categories, isShifted))
}

// Longest returns the most entries that a record's list can have.
func (k *Knots) Longest() int {
	longest := k.usual()
	for i := 0; i < len(k.categories) && !k.embedded; i++ {
		longest += k.categories[i].count - 1
	}
	return longest
}

// Sparse returns the lists of whichever records are at that address when they are read.
func (k *Knots) Sparse(records *simd.Table) *kernels.Sparse {
	longest := k.Longest()
	return &kernels.Sparse{
		Valued:  true,
		Longest: longest,
		Length: func(row int) int {
			if longest == k.usual() {
				return longest
			}
			return k.length(records, row)
		},
		Expand: func(row int, inputs []int32, values []float64) {
			switch record := records.RowBytes(row, row+1); records.Element {
			case simd.Uint8:
				k.expand(record, inputs, values)
			case simd.Float32:
				k.expand(simd.As[float32](record), inputs, values)
			default:
				k.expand(simd.As[float64](record), inputs, values)
			}
		},
	}
}

func (k *Knots) length(records *simd.Table, row int) int {
	switch record := records.RowBytes(row, row+1); records.Element {
	case simd.Uint8:
		return k.lengthOf(record)
	case simd.Float32:
		return k.lengthOf(simd.As[float32](record))
	default:
		return k.lengthOf(simd.As[float64](record))
	}
}

// lengthOf counts an entry for each column of categories, and more if a program's matrix has chosen several.
func (k *Knots) lengthOf[S uint8 | simd.Float](record []S) int {
	n := k.usual()
	for i := range k.categories {
		c := &k.categories[i]
		chosen := 0
		for _, x := range record[c.source:][:c.count] {
			if x != 0 {
				chosen++
			}
		}
		n += max(chosen-1, 0)
	}
	return n
}

func (k *Knots) expand[S uint8 | simd.Float](record []S, inputs []int32, values []float64) {
	n := 0
	for i := range k.numbers {
		number := &k.numbers[i]
		knot, share := number.locate(float64(record[number.source]))
		inputs[n], values[n] = int32(number.row+knot), 1-share
		inputs[n+1], values[n+1] = int32(number.row+knot+1), share
		n += 2
	}
	for i := range k.plain {
		p := &k.plain[i]
		inputs[n], values[n] = int32(p.row), p.At(float64(record[p.Source]))
		n++
	}
	for i := range k.categories {
		c := &k.categories[i]
		inputs[n], values[n] = int32(c.row), 0
		if k.embedded {
			if index := int(record[c.source]); index >= 0 {
				inputs[n], values[n] = int32(c.row+index), c.scale
			}
			n++
			continue
		}
		first := n
		for category, x := range record[c.source:][:c.count] {
			if x != 0 {
				inputs[n], values[n] = int32(c.row+category), float64(x)*c.scale
				n++
			}
		}
		n = max(n, first+1)
	}
}

// locate returns the knot at or before x, and x's share of the way to the next. The search has no branch to mispredict.
func (n *knottedNumber) locate(x float64) (knot int, share float64) {
	x = min(max(x, n.knots[0]), n.last)
	for step := len(n.knots) / 2; step > 0; step /= 2 {
		isBefore := int(math.Float64bits(x-n.knots[knot+step]) >> 63)
		knot += step & (isBefore - 1)
	}
	knot = min(knot, len(n.inverses)-1) // for NaN
	return knot, (x - n.knots[knot]) * n.inverses[knot]
}

// WithIndices returns a schema of the same inputs, whose records have just the index of each category.
func (s *Schema) WithIndices() *Schema {
	narrow := *s
	narrow.Inputs = slices.Clone(s.Inputs)
	for i := range narrow.Inputs {
		narrow.Inputs[i].Embedded = narrow.Inputs[i].Categories != nil
	}
	return &narrow
}
