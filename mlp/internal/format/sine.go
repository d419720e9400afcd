package format

import (
	"math"
	"math/rand/v2"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// The sizes of the built-in set.
const sineRows, sineTestRows = 1_000_000, 10_000

// sine makes y = sin²(x) for x from the standard normal distribution. It is the same in every run.
func sine(env *input.Env, r *input.Request) (*frame.Frame, error) {
	f := &frame.Frame{
		Source:  "the built-in sine set",
		Columns: []frame.Column{{Name: "x"}, {Name: "y"}},
		Named:   true,
		Numeric: true,
		Rows:    sineRows,
	}
	f.HasTest = true
	if r.Test {
		f.Rows = sineTestRows
	}
	if _, err := r.Plan(&f.Header); err != nil {
		return nil, err
	}
	table, err := env.NewTable(f.Source, env.Element(), f.Rows, len(f.Columns))
	if err != nil {
		return nil, err
	}
	f.Tables = append(f.Tables, table)
	_, err = frame.EachBlock(env, f, func(lo, hi int) (bool, error) {
		random := rand.New(rand.NewPCG(uint64(f.Rows), uint64(lo)))
		for i := lo; i < hi; i++ {
			x := random.NormFloat64()
			sine := math.Sin(x)
			table.Set(i, 0, x)
			table.Set(i, 1, sine*sine)
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	return f, env.CopyNumbers(f)
}
