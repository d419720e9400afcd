package dataset

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// A frame of lists has these columns. Its entries are packed end to end, and a row says where its own are.
const startColumn, lengthColumn, labelColumn = 0, 1, 2

func (f *frame) span(row int) (first, end int) {
	record := simd.As[float64](f.tables[0].Bytes)[row*f.tables[0].Stride:]
	return int(record[startColumn]), int(record[startColumn] + record[lengthColumn])
}

// fitLists scales each input by a power of two, which is exact and keeps zeros,
// so that its training values lie within ±1.
func (l *loader) fitLists(f *frame, rows sampler.Split, o *Options) (*schema.Lists, error) {
	e := f.entries
	s := &schema.Lists{Format: f.lists, First: e.Lowest, Width: e.Highest - e.Lowest + 1, Mean: o.Pool == "mean"}
	how := "each 1"
	if e.Values.Columns > 0 {
		how = "unscaled"
	}
	err := l.Busy(func() error {
		if e.Values.Columns == 0 || !o.Normalize {
			return nil
		}
		largest := make([]float32, s.Width)
		for row := range f.rows {
			for k, end := f.span(row); k < end && !rows.IsHeld(row); k++ {
				at := &largest[int(e.Index[k])-s.First]
				*at = max(*at, float32(math.Abs(e.Values.At(k, 0))))
			}
		}
		s.Exponents, how = make([]byte, s.Width), "scaled to within ±1"
		for j, x := range largest {
			if x > 0 {
				s.Exponents[j] = byte(int8(min(max(math.Ceil(math.Log2(float64(x))), -100), 127)))
			}
		}
		return nil
	})
	l.notef("%s: %d sparse inputs from index %d, %.1f in a row, %s",
		f.source, s.Width, s.First, float64(len(e.Index))/float64(f.rows), how)
	return s, err
}

func (l *loader) encodeLists(f *frame, s *schema.Lists) (*kernels.Sparse, error) {
	type lengths struct{ Longest, Total int }
	blocks, err := eachBlock(l, f, func(lo, hi int) (block lengths, _ error) {
		for row := lo; row < hi; row++ {
			first, end := f.span(row)
			n := s.Encode(f.entries, first, end)
			f.tables[0].Set(row, lengthColumn, float64(n))
			block = lengths{max(block.Longest, n), block.Total + n}
		}
		return block, nil
	})
	sparse := s.Sparse(f.entries, f.span)
	for _, block := range blocks {
		sparse.Longest, sparse.Total = max(sparse.Longest, block.Longest), sparse.Total+block.Total
	}
	const manyUnknown = 0.1
	if all := len(f.entries.Index); f.dropped == nil && float64(all-sparse.Total) > manyUnknown*float64(all) {
		l.warnf("%s: %d of %d entries have indices unseen in training, and are left out",
			f.source, all-sparse.Total, all)
	}
	return sparse, err
}

// checkFormat refuses a file that is not of the kind which a model was trained on.
func checkFormat(s *schema.Schema, h *header) error {
	switch {
	case s.Lists != nil && h.lists != s.Lists.Format:
		return fmt.Errorf("%s is not in the format of the model's inputs, which is %s", h.source, s.Lists.Format)
	case s.Lists == nil && h.lists != "":
		return fmt.Errorf("%s holds %s, but the model takes columns", h.source, h.lists)
	}
	return nil
}
