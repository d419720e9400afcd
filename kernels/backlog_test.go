package kernels_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
)

func TestBacklogEqualsAnUpdateInEveryStep(t *testing.T) {
	for name, step := range map[string]simd.Step{
		"adam":     {Rule: simd.Adam, Shrink: 1, Beta1: 0.9, Beta2: 0.999, Epsilon: 1e-8},
		"adamw":    {Rule: simd.Adam, Shrink: 0.999, Beta1: 0.8, Beta2: 0.99, Epsilon: 1e-8},
		"rmsprop":  {Rule: simd.Adam, Shrink: 1, Beta2: 0.9, Epsilon: 1e-8},
		"momentum": {Rule: simd.Momentum, Shrink: 1, Beta1: 0.9},
		"sgd":      {Rule: simd.SGD, Shrink: 1, Decay: 0.1},
	} {
		for _, isa := range simd.Available() {
			t.Run(fmt.Sprint(name, " ", isa), func(t *testing.T) {
				checkBacklog[float32](t, isa, step, 2e-5)
				checkBacklog[float64](t, isa, step, 1e-13)
			})
		}
	}
}

// checkBacklog touches row i with a chance of 2⁻ⁱ. Gradients range from far below Adam's epsilon to far above it.
func checkBacklog[T simd.Float](t *testing.T, isa simd.ISA, usual simd.Step, tolerance float64) {
	const rows, width, steps, settledAt = 12, 16, 900, 500
	if !kernels.Deferrable(&usual, simd.ElementOf[T]()) {
		t.Fatal("the steps cannot be deferred")
	}
	random := rand.New(rand.NewPCG(1, 2))
	unit := simd.NewUnit[T](isa)
	newState := func() simd.State[T] {
		ones := slices.Repeat([]T{1}, rows*width)
		return simd.State[T]{W: ones, M: make([]T, len(ones)), V: make([]T, len(ones))}
	}
	got, want := newState(), newState()
	backlog := kernels.NewBacklog[T](make([]int32, rows), width)
	expectClose := func(what string, got, want []T) {
		for i := range want {
			if !(math.Abs(float64(got[i]-want[i])) <= tolerance*max(1, math.Abs(float64(want[i])))) {
				t.Fatalf("%s %d is %v, not %v", what, i, got[i], want[i])
			}
		}
	}
	for n := 1; n <= steps; n++ {
		step := usual
		step.Scale = 1
		step.Rate = 0.01 * random.Float64()
		if step.Rule == simd.Adam {
			step.Correct(n)
		}
		for row := range rows {
			gradient := make([]T, width)
			apply := func(run simd.Run[T]) { unit.Update(&step, run.W(), run, [][]T{gradient}, 0) }
			if random.IntN(1<<row) == 0 || (n == 1 && row%2 == 0) {
				read := make([]T, width)
				backlog.Read(unit, read, &got, row)
				expectClose("read weight", read, want.W[row*width:][:width])
				for j := range gradient {
					gradient[j] = T(random.NormFloat64() * math.Pow(0.2, float64(j)))
				}
				backlog.Admit(unit, &got, row)
				apply(got.Slice(row*width, (row+1)*width))
			}
			apply(want.Slice(row*width, (row+1)*width))
		}
		backlog.Append(step)
		if n == settledAt || n == steps {
			backlog.Settle(unit, &got, 0, rows)
			backlog.Clear()
			expectClose("weight", got.W, want.W)
			expectClose("first moment", got.M, want.M)
			expectClose("second moment", got.V, want.V)
		}
	}
}
