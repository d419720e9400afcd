package model

import (
	"strings"
	"testing"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// uniformChess returns a chess network whose weights are all alike.
func uniformChess(t *testing.T, weight float32, terms int) *Model {
	t.Helper()
	s := schema.ForChess(true, 1, 0, "")
	net := kernels.Net{
		Widths:       []int{s.InputWidth(), 2, 1},
		Activation:   kernels.ClippedReLU,
		Loss:         s.Loss,
		EmbeddingBag: &kernels.EmbeddingBag{Bags: 2, Shared: chess.Features, Join: kernels.Plain},
		Quantisers: []kernels.Quantiser{
			{Weight: 255, Bias: 255, Bits: 16, Terms: terms},
			{Weight: 64, Bias: 64, Bits: 8},
		},
	}
	weights := make([]float32, kernels.NewLayout[float32](net).Size)
	for i := range weights {
		weights[i] = weight
	}
	m, err := New(net, s, weights)
	if err != nil {
		t.Fatal(err)
	}
	content, err := m.Encode()
	if err == nil {
		m, err = ParseWhole("", content)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestNoExportedAccumulatorCanOverflow(t *testing.T) {
	for _, format := range []*Format{Integers, Engine} {
		for _, weight := range []float32{1000, -1000} {
			if _, err := format.Encode(uniformChess(t, weight, 1+chess.MostPieces)); err != nil {
				t.Errorf("%s: weights of %v are not brought within range: %v", format.Name, weight, err)
			}
		}
		// These are networks of the first releases. A bias and 32 rows, each with its shared row, are 65 weights.
		if _, err := format.Encode(uniformChess(t, 504.0/255, 0)); err != nil {
			t.Errorf("%s: %v", format.Name, err)
		}
		_, err := format.Encode(uniformChess(t, -505.0/255, 0))
		if err == nil || !strings.Contains(err.Error(), "could reach 32825") {
			t.Errorf("%s: the error is %v", format.Name, err)
		}
	}
}
