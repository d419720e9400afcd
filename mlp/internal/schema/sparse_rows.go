package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/literal"
)

// sparseRow takes {"fen": text} for chess, {"tokens": []int} for tokens, and otherwise values by their indices.
func (e *RowEncoder) sparseRow(b *Buffer, row map[string]any) (kernels.Samples, error) {
	s := e.schema.Lists
	if s.Format == Chess {
		fen, _ := row["fen"].(string)
		samples, _, err := e.encodePositions(b, []string{fen})
		if err != nil {
			return samples, fmt.Errorf(`"fen" is %.100q: %w`, fen, err)
		}
		return samples, nil
	}
	pairs, err := s.pairsOf(b.pairs[:0], row)
	if err != nil {
		return kernels.Samples{}, err
	}
	b.pairs = pairs
	b.startLists()
	b.addList(s)
	return b.listSamples(s), nil
}

func (s *Lists) pairsOf(pairs []Pair, row map[string]any) ([]Pair, error) {
	if s.Format == Tokens {
		tokens, ok := row["tokens"].([]int)
		if !ok || len(tokens) > MaxLength {
			return nil, fmt.Errorf(`the row needs "tokens", a []int of up to %d`, MaxLength)
		}
		for _, token := range tokens {
			pairs = append(pairs, Pair{Index: token, Value: 1})
		}
		return pairs, nil
	}
	for name, value := range row {
		index, err := strconv.Atoi(name)
		if err != nil {
			continue
		}
		x, ok := value.(float64)
		if !ok {
			x, ok = literal.NumberFormat{}.Parse(fmt.Append(nil, value))
		}
		if !ok || !isUsable(x) {
			return nil, fmt.Errorf("column %q: %.60q is not a finite number", name, fmt.Sprint(value))
		}
		pairs = append(pairs, Pair{Index: index, Value: x})
	}
	return pairs, CheckDistinct(pairs)
}

func isUsable(x float64) bool { return math.Abs(x) <= math.MaxFloat32 }

// Positions returns the batch of a chess network that these FENs are.
func (e *RowEncoder) Positions(fens []string) Batch {
	encode := func(b *Buffer, lo, hi int) (kernels.Samples, error) {
		samples, row, err := e.encodePositions(b, fens[lo:hi])
		if err != nil {
			return samples, fmt.Errorf("row %d is %.100q: %w", lo+row+1, fens[lo+row], err)
		}
		return samples, nil
	}
	return Batch{Rows: len(fens), Encode: encode}
}

// encodePositions also returns the row that an error is about.
func (e *RowEncoder) encodePositions(b *Buffer, fens []string) (kernels.Samples, int, error) {
	records := b.table(simd.Uint8, len(fens), PositionBytes)
	for row, fen := range fens {
		b.text = append(b.text[:0], fen...)
		position := PositionAt(&records, row)
		if err := position.Parse(b.text); err != nil {
			return kernels.Samples{}, row, err
		}
		e.schema.Lists.Kings.Apply(position)
	}
	return e.samplesOf(records), 0, nil
}

// A CSR is rows of indices and values: row i has those from Starts[i] up to Starts[i+1]. Nil values are all 1.
type CSR struct {
	Starts, Indices []int
	Values          []float32
}

// TakesLists reports whether the model was trained on tokens or LIBSVM rows, which it may hold as dense columns.
func (s *Schema) TakesLists() bool {
	return s.Takes(LIBSVM) || s.Takes(Tokens) || s.Origin.AbsentIsZero
}

// Lists returns the batch that these rows are, for a schema that takes lists.
func (e *RowEncoder) Lists(rows CSR) (Batch, error) {
	if rows.Values != nil && e.schema.Takes(Tokens) {
		return Batch{}, errors.New("tokens have no values; leave Values nil")
	}
	if rows.Values != nil && len(rows.Values) != len(rows.Indices) {
		return Batch{}, fmt.Errorf("there are %d values for %d indices", len(rows.Values), len(rows.Indices))
	}
	first, last := 0, 0
	if len(rows.Starts) > 0 {
		first, last = rows.Starts[0], rows.Starts[len(rows.Starts)-1]
	}
	if first != 0 || last != len(rows.Indices) || !slices.IsSorted(rows.Starts) {
		return Batch{}, fmt.Errorf("the starts must rise from 0 to the number of indices, which is %d",
			len(rows.Indices))
	}
	encode := func(b *Buffer, lo, hi int) (kernels.Samples, error) { return e.encodeLists(b, &rows, lo, hi) }
	return Batch{Rows: max(len(rows.Starts)-1, 0), Encode: encode}, nil
}

