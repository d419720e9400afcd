package data

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// Lists describe inputs that each row lists, for a sparse first layer.
type Lists struct {
	Format Format `json:"format"`
	// Width is the number of inputs, and First the index in a file of the first. Other indices are left out.
	Width int `json:"width"`
	First int `json:"first,omitzero"`
	// Exponents, as signed bytes, has each input's values divided by that power of two.
	Exponents []byte `json:"exponents,omitempty"`
	// Mean divides a row's values by their number.
	Mean bool `json:"mean,omitzero"`

	// Of chess: the heads that the number of pieces chooses among, and the game result's share of the target.
	Variants     int     `json:"variants,omitzero"`
	ResultWeight float64 `json:"result_weight,omitzero"`
}

// A Format is that of the files which lists come from.
type Format string

// The formats.
const (
	LIBSVM Format = "LIBSVM"
	Tokens Format = "tokens"
	Chess  Format = "chess"
)

// Limits of size.
const (
	maxIndex  = kernels.MaxWidth - 1
	maxLength = 1 << 24 // of a row's list
)

func (s *Lists) validate() error {
	isChess := s.Width == chess.Features || s.Width == chess.Features*chess.KingBuckets
	if !slices.Contains([]Format{LIBSVM, Tokens, Chess}, s.Format) || s.Width < 1 || s.Exponents != nil && len(s.Exponents) != s.Width ||
		s.Format == Chess && (!isChess || s.Variants < 1) {
		return errors.New("the preprocessing of its sparse inputs is damaged")
	}
	return nil
}

// Bags returns how many lists a row has.
func (s *Lists) Bags() int {
	if s.Format == Chess {
		return 2
	}
	return 1
}

// A frame of lists has these columns. Its entries are packed end to end, and a row says where its own are.
const startColumn, lengthColumn, labelColumn = 0, 1, 2

type entries struct {
	lowest, highest int
	index           []int32
	values          simd.Table // with no columns if all are 1
}

func (f *frame) span(row int) (first, end int) {
	record := simd.As[float64](f.tables[0].Bytes)[row*f.tables[0].Stride:]
	return int(record[startColumn]), int(record[startColumn] + record[lengthColumn])
}

// fitLists scales each input by a power of two, which is exact and keeps zeros, so that its training values lie within ±1.
func (l *loader) fitLists(f *frame, rows split, o *Options) (*Lists, error) {
	e := f.entries
	s := &Lists{Format: f.lists, First: e.lowest, Width: e.highest - e.lowest + 1, Mean: o.Pool == "mean"}
	how := "each 1"
	if e.values.Columns > 0 {
		how = "unscaled"
	}
	err := l.Busy(func() error {
		if e.values.Columns == 0 || !o.Normalize {
			return nil
		}
		largest := make([]float32, s.Width)
		for row := range f.rows {
			for k, end := f.span(row); k < end && !rows.isHeld(row); k++ {
				at := &largest[int(e.index[k])-s.First]
				*at = max(*at, float32(math.Abs(e.values.At(k, 0))))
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
	l.notef("%s: %d sparse inputs from index %d, %.1f in a row, %s", f.source, s.Width, s.First, float64(len(e.index))/float64(f.rows), how)
	return s, err
}

// encode numbers a row's entries from 0, scales them, and moves those that the schema knows to the front. It returns how many those are.
func (s *Lists) encode(e *entries, first, end int) (kept int) {
	for k := first; k < end; k++ {
		j := int(e.index[k]) - s.First
		if uint(j) >= uint(s.Width) {
			continue
		}
		if e.index[first+kept] = int32(j); e.values.Columns > 0 {
			e.values.Set(first+kept, 0, e.values.At(k, 0)*s.scale(j))
		}
		kept++
	}
	return kept
}

func (s *Lists) scale(input int) float64 {
	if s.Exponents == nil {
		return 1
	}
	return math.Float64frombits(uint64(1023-int(int8(s.Exponents[input]))) << 52)
}

func (l *loader) encodeLists(f *frame, s *Lists) (*kernels.Sparse, error) {
	type lengths struct{ Longest, Total int }
	blocks, err := eachBlock(l, f, func(lo, hi int) (block lengths, _ error) {
		for row := lo; row < hi; row++ {
			first, end := f.span(row)
			n := s.encode(f.entries, first, end)
			f.tables[0].Set(row, lengthColumn, float64(n))
			block = lengths{max(block.Longest, n), block.Total + n}
		}
		return block, nil
	})
	sparse := s.sparse(f.entries, f.span)
	for _, block := range blocks {
		sparse.Longest, sparse.Total = max(sparse.Longest, block.Longest), sparse.Total+block.Total
	}
	const manyUnknown = 0.1
	if all := len(f.entries.index); f.dropped == nil && float64(all-sparse.Total) > manyUnknown*float64(all) {
		l.warnf("%s: %d of %d entries have indices unseen in training, and are left out",
			f.source, all-sparse.Total, all)
	}
	return sparse, err
}

func (s *Lists) sparse(e *entries, span func(row int) (first, end int)) *kernels.Sparse {
	return &kernels.Sparse{
		Valued: s.Mean || e.values.Columns > 0,
		Length: func(row int) int { first, end := span(row); return end - first },
		Expand: func(row int, inputs []int32, values []float64) {
			first, end := span(row)
			copy(inputs, e.index[first:end])
			if e.values.Columns > 0 {
				list := simd.Table{Bytes: e.values.RowBytes(first, end), Element: e.values.Element, Rows: 1, Columns: end - first}
				list.Read(values, 0)
			}
			for k := 0; k < len(inputs) && s.Mean; k++ {
				if e.values.Columns == 0 {
					values[k] = 1
				}
				values[k] /= float64(len(inputs))
			}
		},
	}
}

// checkFormat refuses a file that is not of the kind which a model was trained on.
func (s *Schema) checkFormat(h *header) error {
	switch {
	case s.Lists != nil && h.lists != s.Lists.Format:
		return fmt.Errorf("%s is not in the format of the model's inputs, which is %s", h.source, s.Lists.Format)
	case s.Lists == nil && h.lists != "":
		return fmt.Errorf("%s holds %s, but the model takes columns", h.source, h.lists)
	}
	return nil
}
