// Package model stores a trained network, and runs it forward.
package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/tensors"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/schema"
)

// FileName is the model's name in a run's folder.
const FileName = "model.safetensors"

// formatVersion is the format of models and checkpoints that this build writes, and the newest that it reads.
const formatVersion = 2

// A Model is a network as it is stored. One from another program has only widths and tensors.
type Model struct {
	Net    kernels.Net
	Schema *schema.Schema
	tensors.File

	members []*Model // of an ensemble
}

// New returns the model with these weights, which are in the net's layout, for writing. It reads them then.
func New[T simd.Float](net kernels.Net, schema *schema.Schema, weights []T) (*Model, error) {
	architecture, err1 := json.Marshal(net)
	preprocessing, err2 := json.Marshal(schema)
	origin, err3 := json.Marshal(schema.Origin)
	metadata := map[string]string{
		"format": "pt", "format_version": strconv.Itoa(formatVersion),
		"architecture": string(architecture), "preprocessing": string(preprocessing),
	}
	if string(origin) != "{}" {
		metadata["origin"] = string(origin)
	}
	file := tensors.File{Metadata: metadata, Tensors: Unpack(kernels.NewLayout[T](net), "", weights)}
	return &Model{Net: net, Schema: schema, File: file}, errors.Join(err1, err2, err3)
}

// Element returns the type that the model's inputs and outputs have.
func (m *Model) Element() simd.Element {
	return min(m.storedElement(), simd.Float64)
}

func (m *Model) storedElement() simd.Element {
	return m.Members()[0].Find("layers.0" + weightPart).Element
}

// Save writes the model durably.
func (m *Model) Save(path string) error { return durable.Write(path, m.Write) }

// Encode returns the content of the model's file.
func (m *Model) Encode() ([]byte, error) {
	var content bytes.Buffer
	err := m.Write(&content)
	return content.Bytes(), err
}

// File returns the name of a model file, or of the one in a folder.
func File(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, FileName)
	}
	return path
}

// Read returns the bytes of that file.
func Read(path string) ([]byte, error) { return os.ReadFile(File(path)) }

// parse reads a model from the content of the named file.
func parse(name string, content []byte) (*Model, error) {
	file, err := tensors.Parse(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	m := &Model{File: *file}
	if err := m.describe(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

// ParseWhole is parse for a model that must have its preprocessing.
func ParseWhole(name string, content []byte) (*Model, error) {
	m, err := parse(name, content)
	if err == nil && m.Schema == nil {
		return nil, fmt.Errorf("%s has weights but no architecture or preprocessing; "+
			"only train --init takes such a file", name)
	}
	return m, err
}

// ParseTrainable is parse for a model that training can start from.
func ParseTrainable(name string, content []byte) (*Model, error) {
	m, err := parse(name, content)
	if err == nil && m.IsInteger() {
		return nil, fmt.Errorf("%s has integer weights; start from the model that it was exported from", name)
	}
	return m, err
}

// ErrNewer marks a file that is sound, but of a later format.
var ErrNewer = errors.New("a newer convoy wrote it")

func (m *Model) describe() (err error) {
	version, _ := strconv.Atoi(m.Metadata["format_version"])
	if version > formatVersion && m.Metadata["architecture"] != "" {
		return fmt.Errorf("%w, in format %d, and this one reads up to %d", ErrNewer, version, formatVersion)
	}
	if m.Metadata["preprocessing"] == "" {
		m.Net.Widths, err = m.widths()
		return err
	}
	m.Schema = &schema.Schema{}
	err = errors.Join(
		json.Unmarshal([]byte(m.Metadata["architecture"]), &m.Net),
		json.Unmarshal([]byte(m.Metadata["preprocessing"]), m.Schema),
	)
	if origin := m.Metadata["origin"]; origin != "" && err == nil {
		err = json.Unmarshal([]byte(origin), &m.Schema.Origin)
	}
	if err != nil {
		return fmt.Errorf("its metadata is damaged: %w", err)
	}
	if err := errors.Join(m.Net.Validate(), m.Schema.Validate()); err != nil {
		return err
	}
	if !fits(m.Schema, m.Net) {
		return errors.New("its preprocessing does not fit its architecture")
	}
	if err := m.findMembers(); err != nil {
		return err
	}
	_, err = m.EachMember(func(member *Model) (struct{}, error) { return struct{}{}, member.checkTensors() })
	return err
}

func (m *Model) checkTensors() error {
	for _, shape := range m.Net.Shapes() {
		for _, t := range partsOf(&shape, "") {
			if _, err := m.tensor(&t); err != nil {
				return fmt.Errorf("its metadata does not fit its weights: %w", err)
			}
		}
	}
	return nil
}

// fits reports whether a schema gives a net the inputs and targets that it takes.
func fits(s *schema.Schema, n kernels.Net) bool {
	if s.Loss != n.Loss || s.InputWidth() != n.Widths[0] || s.OutputWidth() != n.Widths[n.Layers()] {
		return false
	}
	bags := 0
	if n.EmbeddingBag != nil {
		bags = n.EmbeddingBag.Bags
	}
	return max(s.Variants(), 1) == max(n.Variants, 1) && s.Bags() == bags
}

func (m *Model) widths() (widths []int, err error) {
	for l := 0; l <= kernels.MaxLayers; l++ {
		weight, bias := m.Find(fmt.Sprint("layers.", l, weightPart)), m.Find(fmt.Sprint("layers.", l, biasPart))
		if weight == nil {
			break
		}
		isLayer := len(weight.Shape) == 2 && slices.Min(weight.Shape) >= 1 && weight.Element != simd.Uint8 &&
			bias != nil && slices.Equal(bias.Shape, weight.Shape[:1]) && bias.Element != simd.Uint8
		if !isLayer || (l > 0 && weight.Shape[1] != widths[l]) {
			return nil, fmt.Errorf("%s has the shape %v, which does not fit its bias or the layer before",
				weight.Name, weight.Shape)
		}
		if l == 0 {
			widths = append(widths, weight.Shape[1])
		}
		widths = append(widths, weight.Shape[0])
	}
	if widths == nil {
		return nil, errors.New("it has no tensor layers.0.weight")
	}
	if len(m.Tensors) != 2*(len(widths)-1) {
		return nil, fmt.Errorf("it has other tensors than the weights and biases of layers.0 to layers.%d",
			len(widths)-2)
	}
	return widths, nil
}
