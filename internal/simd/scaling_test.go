package simd

import (
	"fmt"
	"math"
	"testing"
)

func TestWidening(t *testing.T) { eachVariant(t, testWidening, testWidening) }

func testWidening[T Float](t *testing.T, u *Unit[T]) {
	r := seeded()
	for trial := range 90 {
		columns, element := 1+trial/3, Element(trial%3)
		table := NewTable(element, 9, columns)
		var ramps []Ramp
		for j := range columns {
			for i := range table.Rows {
				table.Set(i, j, 255*r.Float64())
			}
			for range 1 + r.IntN(2)*r.IntN(20) {
				ramps = append(ramps, Ramp{j, float64(r.IntN(255)), r.Float64() / 50, -r.Float64(), r.Float64()})
			}
		}
		index := r.Perm(table.Rows)[:1+r.IntN(table.Rows)]
		got := randomMatrix[T](r, len(index), Padded[T](len(ramps)), 1)
		for i := range index {
			clear(got.Row(i, Padded[T](len(ramps)))[len(ramps):])
		}
		want := clone(got)
		for i, row := range index {
			for j, ramp := range ramps {
				x := (table.At(row, ramp.Source) - ramp.Centre) * ramp.Scale
				want.Row(i, len(ramps))[j] = T(min(max(x, ramp.Low), ramp.High))
			}
		}
		u.Gather(got, &table, NewWidening(ramps), index)
		near(t, fmt.Sprint(columns, " columns of type ", element), got.Data, want.Data, 2)
	}

	table := NewTable(Float32, 20, 1)
	table.Set(0, 0, math.NaN())
	got := Matrix[T]{Alloc[T](Line[T]()), Line[T]()}
	u.Gather(got, &table, NewWidening([]Ramp{{Scale: 1, High: 1}}), []int{0})
	if !math.IsNaN(float64(got.Data[0])) {
		t.Errorf("NaN became %v", got.Data[0])
	}
}
