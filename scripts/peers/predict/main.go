// Predict times a model's PredictMatrix on a file of float32 rows, as other_peers.py times PyTorch.
//
//	go run ./scripts/peers/predict RUN_FOLDER ROWS.f32
package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"time"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/mlp"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	model, inputs := must(mlp.Load(os.Args[1])), simd.As[float32](must(os.ReadFile(os.Args[2])))
	rows := len(inputs) / len(model.Inputs())
	best := math.Inf(1)
	confidence := 0.0
	var probabilities []float64
	for range 6 {
		start, times := time.Now(), 1+1000/rows
		for range times {
			probabilities = must(model.PredictMatrix(inputs))
		}
		best = min(best, time.Since(start).Seconds()/float64(times))
	}
	for row := range slices.Chunk(probabilities, len(model.Classes())) {
		confidence += slices.Max(row) / float64(rows)
	}
	fmt.Printf(`{"seconds": %g, "result": %f}`+"\n", best, confidence)
}
