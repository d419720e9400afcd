package onnx

import (
	"fmt"

	"github.com/convoy/convoy/internal/simd"
)

// A graph is built by adding nodes in the order in which they run.
type graph struct {
	message
	taken map[string]bool // the names of values
}

// A value is the name of a tensor.
type value string

// machineLearning is the domain of LabelEncoder. All other operators are in the default one.
const machineLearning = "ai.onnx.ml"

// claim returns a name that no value has yet: the wanted one, perhaps with underscores after it.
func (g *graph) claim(name string) value {
	for g.taken[name] {
		name += "_"
	}
	g.taken[name] = true
	return value(name)
}

func (g *graph) fresh(kind string) value { return g.claim(fmt.Sprint(kind, ".", len(g.taken))) }

// A node is an operator, and what it is applied to.
type node struct {
	operator   string
	inputs     []value
	attributes []attribute

	output value  // empty: a fresh name
	name   string // which a runtime shows if the node fails; empty: the output's
	domain string
	spare  int // further outputs, which nothing uses
}

func (g *graph) add(n node) value {
	if n.output == "" {
		n.output = g.fresh(n.operator)
	}
	if n.name == "" {
		n.name = string(n.output)
	}
	m := message{}.text(nodeName, n.name).text(nodeOperator, n.operator).text(nodeDomain, n.domain)
	for _, input := range n.inputs {
		m = m.text(nodeInput, string(input))
	}
	m = m.text(nodeOutput, string(n.output))
	for range n.spare {
		m = m.text(nodeOutput, string(g.fresh("unused")))
	}
	for _, a := range n.attributes {
		m = m.nested(nodeAttribute, a)
	}
	g.message = g.nested(graphNode, m)
	return n.output
}

// do applies an operator with its default attributes.
func (g *graph) do(operator string, inputs ...value) value {
	return g.add(node{operator: operator, inputs: inputs})
}

// with applies an operator with one attribute.
func (g *graph) with(a attribute, operator string, inputs ...value) value {
	return g.add(node{operator: operator, inputs: inputs, attributes: []attribute{a}})
}

func (g *graph) cast(x value, to element) value { return g.with(integer("to", int(to)), "Cast", x) }

// join puts matrices side by side.
func (g *graph) join(parts ...value) value { return g.with(integer("axis", 1), "Concat", parts...) }

// pick returns the listed columns of a matrix.
func (g *graph) pick(matrix value, columns ...int) value {
	return g.with(integer("axis", 1), "Gather", matrix, g.integers(columns...))
}

func (g *graph) input(name string, e element) value {
	g.message = g.nested(graphInput, port(name, e, 1))
	return value(name)
}

func (g *graph) output(name string, x value, e element, width int) {
	output := g.add(node{operator: "Identity", inputs: []value{x}, output: g.claim(name)})
	g.message = g.nested(graphOutput, port(string(output), e, width))
}

// constant adds a tensor whose values are in a message.
func (g *graph) constant(values message, e element, shape ...int) value {
	name := g.fresh("constant")
	values = values.text(tensorName, string(name)).integer(tensorElement, int(e))
	for _, size := range shape {
		values = values.integer(tensorDimension, size)
	}
	g.message = g.nested(graphInitializer, values)
	return name
}

func (g *graph) weights(values []float32, shape ...int) value {
	return g.constant(message{}.nested(tensorBytes, simd.As[byte](values)), float32s, shape...)
}

// numbers adds a vector of either kind of float.
func (g *graph) numbers(e element, values ...float64) value {
	if e == float64s {
		return g.constant(message{}.nested(tensorBytes, simd.As[byte](values)), e, len(values))
	}
	rounded := make([]float32, len(values))
	simd.Convert(rounded, values)
	return g.weights(rounded, len(values))
}

func (g *graph) integers(values ...int) value {
	return g.constant(message{}.nested(tensorBytes, simd.As[byte](values)), int64s, len(values))
}

func (g *graph) words(values ...string) value {
	var m message
	for _, word := range values {
		m = m.text(tensorText, word)
	}
	return g.constant(m, texts, len(values))
}
