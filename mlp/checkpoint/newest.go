package checkpoint

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/convoy/convoy/mlp/internal/model"
)

// ReadNewest returns the content of a model file, or of the file with the newest weights in a run's folder.
// That is the model if the run has finished, and otherwise the newest sound checkpoint.
func ReadNewest(path string) (content []byte, unfinished bool, err error) {
	content, err = model.Read(path)
	isFolder := model.File(path) != path
	if isFolder && (errors.Is(err, fs.ErrNotExist) || wasStopped(path)) {
		if checkpoint, damage := readSound(path); checkpoint != nil || damage != nil {
			return checkpoint, true, damage
		}
	}
	return content, false, err
}

// wasStopped reports whether the folder's summary is that of a stopped run.
// Earlier releases left the old model in place when they extended a run.
func wasStopped(folder string) bool {
	var summary struct {
		Stopped bool `json:"stopped"`
	}
	content, err := os.ReadFile(filepath.Join(folder, "summary.json"))
	return err == nil && json.Unmarshal(content, &summary) == nil && summary.Stopped
}

// readSound returns the content of the folder's newest sound checkpoint. With no checkpoint at all, it returns nil.
func readSound(folder string) ([]byte, error) {
	var damage error
	for _, name := range []string{newestName, previousName} {
		path := filepath.Join(folder, name)
		content, err := os.ReadFile(path)
		if err == nil {
			_, err = Parse(path, content)
		}
		switch {
		case err == nil:
			return content, nil
		case errors.Is(err, model.ErrNewer):
			return nil, err
		case damage == nil && !errors.Is(err, fs.ErrNotExist):
			damage = err
		}
	}
	return nil, damage
}
