package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/convoy/convoy/internal/durable"
	"github.com/convoy/convoy/mlp/internal/model"
)

// The files of a folder.
const (
	newestName   = "checkpoint.safetensors"
	previousName = "checkpoint-previous.safetensors"
	lockName     = ".lock"

	previousModelName = "model-previous.safetensors"
)

// A Folder is a run's output, which no other job can use while it is open.
type Folder struct {
	Path string
	// Warnings say what was wrong but did not stop the run.
	Warnings []string

	lock *os.File
}

// Open makes the folder if need be, and locks it. An empty path makes a new one under runs/.
func Open(path string) (f *Folder, err error) {
	if path == "" {
		path, err = durable.NewFolder("")
	} else {
		err = os.MkdirAll(path, 0o777)
	}
	if err != nil {
		return nil, err
	}
	f = &Folder{Path: path}
	if f.lock, err = os.OpenFile(f.Join(lockName), os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	// The ranks of a job that was just killed may take a moment to go.
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		switch err := unix.Flock(int(f.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return f, nil
		case !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.EINTR):
			warning := fmt.Sprintf("%s cannot be locked (%v), so see that no other job uses it", path, err)
			f.Warnings = append(f.Warnings, warning)
			return f, nil
		case time.Since(start) > 3*time.Second:
			f.Close()
			return nil, fmt.Errorf("another job is using the folder %s; wait for it, or choose another --out", path)
		}
	}
}

// Join returns the path of a file in the folder.
func (f *Folder) Join(name string) string { return filepath.Join(f.Path, name) }

// Close unlocks the folder.
func (f *Folder) Close() { _ = f.lock.Close() } // nothing was written to it

// Save writes a checkpoint, and keeps the one before. If the run had finished earlier, its model
// is renamed before the checkpoint appears, so that a folder's model is never older than its checkpoint.
func (f *Folder) Save(c *Checkpoint) error {
	return durable.Rotate(f.Join(newestName), f.Join(previousName), func(w io.Writer) error {
		if err := c.write(w); err != nil {
			return err
		}
		err := os.Rename(f.Join(model.FileName), f.Join(previousModelName))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

// SaveModel writes the content of the run's model.
func (f *Folder) SaveModel(content []byte) error {
	return durable.Bytes(f.Join(model.FileName), content)
}

// A MismatchError says that a checkpoint is of a run with another setting.
type MismatchError struct {
	Path    string
	Was, Is Setting
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("%s is of a different run: %s is %s there, but %s here; choose another --out",
		e.Path, e.Was.Name, e.Was.Value, e.Is.Value)
}

// Resume returns the content of the newest sound checkpoint, or nil if the run is new.
// It refuses a folder that holds a different run, or files
// that a new run's results would replace, and then changes nothing.
func (f *Folder) Resume(settings []Setting, results ...string) ([]byte, error) {
	const remedy = "choose another --out, or remove it"
	var damage error
	for _, path := range []string{f.Join(newestName), f.Join(previousName)} {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		c, err := Parse(path, content)
		switch {
		case errors.Is(err, model.ErrNewer):
			return nil, err
		case err != nil && damage == nil:
			damage = err
		case err == nil:
			if was, is, differs := Difference(c.Settings, settings); differs {
				return nil, &MismatchError{Path: path, Was: was, Is: is}
			}
			return content, f.setAside(damage)
		}
	}
	if damage != nil {
		return nil, fmt.Errorf("%w, and there is no sound one before it; %s", damage, remedy)
	}
	finished := f.Join(model.FileName)
	if _, err := os.Stat(finished); err == nil {
		return nil, fmt.Errorf("%s is a finished model with no checkpoint to go on from; %s", finished, remedy)
	}
	for _, name := range results {
		if _, err := os.Lstat(f.Join(name)); err == nil {
			return nil, fmt.Errorf("%s exists, and this run would replace it; %s", f.Join(name), remedy)
		}
	}
	return nil, nil
}

// setAside keeps a damaged newest checkpoint from replacing the sound one at the next save.
func (f *Folder) setAside(damage error) error {
	if damage == nil {
		return nil
	}
	f.Warnings = append(f.Warnings, fmt.Sprintf("%v; going on from %s", damage, f.Join(previousName)))
	return os.Rename(f.Join(newestName), f.Join(newestName+".damaged"))
}
