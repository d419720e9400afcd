// Predict times package mlp as onnx_peer.py times ONNX Runtime, and prints the seconds of a call as JSON.
//
//	go run ./scripts/peers/predict KIND MODEL FILE ROWS
//
// KIND says what the file has: a matrix of float32, columns as CSV, lists as LIBSVM, or positions as FENs.
// Its rows are repeated to make as many as ROWS. If that is 1, the calls take its first rows in turn.
package main

import (
	"encoding/csv"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp"
)

// A call predicts rows that are ready in memory.
type call func() ([]float64, error)

// A source prepares the call for so many of a file's rows, from the first on.
type source func(first, rows int) call

var kinds = map[string]func(model *mlp.Model, content []byte) source{
	"matrix": matrix, "columns": columns, "lists": lists, "positions": positions,
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// cycled returns n values from the first on, starting again at the end.
func cycled[T any](values []T, first, n int) []T {
	taken := make([]T, 0, n)
	for ; len(taken) < n; first = 0 {
		taken = append(taken, values[first:min(len(values), first+n-len(taken))]...)
	}
	return taken
}

func linesOf(content []byte) []string { return strings.Split(strings.TrimSpace(string(content)), "\n") }

func matrix(model *mlp.Model, content []byte) source {
	width := len(model.Inputs())
	return func(first, rows int) call {
		inputs := cycled(simd.As[float32](content), first*width, rows*width)
		return func() ([]float64, error) { return model.PredictMatrix(inputs) }
	}
}

func columns(model *mlp.Model, content []byte) source {
	records := must(csv.NewReader(strings.NewReader(string(content))).ReadAll())
	return func(first, rows int) call {
		table := mlp.Columns{}
		taken := cycled(records[1:], first, min(rows, len(records)-1))
		for j, name := range records[0] {
			var words []string
			var numbers []float64
			for _, record := range taken {
				words = append(words, record[j])
				if x, err := strconv.ParseFloat(record[j], 64); err == nil {
					numbers = append(numbers, x)
				}
			}
			if len(numbers) == len(words) {
				table[name] = cycled(numbers, 0, rows)
			} else {
				table[name] = cycled(words, 0, rows)
			}
		}
		return func() ([]float64, error) { return model.PredictColumns(table) }
	}
}

func lists(model *mlp.Model, content []byte) source {
	var all []mlp.Lists
	for _, line := range linesOf(content) {
		var row mlp.Lists
		for _, pair := range strings.Fields(line)[1:] {
			index, value, _ := strings.Cut(pair, ":")
			row.Indices = append(row.Indices, must(strconv.Atoi(index)))
			row.Values = append(row.Values, float32(must(strconv.ParseFloat(value, 32))))
		}
		all = append(all, row)
	}
	return func(first, rows int) call {
		batch := mlp.Lists{Starts: []int{0}}
		batch.Indices = make([]int, 0, rows*len(all[0].Indices))
		batch.Values = make([]float32, 0, cap(batch.Indices))
		for _, row := range cycled(all, first, rows) {
			batch.Indices = append(batch.Indices, row.Indices...)
			batch.Values = append(batch.Values, row.Values...)
			batch.Starts = append(batch.Starts, len(batch.Indices))
		}
		return func() ([]float64, error) { return model.PredictLists(batch) }
	}
}

func positions(model *mlp.Model, content []byte) source {
	lines := linesOf(content)
	return func(first, rows int) call {
		fens := cycled(lines, first, rows)
		return func() ([]float64, error) { return model.PredictPositions(fens) }
	}
}

// bestOf returns the mean seconds of a call in the quickest round of them all. It stops after about a second.
func bestOf(calls []call, results [][]float64) float64 {
	best := math.Inf(1)
	for began, round := time.Now(), 0; round < 20 && time.Since(began) < time.Second; round++ {
		start := time.Now()
		for i, predict := range calls {
			results[i] = must(predict())
		}
		best = min(best, time.Since(start).Seconds()/float64(len(calls)))
	}
	return best
}

func main() {
	const singleRows = 1000
	if len(os.Args) != 5 || kinds[os.Args[1]] == nil {
		log.Fatal("usage: predict matrix|columns|lists|positions MODEL FILE ROWS")
	}
	model, rows := must(mlp.Load(os.Args[2])), must(strconv.Atoi(os.Args[4]))
	prepare := kinds[os.Args[1]](model, must(os.ReadFile(os.Args[3])))
	calls := []call{prepare(0, rows)}
	for first := 1; first < singleRows && rows == 1; first++ {
		calls = append(calls, prepare(first, 1))
	}
	results := make([][]float64, len(calls))
	seconds := bestOf(calls, results)
	sum := 0.0
	for row := range slices.Chunk(slices.Concat(results...), len(results[0])/rows) {
		sum += math.Abs(slices.Max(row))
	}
	fmt.Printf(`{"seconds": %g, "result": %f}`+"\n", seconds, sum/float64(rows*len(calls)))
}
