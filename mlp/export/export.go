// Package export writes a model that convoy trained in a format that other programs read. It needs no MPI.
package export

import (
	"fmt"
	"slices"

	"github.com/convoy/convoy/mlp/internal/checkpoint"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/onnx"
)

var formats = []*model.Format{
	model.Integers,
	model.Engine,
	onnx.Format,
}

// Formats returns the values of convoy export --format. The first is its default.
func Formats() (names []string) {
	for _, f := range formats {
		names = append(names, f.Name)
	}
	return names
}

// Write writes the model in a run's folder, or a model file, in one of the [Formats]. It returns the new file's name.
// With no name, the file lies beside the model. It replaces no file but an earlier export in that format.
func Write(path, format, name string) (string, error) {
	i := slices.Index(Formats(), format)
	if i < 0 {
		return "", fmt.Errorf("the format %q is not one of %v", format, Formats())
	}
	m, err := checkpoint.OpenNewest(path)
	if err != nil {
		return "", err
	}
	return formats[i].Export(m, path, name)
}
