package onnx

import (
	"fmt"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/model"
)

var activations = map[kernels.Activation]func(g *graph, x value) value{
	kernels.ReLU:    func(g *graph, x value) value { return g.do("Relu", x) },
	kernels.Sigmoid: func(g *graph, x value) value { return g.do("Sigmoid", x) },
	kernels.Tanh:    func(g *graph, x value) value { return g.do("Tanh", x) },
	kernels.GELU:    func(g *graph, x value) value { return g.do("Gelu", x) },
	kernels.SiLU:    func(g *graph, x value) value { return g.do("Mul", x, g.do("Sigmoid", x)) },
	kernels.ClippedReLU: func(g *graph, x value) value {
		return g.do("Clip", x, g.weights([]float32{0}), g.weights([]float32{1}))
	},
	kernels.Identity: func(_ *graph, x value) value { return x },
}

// networks returns the mean of the members' last layers.
func (g *graph) networks(m *model.Model, in inputs) (value, error) {
	net, members, err := model.FoldedWeightsOf[float32](m)
	if err != nil {
		return "", err
	}
	layout := kernels.NewLayout[float32](net)
	var outputs []value
	for _, weights := range members {
		var x value
		for l := range net.Layers() {
			activate, known := activations[net.ActivationOf(l)]
			if !known {
				return "", fmt.Errorf("the activation %s has no formula in ONNX", net.ActivationOf(l))
			}
			if l == 0 {
				x = g.firstLayer(rowsOf(layout, l, weights), in)
			} else {
				x = g.laterLayer(rowsOf(layout, l, weights), &layout.Shapes[l], x, in.variant)
			}
			x = activate(g, x)
		}
		outputs = append(outputs, x)
	}
	return g.do("Mean", outputs...), nil
}

// rowsOf returns a layer's biases, and then its weights for each input. Any variants stand side by side.
func rowsOf(layout *kernels.Layout, l int, weights []float32) simd.Matrix[float32] {
	shape := &layout.Shapes[l]
	width := shape.Variants * shape.Out
	rows := simd.Matrix[float32]{Data: make([]float32, (1+shape.In)*width), Stride: width}
	for _, p := range layout.Layers[l] {
		for row := range 1 + shape.In {
			copy(rows.From(row, p.Variant*shape.Out+p.Column).Data, weights[p.Offset+row*p.Stride:][:p.Used])
		}
	}
	return rows
}

// firstLayer multiplies the dense inputs by their weights, and looks up those of the columns with many categories.
func (g *graph) firstLayer(rows simd.Matrix[float32], in inputs) value {
	width := rows.Stride
	sum := g.weights(rows.Row(0, width), width)
	if len(in.places) > 0 {
		var dense []float32
		for _, place := range in.places {
			dense = append(dense, rows.Row(1+place, width)...)
		}
		sum = g.do("Gemm", in.dense, g.weights(dense, len(in.places), width), sum)
	}
	for _, c := range in.lookedUp {
		table := make([]float32, (c.count+1)*width) // an unseen category has the index -1, and so the last row
		for i, w := range rows.From(1+c.first, 0).Data[:c.count*width] {
			table[i] = w * float32(c.scale)
		}
		sum = g.do("Add", sum, g.do("GatherND", g.weights(table, c.count+1, width), c.index))
	}
	return sum
}

// laterLayer computes all the layer's variants, and keeps each row's own.
func (g *graph) laterLayer(rows simd.Matrix[float32], shape *kernels.Shape, x, variant value) value {
	width := rows.Stride
	sum := g.do("Gemm", x, g.weights(rows.From(1, 0).Data, shape.In, width), g.weights(rows.Row(0, width), width))
	if shape.Variants == 1 {
		return sum
	}
	const asItIs = 0
	byVariant := g.do("Reshape", sum, g.integers(asItIs, shape.Variants, shape.Out))
	return g.with(integer("batch_dims", 1), "GatherND", byVariant, variant)
}
