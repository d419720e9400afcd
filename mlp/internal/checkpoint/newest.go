package checkpoint

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/convoy/convoy/mlp/internal/model"
)

// SummaryName is the name of a run's summary in its folder.
const SummaryName = "summary.json"

// ReadNewest returns the content of a model file, or of the file with the newest weights in a run's folder.
// That is the model if the run has finished, and otherwise the newest sound checkpoint.
func ReadNewest(path string) (content []byte, unfinished bool, err error) {
	content, err = model.Read(path)
	isFolder := model.File(path) != path
	if !isFolder {
		return content, false, err
	}
	if errors.Is(err, fs.ErrNotExist) {
		_, saved, damage := readSound(path)
		if saved != nil || damage != nil {
			return saved, true, damage
		}
	}
	if err == nil {
		if saved := readExtension(path); saved != nil {
			return saved, true, nil
		}
	}
	return content, false, err
}

// OpenNewest returns the model that [ReadNewest] finds.
func OpenNewest(path string) (*model.Model, error) {
	content, _, err := ReadNewest(path)
	if err != nil {
		return nil, err
	}
	return model.ParseWhole(path, content)
}

// readExtension returns the content of a checkpoint that is later than the model beside it, or nil.
// Earlier releases left the old model in place when they extended a run.
func readExtension(folder string) []byte {
	var summary struct {
		Steps   int  `json:"steps"`
		Stopped bool `json:"stopped"`
	}
	text, err := os.ReadFile(filepath.Join(folder, SummaryName))
	if err != nil || json.Unmarshal(text, &summary) != nil {
		return nil
	}
	if !summary.Stopped && !isNewer(filepath.Join(folder, newestName), model.File(folder)) {
		return nil // which spares a finished run the reading of its checkpoint
	}
	c, content, _ := readSound(folder) // the model serves if all are damaged
	if c == nil || (!summary.Stopped && c.Step <= summary.Steps) {
		return nil
	}
	return content
}

// isNewer reports whether a file was written after another.
func isNewer(path, other string) bool {
	info, err := os.Stat(path)
	otherInfo, otherErr := os.Stat(other)
	return err == nil && otherErr == nil && info.ModTime().After(otherInfo.ModTime())
}

// Newest returns the content of the checkpoint that a run in the folder would go on from.
func Newest(folder string) ([]byte, error) {
	_, content, err := readSound(folder)
	return content, err
}

// readSound returns the folder's newest sound checkpoint, and its content. With no checkpoint at all, both are nil.
func readSound(folder string) (*Checkpoint, []byte, error) {
	var damage error
	for _, name := range []string{newestName, previousName} {
		path := filepath.Join(folder, name)
		var c *Checkpoint
		content, err := os.ReadFile(path)
		if err == nil {
			c, err = Parse(path, content)
		}
		switch {
		case err == nil:
			return c, content, nil
		case errors.Is(err, model.ErrNewer):
			return nil, nil, err
		case damage == nil && !errors.Is(err, fs.ErrNotExist):
			damage = err
		}
	}
	return nil, nil, damage
}

// SettingsIn returns those of the newest sound checkpoint in a folder, or nil if it has none.
func SettingsIn(folder string) []Setting {
	c, _, _ := readSound(folder) // resuming reports any damage
	if c == nil {
		return nil
	}
	return c.Settings
}
