package checkpoint

import (
	"bytes"
	"errors"
	"testing"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/schema"
)

func sample(t testing.TB, version string) []byte {
	t.Helper()
	net := kernels.Net{Widths: []int{2, 1, 2}, Activation: kernels.ReLU, Loss: kernels.CrossEntropy}
	weights := make([]float32, kernels.NewLayout[float32](net).Size)
	model.Initialise(kernels.NewLayout[float32](net), 0, 1, model.Glorot, weights)
	columns := []schema.Column{{Name: "a", Categories: []string{"x", "y"}, Scale: 1}}
	m, err := model.New(net, &schema.Schema{Inputs: columns, Targets: columns, Loss: net.Loss, Width: 2}, weights)
	m.Metadata["format_version"] = version
	var b bytes.Buffer
	if err := errors.Join(err, (&Checkpoint{m, State{Step: 7}}).write(&b)); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestAnyDamageIsFound(t *testing.T) {
	content := sample(t, "1")
	if c, err := Parse("c", content); err != nil || c.Step != 7 {
		t.Fatal(c, err)
	}
	for i := range content {
		flipped := bytes.Clone(content)
		flipped[i] ^= 1 << (i % 8)
		for _, damaged := range [][]byte{flipped, content[:i]} {
			if _, err := Parse("c", damaged); err == nil {
				t.Fatalf("damage at byte %d is not found", i)
			}
		}
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	if _, err := Parse("c", sample(t, "99")); !errors.Is(err, model.ErrNewer) {
		t.Error(err)
	}
}

// FuzzModel checks that a model which opens can also be run.
func FuzzModel(f *testing.F) {
	f.Add(sample(f, "1"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\x7f{"))
	f.Fuzz(func(t *testing.T, content []byte) {
		m, err := model.ParseWhole("m", content)
		if err != nil {
			return
		}
		p, err := m.Predictor()
		if err != nil {
			return
		}
		row := simd.NewTable(simd.Float32, 1, m.Net.Widths[0])
		set := sampler.Whole(kernels.Samples{X: row, XScale: m.Schema.InputScaling()})
		class := []int{0}
		p.Predict(set, 0, 1, 1, class, make([]float64, m.Schema.ValueWidth()))
		if classes := m.Schema.Classes(); classes != nil && class[0] >= len(classes) {
			t.Errorf("class %d of %v", class[0], classes)
		}
	})
}
