package cpu_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/internal/suite"
)

func TestSuite(t *testing.T) { suite.Run(t, suite.CPU, suite.CPU) }

func TestFusingTheUpdateChangesNoBit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		net, rows := suite.DrawNet(t), rapid.IntRange(1, 200).Draw(t, "rows")
		plain, fused := suite.NewProblem[float32](net, rows), suite.NewProblem[float32](net, rows)
		o := kernels.Options{Threads: rapid.IntRange(1, 4).Draw(t, "threads")}
		d := plain.Open(t, suite.CPU, o)
		defer d.Close()
		_, gradient := plain.Gradient(d, 5)
		d.Update(suite.StepOf(simd.Adam, 0), 0, len(gradient), [][]float32{gradient})

		d = fused.Open(t, suite.CPU, o)
		defer d.Close()
		fused.Load(d)
		d.Backpropagate(nil)
		d.Update(suite.StepOf(simd.Adam, 0), 0, len(gradient), [][]float32{nil})
		if !slices.Equal(plain.Parameters.W, fused.Parameters.W) {
			t.Fatal("the weights differ")
		}
	})
}
