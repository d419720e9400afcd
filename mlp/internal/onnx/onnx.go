// Package onnx writes a model as an ONNX graph: its preprocessing, its networks and the meaning of their outputs.
//
// The graph has an input of shape [N, 1] for each column, under the column's name. It is float64 for numbers, and
// text for categories and times. The networks run in float32.
package onnx

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// Format is this package's entry in the table of exports.
var Format = &model.Format{
	Name:     "onnx",
	FileName: "model.onnx",
	Encode:   encode,
	Wrote:    func(content []byte) bool { return bytes.HasPrefix(content, opening()) },
}

// These are the versions of ONNX 1.15, which has the first operators that split and match text.
const (
	irVersion            = 9
	defaultOpset         = 20
	machineLearningOpset = 2
)

func opening() message {
	return message{}.integer(modelIRVersion, irVersion).text(modelProducer, "convoy")
}

func encode(m *model.Model) ([]byte, error) {
	if err := check(m); err != nil {
		return nil, err
	}
	g := &graph{message: message{}.text(graphName, "convoy"), taken: map[string]bool{}}
	for _, c := range m.Schema.Inputs {
		if c.Name == "" || g.claim(c.Name) != value(c.Name) {
			return nil, fmt.Errorf("column %d is named %q, and each input in ONNX needs a name of its own",
				c.Position+1, c.Name)
		}
	}
	outputs, err := g.networks(m, g.columns(m))
	if err != nil {
		return nil, err
	}
	g.interpret(m.Schema, outputs)
	file := opening().
		nested(modelOpset, message{}.text(opsetDomain, "").integer(opsetVersion, defaultOpset)).
		nested(modelOpset, message{}.text(opsetDomain, machineLearning).integer(opsetVersion, machineLearningOpset)).
		nested(modelMetadata, labels(m.Schema)).
		nested(modelGraph, g.message)
	return file, nil
}

// check refuses a model that has no graph of this form.
func check(m *model.Model) error {
	const mostParameters = math.MaxInt32 / 4 * 7 / 8 // which leaves room for the preprocessing in 2 GiB
	parameters := len(m.Members()) * m.Net.Folded().Parameters()
	switch {
	case m.Schema.IsChess():
		return errors.New("it is a chess network, which has no columns for the inputs of ONNX; choose another --format")
	case m.Schema.Lists != nil:
		return fmt.Errorf("its inputs are sparse %s lists, and ONNX is written only for columns; "+
			"LIBSVM rows become columns if you train with --sparse=false", m.Schema.Lists.Format)
	case m.IsInteger():
		return errors.New("it has integer weights; write ONNX from the model that it was exported from")
	case m.Net.EmbeddingBag != nil && m.Net.EmbeddingBag.Join != kernels.Plain:
		return fmt.Errorf("its first layer is a %s accumulator, which is not written as ONNX", m.Net.EmbeddingBag.Join)
	case parameters > mostParameters:
		return fmt.Errorf("it has %d parameters, and an ONNX file holds %d", parameters, mostParameters)
	}
	return nil
}

// labels returns the metadata that names the columns of the probabilities, or else of the prediction.
func labels(s *schema.Schema) message {
	key, names := "classes", s.Classes()
	if names == nil {
		key = "targets"
		for _, c := range s.Targets {
			names = append(names, c.Name)
		}
	}
	list, _ := json.Marshal(names) // text cannot fail
	return message{}.text(entryKey, key).text(entryValue, string(list))
}

// interpret makes the graph's outputs from the last layer's, as [schema.Class] and [schema.Values] do.
func (g *graph) interpret(s *schema.Schema, outputs value) {
	classes := s.Classes()
	if classes == nil {
		g.output("prediction", g.targets(s, outputs), float64s, len(s.Targets))
		return
	}
	if s.Loss.OfSigmoids() { // the one logit is the second class's, against 0 for the first
		outputs = g.join(g.do("Sub", outputs, outputs), outputs)
	}
	likeliest := g.with(integer("axis", 1), "ArgMax", outputs)
	g.output("prediction", g.do("Gather", g.words(classes...), likeliest), texts, 1)
	g.output("probabilities", g.do("Softmax", outputs), float32s, len(classes))
}

// targets returns them in their own units.
func (g *graph) targets(s *schema.Schema, outputs value) value {
	if s.Loss.OfSigmoids() {
		return g.cast(g.do("Sigmoid", outputs), float64s)
	}
	var centres, scales []float64
	for _, c := range s.Targets {
		centres = append(centres, c.Centre)
		scales = append(scales, c.Scale)
	}
	spread := g.do("Div", g.cast(outputs, float64s), g.numbers(float64s, scales...))
	return g.do("Add", spread, g.numbers(float64s, centres...))
}
