// Predict times a model's PredictMatrix on a file of float32 rows, as other_peers.py times PyTorch.
//
//	go run ./scripts/peers/predict RUN_FOLDER ROWS.f32
package main

import (
	"fmt"
	"log"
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
	rows, best, confidence := float64(len(inputs)/len(model.Inputs())), 0.0, 0.0
	var probabilities []float64
	for range 15 {
		start := time.Now()
		probabilities = must(model.PredictMatrix(inputs))
		best = max(best, rows/time.Since(start).Seconds())
	}
	for row := range slices.Chunk(probabilities, len(model.Classes())) {
		confidence += slices.Max(row) / rows
	}
	fmt.Printf(`{"rows_per_second": %.0f, "confidence": %f}`+"\n", best, confidence)
}
