package model

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// drawn returns a net's first weights, and its model. The hidden layer is wider than a panel.
func drawn[T simd.Float](t *testing.T) ([]T, *Model) {
	t.Helper()
	net := kernels.Net{Widths: []int{2, 140, 1}, Activation: kernels.Tanh, Loss: kernels.MSE}
	layout := kernels.NewLayout[T](net)
	weights := simd.Alloc[T](layout.Size)
	for l := range layout.Shapes {
		Initialise(layout, l, 7, Glorot, weights)
	}
	m, err := New(net, &schema.Schema{
		Inputs:  []schema.Column{{Name: "a", Scale: 1}, {Name: "b", Position: 1, Scale: 1}},
		Targets: []schema.Column{{Name: "y", Position: 2, Scale: 1}},
		Loss:    kernels.MSE,
		Width:   3,
	}, weights)
	if err != nil {
		t.Fatal(err)
	}
	return weights, m
}

func contentOf(t *testing.T, m *Model) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := m.Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func reopen(t *testing.T, m *Model) *Model {
	t.Helper()
	m, err := ParseWhole("model", contentOf(t, m))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestWeightsComeBackInEitherPrecision(t *testing.T) {
	doubles, m := drawn[float64](t)
	singles, _ := drawn[float32](t)
	m = reopen(t, m)
	if got, err := WeightsOf[float64](m); err != nil || !slices.Equal(got, doubles) {
		t.Errorf("the float64 weights differ: %v", err)
	}
	if got, err := WeightsOf[float32](m); err != nil || !slices.Equal(got, singles) {
		t.Errorf("the float32 weights differ: %v", err)
	}
}

func TestAPredictorComputesWhatTheTensorsSay(t *testing.T) {
	_, m := drawn[float64](t)
	m = reopen(t, m)
	tensor := func(name string) []float64 { return simd.As[float64](m.Find("layers." + name).Bytes) }
	const a, b, target = 0.5, -2.0, 3.0
	want := tensor("1.bias")[0]
	for j, bias := range tensor("0.bias") {
		row := tensor("0.weight")[2*j:]
		want += tensor("1.weight")[j] * math.Tanh(bias+a*row[0]+b*row[1])
	}

	set := sampler.Whole(kernels.Samples{
		X:      simd.NewTable(simd.Float64, 1, 2),
		Y:      simd.NewTable(simd.Float64, 1, 1),
		XScale: m.Schema.InputScaling(),
		YScale: m.Schema.TargetScaling(),
	})
	set.X.Set(0, 0, a)
	set.X.Set(0, 1, b)
	set.Y.Set(0, 0, target)
	p, err := m.Predictor()
	if err != nil {
		t.Fatal(err)
	}
	got := []float64{0}
	if overflow := p.Predict(set, 0, 1, 1, nil, got); overflow >= 0 || math.Abs(got[0]-want) > 1e-12 {
		t.Errorf("it predicts %v, not %v", got[0], want)
	}
	squared := (want - target) * (want - target)
	if s := p.Score(set, 0, 1, 1, nil); s.Rows != 1 || math.Abs(s.Loss-squared)+math.Abs(s.SquaredError-squared) > 1e-10 {
		t.Errorf("the score is %+v, for a squared error of %v", s, squared)
	}
}

func TestAnEnsemblePredictsTheMeanOfItsMembers(t *testing.T) {
	_, first := drawn[float64](t)
	weights, second := drawn[float64](t)
	for i := range weights {
		weights[i] /= 2
	}
	set := sampler.Whole(kernels.Samples{X: simd.NewTable(simd.Float64, 300, 2), XScale: first.Schema.InputScaling()})
	for row := range set.Rows() {
		set.X.Set(row, row%2, float64(row)/100)
	}
	predictions := func(m *Model) []float64 {
		p, err := reopen(t, m).Predictor()
		if err != nil {
			t.Fatal(err)
		}
		values := make([]float64, set.Rows())
		p.Predict(set, 0, set.Rows(), 1, nil, values)
		return values
	}
	a, b := predictions(first), predictions(second)
	for row, got := range predictions(Join([]*Model{first, second})) {
		if a[row] == b[row] || math.Abs(got-(a[row]+b[row])/2) > 1e-12 {
			t.Fatalf("row %d: the ensemble predicts %v, and its members %v and %v", row, got, a[row], b[row])
		}
	}
}

func TestInconsistentFilesAreRefused(t *testing.T) {
	edit := func(key, old, replacement string) func(*Model) {
		return func(m *Model) { m.Metadata[key] = strings.Replace(m.Metadata[key], old, replacement, 1) }
	}
	for want, spoil := range map[string]func(*Model){
		"does not fit its weights":      edit("architecture", "140", "141"),
		"does not fit its architecture": edit("architecture", "[2,", "[3,"),
		"metadata is damaged":           edit("preprocessing", "{", "["),
		"a newer convoy":                edit("format_version", "2", "99"),
		"from 1 to 100":                 func(m *Model) { m.Metadata[membersKey] = "101" },
		"member 1: its metadata":        func(m *Model) { m.Metadata[membersKey] = "2" },
		"only train --init":             func(m *Model) { clear(m.Metadata) },
	} {
		_, m := drawn[float32](t)
		spoil(m)
		if _, err := ParseWhole("model", contentOf(t, m)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFiniteSeesEveryPlace(t *testing.T) {
	for at := range 5 {
		for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
			values := slices.Repeat([]float32{math.MaxFloat32}, 5)
			before := Finite(values)
			values[at] = float32(bad)
			if !before || Finite(values) {
				t.Errorf("it is wrong about %v at %d", bad, at)
			}
		}
	}
}
