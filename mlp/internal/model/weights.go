package model

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/kernels"
)

const weightPart, biasPart, sharedPart = ".weight", ".bias", ".shared"

// A part is some rows of a shape's panels, which a file holds as one tensor: by variant, then output, then row.
type part struct {
	name        string
	first, rows int
	shape       []int
}

func partsOf(s *kernels.Shape, prefix string) []part {
	var variants []int
	if s.Variants > 1 {
		variants = []int{s.Variants}
	}
	all := []part{{prefix + s.Name + weightPart, 1, s.In, slices.Concat(variants, []int{s.Out, s.In})}}
	if !s.Unbiased {
		all = append(all, part{prefix + s.Name + biasPart, 0, 1, append(variants, s.Out)})
	}
	if s.Shared > 0 {
		all = append(all, part{prefix + s.Name + sharedPart, 1 + s.In, s.Shared, []int{s.Out, s.Shared}})
	}
	return all
}

// inPanel returns the part's rows of a panel.
func inPanel[T any](t *part, p *kernels.Panel, flat []T) simd.Matrix[T] {
	return simd.Matrix[T]{Data: flat[p.Offset+t.first*p.Stride:], Stride: p.Stride}
}

// Unpack returns an array in a layout as PyTorch's tensors, with a prefix to their names.
// They read the array as they are written, a few outputs at a time, and so need no copy of it.
func Unpack[T simd.Float](layout *kernels.Layout, prefix string, flat []T) (all []tensors.Tensor) {
	const pieceElements = 1 << 17
	unit, piece := simd.NewUnit[T](simd.InUse()), []T(nil)
	for l, s := range layout.Shapes {
		for _, t := range partsOf(&s, prefix) {
			pieces := func(yield func([]byte) bool) {
				defer func() {
					if cap(piece) > 4*pieceElements { // too much to keep for the next time
						piece = nil
					}
				}()
				for _, p := range layout.Layers[l] {
					for done, most := 0, simd.Padded[T](pieceElements/t.rows+1); done < p.Used; done += most {
						outputs := min(most, p.Used-done)
						piece = slices.Grow(piece[:0], outputs*t.rows)[:outputs*t.rows]
						stored := simd.Matrix[T]{Data: piece, Stride: t.rows}
						unit.Transpose(stored, inPanel(&t, &p, flat).From(0, done), t.rows, outputs)
						if !yield(simd.As[byte](piece)) {
							return
						}
					}
				}
			}
			tensor := tensors.Tensor{Name: t.name, Element: simd.ElementOf[T](), Shape: t.shape, Pieces: pieces}
			all = append(all, tensor)
		}
	}
	return all
}

// Pack is the reverse of [Unpack], from tensors of any precision.
func Pack[T simd.Float](m *Model, layout *kernels.Layout, prefix string, flat []T) error {
	for l := range layout.Shapes {
		if err := PackShape(m, layout, l, prefix, flat); err != nil {
			return err
		}
	}
	return nil
}

// PackShape is [Pack] for one of the layout's shapes.
func PackShape[T simd.Float](m *Model, layout *kernels.Layout, l int, prefix string, flat []T) error {
	unit := simd.NewUnit[T](simd.InUse())
	for _, t := range partsOf(&layout.Shapes[l], prefix) {
		all, err := values[T](m, &t)
		if err != nil {
			return err
		}
		for _, p := range layout.Layers[l] {
			outputs := simd.Matrix[T]{Data: all, Stride: t.rows}.From(p.Variant*layout.Shapes[l].Out+p.Column, 0)
			for row, block := 0, 256; row < t.rows; row += block { // which fits the cache
				unit.Transpose(inPanel(&t, &p, flat).From(row, 0), outputs.From(0, row), p.Used, min(block, t.rows-row))
			}
		}
	}
	return nil
}

// ClearInputs zeroes the first layer's weights of some inputs, so that those have no effect until they are trained.
func (m *Model) ClearInputs(inputs []int) {
	for _, member := range m.Members() {
		t := member.Find("layers.0" + weightPart)
		size := t.Element.Size()
		for output := range slices.Chunk(t.Bytes, m.Net.Widths[0]*size) {
			for _, i := range inputs {
				clear(output[i*size : (i+1)*size])
			}
		}
	}
}

// AddOutputs widens the last layer in all of a checkpoint's arrays. The new outputs have weights and moments of zero.
func (m *Model) AddOutputs(n int) {
	last := fmt.Sprint("layers.", m.Net.Layers()-1)
	outputs := m.Net.Widths[m.Net.Layers()]
	for i := range m.Tensors {
		t := &m.Tensors[i]
		axis := len(t.Shape) - 1
		if strings.HasSuffix(t.Name, last+weightPart) {
			axis--
		} else if !strings.HasSuffix(t.Name, last+biasPart) {
			continue
		}
		variants := 1
		if axis > 0 {
			variants = t.Shape[0]
		}
		var wider []byte
		for variant := range slices.Chunk(t.Bytes, len(t.Bytes)/variants) {
			wider = slices.Concat(wider, variant, make([]byte, n*len(variant)/outputs))
		}
		t.Bytes = wider
		t.Shape[axis] += n
	}
	m.Net.Widths[m.Net.Layers()] += n
}

// WeightsOf returns the model's weights in its net's layout.
func WeightsOf[T simd.Float](m *Model) ([]T, error) {
	layout := kernels.NewLayout[T](m.Net)
	weights := simd.Alloc[T](layout.Size)
	return weights, Pack(m, layout, "", weights)
}

func (m *Model) tensor(t *part) (*tensors.Tensor, error) {
	found := m.Find(t.name)
	if found == nil || found.Element == simd.Uint8 || !slices.Equal(found.Shape, t.shape) {
		return nil, fmt.Errorf("it has no tensor %s of the shape %v", t.name, t.shape)
	}
	return found, nil
}

func values[T simd.Float](m *Model, p *part) ([]T, error) {
	t, err := m.tensor(p)
	if err != nil {
		return nil, err
	}
	all := simd.As[T](t.Bytes)
	if t.Element != simd.ElementOf[T]() {
		all = make([]T, len(t.Bytes)/t.Element.Size())
		converters := map[simd.Element]func([]T, []byte){
			simd.Float32: convert[T, float32],
			simd.Float64: convert[T, float64],
			simd.Int8:    convert[T, int8],
			simd.Int16:   convert[T, int16],
			simd.Int32:   convert[T, int32],
		}
		converters[t.Element](all, t.Bytes)
	}
	if !Finite(all) {
		return nil, fmt.Errorf("%s has values that are not finite", t.Name)
	}
	return all, nil
}

func convert[To, From simd.Number](dst []To, src []byte) { simd.Convert(dst, simd.As[From](src)) }

// Finite reports whether no value is infinite or NaN.
func Finite[T simd.Float](values []T) bool {
	// An exponent of all ones carries into the sign bit when 1 is added to it.
	exponent := uint64(0x7ff << 52)
	one := uint64(1 << 52)
	sign := uint64(1 << 63)
	if simd.ElementOf[T]() == simd.Float32 {
		const both = 1<<32 + 1
		exponent = both * 0xff << 23
		one = both * 1 << 23
		sign = both * 1 << 31
	}
	var carries uint64
	for _, bits := range simd.As[uint64](values) {
		carries |= bits&exponent + one
	}
	return carries&sign == 0 && (len(values) == 0 || simd.Finite(float64(values[len(values)-1])))
}
