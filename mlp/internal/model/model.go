// Package model stores a trained network, and runs it forward.
package model

import (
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
	"github.com/convoy/convoy/mlp/data"
)

// FileName is the model's name in a run's folder.
const FileName = "model.safetensors"

// Version is the format of models and checkpoints that this build writes, and the newest that it reads.
const Version = 1

// A Model is a network as it is stored. One from another program has only widths and tensors.
type Model struct {
	Net    kernels.Net
	Schema *data.Schema
	tensors.File
}

// New returns the model with these weights, which are in the net's layout.
func New[T simd.Float](net kernels.Net, schema *data.Schema, weights []T) (*Model, error) {
	architecture, err1 := json.Marshal(net)
	preprocessing, err2 := json.Marshal(schema)
	metadata := map[string]string{
		"format": "pt", "format_version": strconv.Itoa(Version),
		"architecture": string(architecture), "preprocessing": string(preprocessing),
	}
	return &Model{net, schema, tensors.File{Metadata: metadata, Tensors: Unpack(net, "", weights)}}, errors.Join(err1, err2)
}

// Element returns the type of the model's weights.
func (m *Model) Element() simd.Element { return m.Find(weightName("", 0)).Element }

// Save writes the model durably.
func (m *Model) Save(path string) error { return durable.Write(path, m.Write) }

// Read returns the bytes of a model file, or of the one in a folder.
func Read(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, FileName)
	}
	return os.ReadFile(path)
}

// Parse reads a model from the content of the named file.
func Parse(name string, content []byte) (*Model, error) {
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

// ParseWhole is [Parse] for a model that must have its preprocessing.
func ParseWhole(name string, content []byte) (*Model, error) {
	m, err := Parse(name, content)
	if err == nil && m.Schema == nil {
		return nil, fmt.Errorf("%s has weights but no architecture or preprocessing; only train --init takes such a file", name)
	}
	return m, err
}

// ErrNewer marks a file that is sound, but of a later format.
var ErrNewer = errors.New("a newer convoy wrote it")

func (m *Model) describe() error {
	if version, _ := strconv.Atoi(m.Metadata["format_version"]); version > Version && m.Metadata["architecture"] != "" {
		return fmt.Errorf("%w, in format %d, and this one reads up to %d", ErrNewer, version, Version)
	}
	widths, err := m.widths()
	if m.Net.Widths = widths; err != nil || m.Metadata["preprocessing"] == "" {
		return err
	}
	m.Net, m.Schema = kernels.Net{}, &data.Schema{}
	err = errors.Join(json.Unmarshal([]byte(m.Metadata["architecture"]), &m.Net), json.Unmarshal([]byte(m.Metadata["preprocessing"]), m.Schema))
	if err != nil {
		return fmt.Errorf("its metadata is damaged: %w", err)
	}
	if err := errors.Join(m.Net.Validate(), m.Schema.Validate()); err != nil {
		return err
	}
	if !slices.Equal(widths, m.Net.Widths) || m.Schema.Loss != m.Net.Loss || m.Schema.InputWidth() != widths[0] || m.Schema.OutputWidth() != widths[len(widths)-1] {
		return fmt.Errorf("its metadata does not fit its weights, whose widths are %v", widths)
	}
	return nil
}

func (m *Model) widths() (widths []int, err error) {
	for l := 0; l <= kernels.MaxLayers; l++ {
		weight, bias := m.Find(weightName("", l)), m.Find(biasName("", l))
		if weight == nil {
			break
		}
		if len(weight.Shape) != 2 || slices.Min(weight.Shape) < 1 || bias == nil || !slices.Equal(bias.Shape, weight.Shape[:1]) ||
			l > 0 && weight.Shape[1] != widths[l] || weight.Element == simd.Uint8 || bias.Element == simd.Uint8 {
			return nil, fmt.Errorf("%s has the shape %v, which does not fit its bias or the layer before", weight.Name, weight.Shape)
		}
		if l == 0 {
			widths = append(widths, weight.Shape[1])
		}
		widths = append(widths, weight.Shape[0])
	}
	if widths == nil {
		return nil, fmt.Errorf("it has no tensor %s", weightName("", 0))
	}
	if m.Metadata["preprocessing"] == "" && len(m.Tensors) != 2*(len(widths)-1) {
		return nil, fmt.Errorf("it has other tensors than the weights and biases of layers.0 to layers.%d", len(widths)-2)
	}
	return widths, nil
}
