package mlp

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// save writes a model of one layer on a number x, standardised about 10, and a column of two colours.
// Its outputs are 2x + 1 if the colour is red, and 3 if it is blue, in standardised units.
func save(t *testing.T, loss kernels.Loss, targets ...schema.Column) string {
	t.Helper()
	columns := &schema.Schema{
		Inputs: []schema.Column{
			{Name: "x", Mean: 10, Centre: 10, Scale: 0.5},
			{Name: "colour", Position: 1, Categories: []string{"red", "blue"}, Scale: 1},
		},
		Targets: targets,
		Loss:    loss,
		Named:   true,
		Width:   4,
	}
	net := kernels.Net{Widths: []int{3, 2}, Activation: kernels.ReLU, Loss: loss}
	m, err := model.New(net, columns, make([]float32, kernels.NewLayout[float32](net).Size))
	if err != nil {
		t.Fatal(err)
	}
	weight := m.Find("layers.0.weight")
	weight.Pieces = nil
	weight.Bytes = simd.As[byte]([]float32{2, 1, 0, 0, 0, 3})
	folder := t.TempDir()
	if err := m.Save(filepath.Join(folder, model.FileName)); err != nil {
		t.Fatal(err)
	}
	return folder
}

func load(t *testing.T, path string) *Model {
	t.Helper()
	m, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func regression(t *testing.T) string {
	t.Helper()
	return save(t, kernels.MSE, schema.Column{Name: "a", Centre: 100, Scale: 0.25}, schema.Column{Name: "b", Scale: 1})
}

func TestPredictionsAreInTheTargetsUnits(t *testing.T) {
	m := load(t, regression(t))
	for _, c := range []struct {
		row  Row
		want []float64
	}{
		{Row{"x": 14, "colour": "red"}, []float64{120, 0}},
		{Row{"x": " 14.0", "colour": "BLUE", "other": 1}, []float64{116, 3}},
		{Row{"x": nil, "colour": "green"}, []float64{100, 0}},
	} {
		p, err := m.Predict(c.row)
		if err != nil || !slices.Equal(p.Values, c.want) {
			t.Errorf("%v gives %v and %v, not %v", c.row, p.Values, err, c.want)
		}
	}
	if got := m.Inputs(); !slices.Equal(got, []string{"x", "colour=red", "colour=blue"}) {
		t.Errorf("the inputs are %v", got)
	}
	got, err := m.PredictMatrix([]float32{14, 1, 0, float32(math.NaN()), 0, 1})
	if err != nil || !slices.Equal(got, []float64{120, 0, 100, 3}) {
		t.Errorf("the matrix gives %v and %v", got, err)
	}
}

func TestClassesGetLabelsAndProbabilities(t *testing.T) {
	label := schema.Column{Name: "label", Categories: []string{"warm", "cool"}, Scale: 1}
	m := load(t, save(t, kernels.CrossEntropy, label))
	p, err := m.Predict(Row{"x": 10, "colour": "blue"})
	if err != nil || p.Label != "cool" || math.Abs(p.Values[1]-1/(1+math.Exp(-3))) > 1e-6 {
		t.Errorf("got %v and %v", p, err)
	}
	classes, err := m.ClassifyMatrix([]float32{10, 0, 1, 20, 0, 1})
	if err != nil || !slices.Equal(classes, []int{1, 0}) {
		t.Errorf("the matrix gives %v and %v", classes, err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestMistakesNameTheirCause(t *testing.T) {
	path := regression(t)
	m := load(t, path)
	for want, err := range map[string]error{
		`lacks the column "x"`:     errorOf(m.Predict(Row{"colour": "red"})),
		"is not a finite number":   errorOf(m.Predict(Row{"x": "many", "colour": "red"})),
		"not whole rows of 3":      errorOf(m.PredictMatrix([]float32{1, 2})),
		"numbers, not classes":     errorOf(m.ClassifyMatrix([]float32{1, 0, 1})),
		"not trained for integers": errorOf(Export(path, "")),
		"no such file":             errorOf(Load(t.TempDir())),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
