package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/kernels"
)

func weightName(prefix string, layer int) string {
	return fmt.Sprintf("%slayers.%d.weight", prefix, layer)
}

func biasName(prefix string, layer int) string { return fmt.Sprintf("%slayers.%d.bias", prefix, layer) }

// eachRun pairs the layout with PyTorch's. It visits runs of one output's weights, which
// lie a stride apart in flat, few enough at a time that the next output finds them in the cache.
func eachRun(panels []kernels.Panel, visit func(output, input, n, offset, stride int)) {
	const run = 64
	for _, p := range panels {
		for input := 0; input < p.Rows-1; input += run {
			for j := range p.Used {
				visit(p.Column+j, input, min(run, p.Rows-1-input), p.Offset+(1+input)*p.Stride+j, p.Stride)
			}
		}
	}
}

// Unpack returns an array in the net's layout as PyTorch's tensors, with a prefix to their names.
func Unpack[T simd.Float](net kernels.Net, prefix string, flat []T) (all []tensors.Tensor) {
	for l, panels := range kernels.NewLayout[T](net).Layers {
		in, out := net.Widths[l], net.Widths[l+1]
		weight, bias := make([]T, out*in), make([]T, out)
		eachRun(panels, func(output, input, n, offset, stride int) {
			for i := range n {
				weight[output*in+input+i] = flat[offset+i*stride]
			}
		})
		for _, p := range panels {
			copy(bias[p.Column:], flat[p.Offset:][:p.Used])
		}
		all = append(all,
			tensors.Tensor{Name: weightName(prefix, l), Element: simd.ElementOf[T](), Shape: []int{out, in}, Bytes: simd.As[byte](weight)},
			tensors.Tensor{Name: biasName(prefix, l), Element: simd.ElementOf[T](), Shape: []int{out}, Bytes: simd.As[byte](bias)})
	}
	return all
}

// Pack is the reverse of [Unpack], from tensors of either precision.
func Pack[T simd.Float](m *Model, prefix string, flat []T) error {
	for l, panels := range kernels.NewLayout[T](m.Net).Layers {
		in, out := m.Net.Widths[l], m.Net.Widths[l+1]
		weight, err := values[T](m, weightName(prefix, l), out, in)
		if err != nil {
			return err
		}
		bias, err := values[T](m, biasName(prefix, l), out)
		if err != nil {
			return err
		}
		eachRun(panels, func(output, input, n, offset, stride int) {
			for i, x := range weight[output*in+input:][:n] {
				flat[offset+i*stride] = x
			}
		})
		for _, p := range panels {
			copy(flat[p.Offset:][:p.Used], bias[p.Column:])
		}
	}
	return nil
}

func values[T simd.Float](m *Model, name string, shape ...int) ([]T, error) {
	t := m.Find(name)
	if t == nil || t.Element == simd.Uint8 || !slices.Equal(t.Shape, shape) {
		return nil, fmt.Errorf("it has no tensor %s of the shape %v", name, shape)
	}
	all := make([]T, len(t.Bytes)/t.Element.Size())
	if t.Element == simd.Float32 {
		simd.Convert(all, simd.As[float32](t.Bytes))
	} else {
		simd.Convert(all, simd.As[float64](t.Bytes))
	}
	if !Finite(all) {
		return nil, fmt.Errorf("%s has values that are not finite", name)
	}
	return all, nil
}

// Finite reports whether no value is infinite or NaN.
func Finite[T simd.Float](values []T) bool {
	// An exponent of all ones carries into the sign bit when 1 is added to it.
	exponent, one, sign := uint64(0x7ff<<52), uint64(1<<52), uint64(1<<63)
	if simd.ElementOf[T]() == simd.Float32 {
		const both = 1<<32 + 1
		exponent, one, sign = both*0xff<<23, both*1<<23, both*1<<31
	}
	var carries uint64
	for _, bits := range simd.As[uint64](values) {
		carries |= bits&exponent + one
	}
	return carries&sign == 0 && (len(values) == 0 || math.Abs(float64(values[len(values)-1])) <= math.MaxFloat64)
}

// Initialise draws weights and biases uniformly, within Glorot's bound of √(6/(in + out)).
// They are the same in either precision, up to rounding.
func Initialise[T simd.Float](net kernels.Net, seed uint64, flat []T) {
	for l, panels := range kernels.NewLayout[T](net).Layers {
		random, bound := rand.NewPCG(seed, uint64(l)), math.Sqrt(6/float64(net.Widths[l]+net.Widths[l+1]))
		for row := range net.Widths[l] + 1 {
			for _, p := range panels {
				for j := range p.Used {
					flat[p.Offset+row*p.Stride+j] = T(bound * float64(int64(random.Uint64())) / (1 << 63))
				}
			}
		}
	}
}
