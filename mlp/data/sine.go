package data

import (
	"math"
	"math/rand/v2"
)

// The sizes of the built-in set.
const sineRows, sineTestRows = 1_000_000, 10_000

// sine makes y = sin²(x) for x from the standard normal distribution. It is the same in every run.
func (l *loader) sine(r *request) (*frame, error) {
	f := &frame{
		source:  "the built-in sine set",
		columns: []column{{name: "x"}, {name: "y"}},
		named:   true,
		numeric: true,
		rows:    sineRows,
	}
	f.hasTest = true
	if r.test {
		f.rows = sineTestRows
	}
	if _, err := r.plan(&f.header); err != nil {
		return nil, err
	}
	table, err := l.newTable(f.source, l.element(), f.rows, len(f.columns))
	if err != nil {
		return nil, err
	}
	f.tables = append(f.tables, table)
	_, err = eachBlock(l, f, func(lo, hi int) (bool, error) {
		random := rand.New(rand.NewPCG(uint64(f.rows), uint64(lo)))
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
	return f, l.copyNumbers(f)
}
