package kernels_test

import (
	"math"
	"testing"

	"github.com/convoy/convoy/kernels"
)

// A value is dropped at the asked rate, whether or not its neighbour in any direction is.
func TestDropoutMasksAreIndependent(t *testing.T) {
	type place struct{ seed, step, row, layer, unit int }
	const steps, rows, units = 20, 50, 128
	for _, dropout := range []kernels.Dropout{0.1, 0.5} {
		drops := func(p place) bool {
			return !dropout.Keeps(kernels.RowKey(kernels.StepKey(uint64(p.seed), p.step), p.row), p.layer, p.unit)
		}
		for _, by := range []place{{}, {seed: 1}, {step: 1}, {row: 1}, {layer: 1}, {unit: 1}, {row: 1, unit: -1}} {
			const n = steps * rows * units
			both := 0.0
			for i := range n {
				p := place{step: i / units / rows, row: i / units % rows, unit: i % units}
				if drops(p) && drops(place{by.seed, p.step + by.step, p.row + by.row, by.layer, p.unit + by.unit}) {
					both++
				}
			}
			want := float64(dropout)
			if by != (place{}) {
				want *= want
			}
			if math.Abs(both/n-want) > 4*math.Sqrt(want*(1-want)/n) {
				t.Errorf("at %v, %v of the pairs %+v apart are dropped, not %v", dropout, both/n, by, want)
			}
		}
	}
}
