package simd

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestMomentsAreThoseOfAPlainLoop(t *testing.T) {
	usual := rapid.Float64Range(0, 255)
	odd := rapid.SampledFrom([]float64{math.NaN(), math.Inf(-1), 1e39})
	rapid.Check(t, func(r *rapid.T) {
		element := rapid.SampledFrom([]Element{Uint8, Float32, Float64}).Draw(r, "element")
		table := NewTable(element, 12, rapid.IntRange(1, 20).Draw(r, "columns"))
		for i := range table.Rows * table.Columns {
			table.Set(i/table.Columns, i%table.Columns, usual.Draw(r, "cell"))
		}
		for i := 0; i < 4 && element != Uint8; i++ {
			at := rapid.IntRange(0, table.Rows*table.Columns-1).Draw(r, "place")
			table.Set(at/table.Columns, at%table.Columns, odd.Draw(r, "misfit"))
		}
		index := []int{0, 1, 2, 4, 5, 6, 7, 8, 9, 11}
		for _, isa := range Available() {
			m := NewMoments(isa, table.Columns)
			misfits := make([]int, table.Columns)
			for tile := range slices.Chunk(index, 4) {
				m.Add(&table, tile, func(_, j int) { misfits[j]++ })
			}
			for j := range table.Columns {
				got := []float64{m.First[j], m.Sum[j], m.Squares[j], m.Lowest[j], m.Highest[j], float64(misfits[j])}
				if want := momentsOf(&table, index, j); !slices.Equal(got, want) {
					r.Fatalf("%s, column %d: got %v, want %v", isa, j, got, want)
				}
			}
		}
	})
}

// momentsOf returns a column's moments, and then its number of misfits.
func momentsOf(table *Table, index []int, j int) []float64 {
	var values []float64
	for _, row := range index {
		if x := table.At(row, j); math.Abs(x) <= math.MaxFloat32 {
			values = append(values, x)
		}
	}
	var sum, squares float64
	for _, x := range values {
		d := x - values[0]
		sum += d
		squares += float64(d * d)
	}
	return []float64{values[0], sum, squares, slices.Min(values), slices.Max(values), float64(len(index) - len(values))}
}
