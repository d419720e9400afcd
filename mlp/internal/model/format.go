package model

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/convoy/convoy/internal/durable"
)

// A Format is a way in which a model leaves for other programs.
type Format struct {
	Name string
	// FileName is the usual one, in the model's folder.
	FileName string
	// Encode returns a file's content, or says why the model cannot have one.
	Encode func(m *Model) ([]byte, error)
	// Wrote reports whether a file's content is of this format, so that an export may replace it.
	Wrote func(content []byte) bool
}

// Export writes a model that was read from a path, and returns the file's name.
// With no name, the file lies beside the model. It replaces no file but an earlier export.
func (f *Format) Export(m *Model, path, name string) (string, error) {
	content, err := f.Encode(m)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	if name == "" {
		name = filepath.Join(filepath.Dir(File(path)), f.FileName)
	}
	if old, err := os.ReadFile(name); err == nil && !f.Wrote(old) {
		return "", fmt.Errorf("%s exists already, and is not an exported network; "+
			"remove it, or choose another name", name)
	}
	return name, durable.Bytes(name, content)
}
