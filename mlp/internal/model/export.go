package model

import (
	"errors"
	"iter"
	"math"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/kernels/cpu"
	"github.com/convoy/convoy/mlp/internal/chess"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Integers is the format of [Model.Export]: a model file, which convoy itself can run too.
var Integers = &Format{
	Name:     "integers",
	FileName: "model-int.safetensors",
	Encode: func(m *Model) ([]byte, error) {
		exported, err := m.Export()
		if err != nil {
			return nil, err
		}
		return exported.Encode()
	},
	Wrote: IsExport,
}

// Export returns the network as integers: the weights as training read them, times their scales.
func (m *Model) Export() (*Model, error) {
	switch {
	case m.IsInteger():
		return nil, errors.New("it is an integer network already")
	case m.Net.Quantisers == nil:
		return nil, errors.New("it was not trained for integers; " +
			"train it, or fine-tune it with --init, with --quantise")
	case m.members != nil:
		members, err := m.EachMember((*Model).Export)
		if err != nil {
			return nil, err
		}
		return Join(members), nil
	case m.Element() == simd.Float64:
		return export[float64](m)
	}
	return export[float32](m)
}

func export[T simd.Float](m *Model) (*Model, error) {
	weights, err := WeightsOf[T](m)
	if err != nil {
		return nil, err
	}
	net, weights := cpu.Fold(m.Net, weights)
	net.Quantisers = m.Net.Quantisers
	if m.Schema.IsChess() {
		scale := net.Quantisers[0].Weight
		if err := checkAccumulators(net, weights, scale, scale); err != nil {
			return nil, err
		}
	}
	exported, err := New(net, m.Schema, weights)
	for i := range exported.Tensors { // each layer's weight, and then its bias
		t, g := &exported.Tensors[i], net.Quantisers[i/2]
		scale, bits := g.Weight, g.Bits
		if strings.HasSuffix(t.Name, biasPart) {
			scale, bits = g.Bias, g.BiasBits()
		}
		switch bits {
		case 8:
			t.Element, t.Pieces = simd.Int8, scaled[int8, T](t.Pieces, scale)
		case 16:
			t.Element, t.Pieces = simd.Int16, scaled[int16, T](t.Pieces, scale)
		default:
			t.Element, t.Pieces = simd.Int32, scaled[int32, T](t.Pieces, scale)
		}
	}
	return exported, err
}

func scaled[I int8 | int16 | int32, T simd.Float](pieces iter.Seq[[]byte], scale float64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var whole []I
		for piece := range pieces {
			values := simd.As[T](piece)
			whole = slices.Grow(whole[:0], len(values))[:len(values)]
			for i, x := range values {
				whole[i] = I(math.Round(float64(x) * scale))
			}
			if !yield(simd.As[byte](whole)) {
				return
			}
		}
	}
}

// IsExport reports whether a file's content is an integer network.
func IsExport(content []byte) bool {
	m, err := ParseWhole("", content)
	return err == nil && m.IsInteger()
}

// IsInteger reports whether the model is an exported one.
func (m *Model) IsInteger() bool { return m.storedElement() > simd.Float64 }

func (m *Model) checkExported() error {
	if m.Net.Quantisers == nil || m.Net.Parameters() != m.Net.Folded().Parameters() {
		return errors.New("its weights are integers, but its architecture is not that of an exported network")
	}
	return nil
}

func (m *Model) integerPredictor() (Predictor, error) {
	if err := m.checkExported(); err != nil {
		return nil, err
	}
	longest := schema.MaxLength
	if m.Schema.IsChess() {
		longest = chess.MostPieces
	}
	all, err := m.EachMember(func(member *Model) (*cpu.IntegerWeights, error) {
		weights, err := WeightsOf[float64](member)
		if err != nil {
			return nil, err
		}
		whole := make([]int32, len(weights))
		simd.Convert(whole, weights)
		return cpu.NewIntegerWeights(m.Net, whole, longest), nil
	})
	p := newPredictor(m.Net, m.Schema, func(o kernels.Options) (Forwarder[float64], error) {
		var members []cpu.Member[float64]
		for _, weights := range all {
			device, err := cpu.NewInteger(weights, o)
			if err != nil || len(all) == 1 {
				return device, err
			}
			members = append(members, device)
		}
		return cpu.NewEnsemble(m.Net, members, o.Capacity)
	})
	return p, errors.Join(err, checkISA())
}
