package dataset

import (
	"fmt"
	"math"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// fitLists scales each input by a power of two, which is exact and keeps zeros,
// so that its training values lie within ±1.
func (l *loader) fitLists(f *frame.Frame, rows sampler.Split, o *Options) (*schema.Lists, error) {
	e := f.Entries
	s := &schema.Lists{Format: f.Lists, First: e.Lowest, Width: e.Highest - e.Lowest + 1, Mean: o.Pool == "mean"}
	how := "each 1"
	if e.Values.Columns > 0 {
		how = "unscaled"
	}
	err := l.Busy(func() error {
		if e.Values.Columns == 0 || !o.Normalize {
			return nil
		}
		largest := make([]float32, s.Width)
		for row := range f.Rows {
			for k, end := f.Span(row); k < end && !rows.IsHeld(row); k++ {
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
	l.Notef("%s: %d sparse inputs from index %d, %.1f in a row, %s",
		f.Source, s.Width, s.First, float64(len(e.Index))/float64(f.Rows), how)
	return s, err
}

func (l *loader) encodeLists(f *frame.Frame, s *schema.Lists) (*kernels.Sparse, error) {
	type lengths struct{ Longest, Total int }
	blocks, err := frame.EachBlock(l, f, func(lo, hi int) (block lengths, _ error) {
		for row := lo; row < hi; row++ {
			first, end := f.Span(row)
			n := s.Encode(f.Entries, first, end)
			f.Tables[0].Set(row, frame.LengthColumn, float64(n))
			block = lengths{max(block.Longest, n), block.Total + n}
		}
		return block, nil
	})
	sparse := s.Sparse(f.Entries, f.Span)
	for _, block := range blocks {
		sparse.Longest, sparse.Total = max(sparse.Longest, block.Longest), sparse.Total+block.Total
	}
	const manyUnknown = 0.1
	if all := len(f.Entries.Index); f.Dropped == nil && float64(all-sparse.Total) > manyUnknown*float64(all) {
		l.Warnf("%s: %d of %d entries have indices unseen in training, and are left out",
			f.Source, all-sparse.Total, all)
	}
	return sparse, err
}

// checkFormat refuses a file that is not of the kind which a model was trained on.
func checkFormat(s *schema.Schema, h *frame.Header) error {
	switch {
	case s.Lists != nil && h.Lists != s.Lists.Format:
		return fmt.Errorf("%s is not in the format of the model's inputs, which is %s", h.Source, s.Lists.Format)
	case s.Lists == nil && h.Lists != "":
		return fmt.Errorf("%s holds %s, but the model takes columns", h.Source, h.Lists)
	}
	return nil
}