func (e *RowEncoder) encodeLists(b *Buffer, rows *CSR, lo, hi int) (kernels.Samples, error) {
	s := e.schema.Lists
	records := b.table(simd.Float64, hi-lo, e.recordWidth)
	b.startLists()
	for row := lo; row < hi; row++ {
		if err := b.readPairs(rows, row, e.schema.Takes(Tokens)); err != nil {
			return kernels.Samples{}, fmt.Errorf("row %d: %w", row+1, err)
		}
		if s != nil {
			b.addList(s)
		} else {
			e.spread(b, b.records[(row-lo)*e.recordWidth:])
		}
	}
	if s == nil {
		return e.samplesOf(records), nil
	}
	return b.listSamples(s), nil
}

// readPairs puts a row in the buffer's pairs, as a file's reader would give it.
func (b *Buffer) readPairs(rows *CSR, row int, areTokens bool) error {
	first, end := rows.Starts[row], rows.Starts[row+1]
	if end-first > MaxLength {
		return fmt.Errorf("it has over %d entries", MaxLength)
	}
	b.pairs = resized(b.pairs, end-first)
	for k, index := range rows.Indices[first:end] {
		x := 1.0
		if rows.Values != nil {
			x = float64(rows.Values[first+k])
		}
		if !isUsable(x) {
			return fmt.Errorf("the index %d has %v, which is not a finite number", index, x)
		}
		b.pairs[k].Index, b.pairs[k].Value = index, x
	}
	if areTokens {
		return nil
	}
	return CheckDistinct(b.pairs)
}

// spread writes the buffer's pairs as the record of a dense model.
func (e *RowEncoder) spread(b *Buffer, record []float64) {
	b.cells = resized(b.cells, len(e.schema.Inputs))
	clear(b.cells)
	for _, p := range b.pairs {
		if input, known := e.byIndex[p.Index]; known {
			b.cells[input] = p.Value
		}
	}
	for i, x := range b.cells {
		if e.categories[i] != nil || e.missing.Numbers != nil {
			x, _ = e.cell(i, x) // which takes any finite number
		}
		record = e.schema.Inputs[i].Put(record, x)
	}
}

func (b *Buffer) startLists() {
	b.starts = append(b.starts[:0], 0)
	b.entries.Index = b.entries.Index[:0]
	b.values = b.values[:0]
}

// addList adds the buffer's pairs to its lists, as [Lists.Encode] would leave them.
func (b *Buffer) addList(s *Lists) {
	index, values := b.entries.Index, b.values
	for k := range b.pairs {
		p := &b.pairs[k]
		if input := p.Index - s.First; uint(input) < uint(s.Width) {
			index = append(index, int32(input))
			values = append(values, p.Value*s.scale(input))
		}
	}
	b.entries.Index, b.values = index, values
	b.starts = append(b.starts, len(index))
}

func (b *Buffer) listSamples(s *Lists) kernels.Samples {
	rows := len(b.starts) - 1
	b.entries.Values = simd.Table{
		Bytes: simd.As[byte](b.values), Element: simd.Float64, Rows: len(b.values), Columns: 1, Stride: 1,
	}
	sparse := s.Sparse(&b.entries, func(row int) (int, int) { return b.starts[row], b.starts[row+1] })
	sparse.Total = len(b.values)
	for row := range rows {
		sparse.Longest = max(sparse.Longest, b.starts[row+1]-b.starts[row])
	}
	return kernels.Samples{X: simd.Table{Rows: rows}, Sparse: sparse}
}
