package chess

import (
	"slices"
	"testing"
)

func inputsOf(t *testing.T, fen string, buckets bool) []int32 {
	t.Helper()
	var p Position
	if err := p.Parse([]byte(fen)); err != nil {
		t.Fatal(err)
	}
	inputs := make([]int32, 2*p.Pieces())
	p.Inputs(inputs, buckets)
	slices.Sort(inputs[:p.Pieces()])
	slices.Sort(inputs[p.Pieces():])
	return inputs
}

func TestInputs(t *testing.T) {
	const fen = "k7/8/8/8/8/8/4P1K1/8 b - - 0 1" // a8, e2 and g2
	for buckets, want := range map[bool][]int32{
		false: {320 + 0, 384 + 52, 704 + 54, 12, 320 + 14, 704 + 56},
		true:  {320 + 0, 384 + 52, 704 + 54, 5*768 + 11, 5*768 + 320 + 9, 5*768 + 704 + 63},
	} {
		if got := inputsOf(t, fen, buckets); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	if a, b := inputsOf(t, fen, true), inputsOf(t, "8/1k1p4/8/8/8/8/8/7K w", true); !slices.Equal(a, b) {
		t.Errorf("with the colours changed and the board turned, %v become %v", a, b)
	}
}

func FuzzPosition(f *testing.F) {
	f.Add("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1")
	f.Add("k7/8/8/8/8/8/8/88K b")
	f.Fuzz(func(t *testing.T, fen string) {
		var p Position
		if p.Parse([]byte(fen)) != nil {
			return
		}
		inputs := inputsOf(t, fen, true)
		if slices.Min(inputs) < 0 || slices.Max(inputs) >= KingBuckets*Features || p.Variant(8) > 7 {
			t.Fatal(inputs)
		}
	})
}
