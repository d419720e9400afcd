package schema

import (
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

// A bagger lists a record's inputs for an embedding bag. It leaves out those that are surely 0: all categories but the
// row's own, and the bins that do not lie between a number and its column's centre.
type bagger struct {
	columns []baggedColumn
	longest int
}

type baggedColumn struct {
	*Column
	stored, input int // where the column starts in a record, and among the inputs
	ramps         []simd.Ramp
	below         int // edges that are below the centre
}

func newBagger(s *Schema) *bagger {
	b := &bagger{}
	stored, input := 0, 0
	for i := range s.Inputs {
		c := baggedColumn{Column: &s.Inputs[i], stored: stored, input: input}
		if !c.Embedded {
			c.ramps = c.Ramps(stored)
			c.below, _ = slices.BinarySearch(c.Edges, c.Centre)
		}
		b.columns = append(b.columns, c)
		b.longest += c.RecordWidth() + min(c.Bins(), max(c.below, c.Bins()+1-c.below))
		stored += c.RecordWidth()
		input += c.Width()
	}
	return b
}

// binsOf returns the range of bins between x and the centre.
func (c *baggedColumn) binsOf(x float64) (lo, hi int) {
	lo, hi = c.below, c.below
	for lo > 0 && c.Edges[lo-1] > x {
		lo--
	}
	for hi < len(c.Edges) && c.Edges[hi] < x {
		hi++
	}
	return max(lo-1, 0), min(hi, c.Bins())
}

func (b *bagger) sparse(records simd.Table) *kernels.Sparse {
	return &kernels.Sparse{
		Length:  func(row int) int { return b.length(&records, row) },
		Expand:  func(row int, inputs []int32, values []float64) { b.expand(&records, row, inputs, values) },
		Valued:  true,
		Longest: b.longest,
		Total:   b.longest * records.Rows,
	}
}

func (b *bagger) length(records *simd.Table, row int) (n int) {
	for i := range b.columns {
		c := &b.columns[i]
		x := records.At(row, c.stored)
		if !c.Embedded {
			lo, hi := c.binsOf(x)
			n += len(c.ramps) - c.Bins() + hi - lo
		} else if x >= 0 {
			n++
		}
	}
	return n
}

func (b *bagger) expand(records *simd.Table, row int, inputs []int32, values []float64) {
	n := 0
	for i := range b.columns {
		c := &b.columns[i]
		x := records.At(row, c.stored)
		if c.Embedded {
			if x >= 0 {
				inputs[n], values[n] = int32(c.input+int(x)), c.Scale
				n++
			}
			continue
		}
		inputs[n], values[n] = int32(c.input), c.ramps[0].At(x)
		n++
		lo, hi := c.binsOf(x)
		for k := 1 + lo; k <= hi; k++ {
			inputs[n], values[n] = int32(c.input+k), c.ramps[k].At(x)
			n++
		}
		for k := 1 + c.Bins(); k < len(c.ramps); k++ {
			inputs[n], values[n] = int32(c.input+k), c.ramps[k].At(records.At(row, c.ramps[k].Source))
			n++
		}
	}
}
