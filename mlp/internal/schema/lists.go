package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
)

// CheckDistinct sorts the pairs, if they are not.
func CheckDistinct(pairs []Pair) error {
	for k := 1; k < len(pairs); k++ {
		switch gap := pairs[k].Index - pairs[k-1].Index; {
		case gap == 0:
			return fmt.Errorf("the index %d is given twice", pairs[k].Index)
		case gap < 0:
			slices.SortFunc(pairs, func(a, b Pair) int { return a.Index - b.Index })
			k = 0
		}
	}
	return nil
}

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
	// Kings is the map of king buckets, if it is not the usual one.
	Kings chess.KingMap `json:"king_buckets,omitzero"`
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
	MaxIndex  = kernels.MaxWidth - 1
	MaxLength = 1 << 24 // of a row's list
)

func (s *Lists) validate() error {
	isChess := s.Width == chess.Features || s.Width == chess.Features*chess.KingBuckets
	if s.Kings != nil {
		isChess = s.Kings.Validate() == nil && s.Width == chess.Features*s.Kings.Buckets()
	}
	isKnown := slices.Contains([]Format{LIBSVM, Tokens, Chess}, s.Format)
	hasWidth := s.Width >= 1 && (s.Exponents == nil || len(s.Exponents) == s.Width)
	if !isKnown || !hasWidth || (s.Format == Chess && (!isChess || s.Variants < 1)) {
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

// Entries are rows' lists, packed end to end.
type Entries struct {
	Lowest, Highest int
	Index           []int32
	Values          simd.Table // with no columns if all are 1
}

// Encode numbers a row's entries from 0, scales them, and moves those that the schema knows to the front.
// It returns how many those are.
func (s *Lists) Encode(e *Entries, first, end int) (kept int) {
	if e.Values.Element == simd.Float64 {
		return s.encode(e.Index[first:end], valuesIn[float64](e, first, end))
	}
	return s.encode(e.Index[first:end], valuesIn[float32](e, first, end))
}

// valuesIn returns those of some entries, or nil if all are 1.
func valuesIn[T simd.Float](e *Entries, first, end int) []T {
	if e.Values.Columns == 0 {
		return nil
	}
	return simd.As[T](e.Values.Bytes)[first:end]
}

func (s *Lists) encode[T simd.Float](indices []int32, values []T) (kept int) {
	for k, index := range indices {
		j := int(index) - s.First
		if uint(j) >= uint(s.Width) {
			continue
		}
		indices[kept] = int32(j)
		if values != nil {
			values[kept] = T(float64(values[k]) * s.scale(j))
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

// Sparse returns encoded entries as a device reads them. Span gives where those of a row are.
func (s *Lists) Sparse(e *Entries, span func(row int) (first, end int)) *kernels.Sparse {
	return &kernels.Sparse{
		Valued: s.Mean || e.Values.Columns > 0,
		Length: func(row int) int { first, end := span(row); return end - first },
		Expand: func(row int, inputs []int32, values []float64) {
			first, end := span(row)
			copy(inputs, e.Index[first:end])
			if e.Values.Columns > 0 {
				bytes := e.Values.RowBytes(first, end)
				list := simd.Table{Bytes: bytes, Element: e.Values.Element, Rows: 1, Columns: end - first}
				list.Read(values, 0)
			}
			for k := 0; k < len(inputs) && s.Mean; k++ {
				if e.Values.Columns == 0 {
					values[k] = 1
				}
				values[k] /= float64(len(inputs))
			}
		},
	}
}

// A Pair is an entry of a list. Its text is kept if that is not a plain number.
type Pair struct {
	Index int
	Value float64
	Text  []byte
}
