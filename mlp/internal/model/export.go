package model

import (
	"errors"
	"math"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
)

// ExportName is the integer network's name in a run's folder.
const ExportName = "model-int.safetensors"

// Export returns the network as integers: the weights as training read them, times their scales.
func (m *Model) Export() (*Model, error) {
	switch {
	case m.isInteger():
		return nil, errors.New("it is an integer network already")
	case m.Net.Grids == nil:
		return nil, errors.New("it was not trained for integers; train it, or fine-tune it with --init, with --quantise")
	case m.Element() == simd.Float64:
		return export[float64](m)
	}
	return export[float32](m)
}

func export[T simd.Float](m *Model) (*Model, error) {
	weights, err := weightsOf[T](m)
	if err != nil {
		return nil, err
	}
	net, weights := cpu.Fold(m.Net, weights)
	net.Grids = m.Net.Grids
	exported, err := New(net, m.Schema, weights)
	for i := range exported.Tensors { // each layer's weight, and then its bias
		t, g := &exported.Tensors[i], net.Grids[i/2]
		scale, bits := g.Weight, g.Bits
		if strings.HasSuffix(t.Name, biasPart) {
			scale, bits = g.Bias, g.BiasBits()
		}
		switch values := simd.As[T](t.Bytes); bits {
		case 8:
			t.Element, t.Bytes = simd.Int8, scaled[int8](values, scale)
		case 16:
			t.Element, t.Bytes = simd.Int16, scaled[int16](values, scale)
		default:
			t.Element, t.Bytes = simd.Int32, scaled[int32](values, scale)
		}
	}
	return exported, err
}

func scaled[I int8 | int16 | int32, T simd.Float](values []T, scale float64) []byte {
	whole := make([]I, len(values))
	for i, x := range values {
		whole[i] = I(math.Round(float64(x) * scale))
	}
	return simd.As[byte](whole)
}

// IsExport reports whether a file's content is an integer network.
func IsExport(content []byte) bool {
	m, err := ParseWhole("", content)
	return err == nil && m.isInteger()
}

func (m *Model) isInteger() bool { return m.Find("layers.0"+weightPart).Element > simd.Float64 }

func (m *Model) integerPredictor() (Predictor, error) {
	if m.Net.Grids == nil || m.Net.Parameters() != m.Net.Folded().Parameters() {
		return nil, errors.New("its weights are integers, but its architecture is not that of an exported network")
	}
	weights, err := weightsOf[float64](m)
	whole := make([]int32, len(weights))
	simd.Convert(whole, weights)
	p := newPredictor(m.Net, m.Schema, func(o kernels.Options) (forwarder[float64], error) { return cpu.NewInteger(m.Net, whole, o) })
	return p, errors.Join(err, checkISA())
}
