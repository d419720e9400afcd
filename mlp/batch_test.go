package mlp

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

const released = "../cmd/convoy/testdata/"

// manyRows take several blocks.
const manyRows = 2500

// expectAsOneByOne checks that a batch has the very values that each of its rows has alone.
func expectAsOneByOne(t *testing.T, m *Model, got []float64, err error, rows []Row) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	var want []float64
	for _, row := range rows {
		p, err := m.Predict(row)
		if err != nil {
			t.Fatal(err)
		}
		want = append(want, p.Values...)
	}
	if !slices.Equal(got, want) || slices.Min(want) == slices.Max(want) {
		t.Errorf("the batch gives %.6v..., and its rows %.6v...", got[:5], want[:5])
	}
}

func TestColumnsAreAsTheirRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var (
		rows              []Row
		weights, prices   []float64
		distances         []int
		carriers, shops   []string
		times             []time.Time
		areas, unusedText []any
	)
	for i := range manyRows {
		weights = append(weights, []float64{10 * r.Float64(), math.NaN()}[r.IntN(2)])
		prices = append(prices, r.NormFloat64())
		distances = append(distances, r.IntN(1000))
		carriers = append(carriers, []string{"air", "rail", " Road", "ship", ""}[r.IntN(5)])
		shops = append(shops, "s"+strconv.Itoa(r.IntN(200)))
		times = append(times, time.Unix(1704e6+r.Int64N(3e6), 0))
		areas = append(areas, []any{nil, "12.5", r.IntN(99)}[r.IntN(3)])
		rows = append(rows, Row{
			"weight": weights[i], "distance": distances[i], "carrier": carriers[i], "price": prices[i], "speed": "slow",
			"when": times[i], "shop": shops[i], "area": areas[i], "rebate": weights[i],
		})
	}
	columns := Columns{
		"weight": weights, "distance": distances, "carrier": carriers, "price": prices,
		"speed": slices.Repeat([]string{"slow"}, manyRows),
		"when":  times, "shop": shops, "area": areas, "rebate": weights, "other": unusedText,
	}
	for _, name := range []string{"format-2", "format-2/defaults", "format-2/ensemble"} {
		m := load(t, released+name)
		got, err := m.PredictColumns(columns)
		expectAsOneByOne(t, m, got, err, rows)
	}
}

func TestListsAreAsTheirRows(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	m := load(t, released+"stopped/sparse/finished.safetensors")
	var rows []Row
	lists := Lists{Starts: []int{0}}
	for range manyRows {
		row := Row{}
		for _, index := range r.Perm(m.schema.Lists.Width + 9)[:r.IntN(9)] {
			value := r.Float32()
			row[strconv.Itoa(index-3)] = float64(value)
			lists.Indices = append(lists.Indices, index-3)
			lists.Values = append(lists.Values, value)
		}
		rows = append(rows, row)
		lists.Starts = append(lists.Starts, len(lists.Indices))
	}
	got, err := m.PredictLists(lists)
	expectAsOneByOne(t, m, got, err, rows)
}

func TestPositionsAreAsTheirRows(t *testing.T) {
	content, err := os.ReadFile(released + "stopped/positions.csv")
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")[1:]
	var fens []string
	var rows []Row
	for i := range manyRows {
		fen, _, _ := strings.Cut(lines[i%len(lines)], ",")
		fens = append(fens, fen)
		rows = append(rows, Row{"fen": fen})
	}
	floats := released + "stopped/chess/finished.safetensors"
	integers, err := Export(floats, t.TempDir()+"/integers")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{floats, integers} {
		m := load(t, path)
		got, err := m.PredictPositions(fens)
		expectAsOneByOne(t, m, got, err, rows)
	}
}

func TestMistakesInBatchesNameTheirCause(t *testing.T) {
	table := load(t, regression(t))
	sparse := load(t, released+"stopped/sparse/finished.safetensors")
	chess := load(t, released+"stopped/chess/finished.safetensors")
	colours, numbers, matrix := make([]string, manyRows), make([]float64, manyRows), make([]float32, 3*manyRows)
	numbers[1500], numbers[2400] = math.Inf(1), math.Inf(1)
	matrix[3*1500] = float32(math.Inf(-1))
	inColumns := func(x any) error { return errorOf(table.PredictColumns(Columns{"x": x, "colour": colours})) }
	inLists := func(starts, indices []int, values ...float32) error {
		return errorOf(sparse.PredictLists(Lists{starts, indices, values}))
	}
	for want, err := range map[string]error{
		`no column "x"`:                      errorOf(table.PredictColumns(Columns{"colour": colours})),
		`"x" is int, not a slice`:            inColumns(1),
		`has 2500 rows, and "x" has 9`:       inColumns(numbers[:9]),
		`row 1501, column "x": "+Inf"`:       inColumns(numbers),
		`row 1501, column "x": -Inf`:         errorOf(table.PredictMatrix(matrix)),
		"rise from 0":                        inLists([]int{0, 3, 2}, []int{1, 2}),
		"number of indices, which is 1":      inLists(nil, []int{1}),
		"1 values for 2 indices":             inLists([]int{0, 2}, []int{1, 2}, 1),
		"row 2: the index 5 is given twice":  inLists([]int{0, 0, 3}, []int{5, 1, 5}),
		"row 1: the index 1 has NaN":         inLists([]int{0, 1}, []int{1}, float32(math.NaN())),
		`row 2 is "8/8 w": the board`:        errorOf(chess.PredictPositions([]string{"k7/8/8/8/8/8/8/K7 w", "8/8 w"})),
		"not a matrix; use PredictLists":     errorOf(sparse.PredictMatrix(nil)),
		"not columns; use PredictPositions":  errorOf(chess.PredictColumns(nil)),
		"not lists; use PredictColumns":      errorOf(table.PredictLists(Lists{})),
		"sparse lists, not chess positions;": errorOf(sparse.PredictPositions(nil)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if values, err := sparse.PredictLists(Lists{}); len(values) > 0 || err != nil {
		t.Errorf("no rows give %v and %v", values, err)
	}
}
