// Package durable writes files so that a crash or a full disk leaves the old content or the new, whole.
package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Write replaces the file at path by what content writes. The caller is the path's only writer.
func Write(path string, content func(io.Writer) error) error { return Rotate(path, "", content) }

// Bytes is [Write] for content at hand.
func Bytes(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// Rotate is [Write], but it keeps the old file under the name previous.
func Rotate(path, previous string, content func(io.Writer) error) error {
	// A fixed name, so that a later write takes over what a killed one left.
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".partial")
	err := withSync(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, content)
	if err == nil && previous != "" {
		// The oldest file's blocks are freed when it is closed, which nobody need wait for.
		if oldest, err := os.Open(previous); err == nil {
			defer func() { go oldest.Close() }()
		}
		err = os.Rename(path, previous)
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err == nil {
		err = withSync(filepath.Dir(path), os.O_RDONLY, func(io.Writer) error { return nil })
	}
	if err == nil {
		return nil
	}
	_ = os.Remove(temporary) // it may never have been made
	if ofPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = ofPath.Err
	}
	return fmt.Errorf("writing %s: %w", path, err)
}

func withSync(path string, flags int, use func(io.Writer) error) error {
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return err
	}
	err = use(&eagerFile{file: file})
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// An eagerFile has the disk start on its bytes while more are made, which leaves less for the sync to wait for.
type eagerFile struct {
	file             *os.File
	written, started int64
}

func (f *eagerFile) Write(content []byte) (int, error) {
	n, err := f.file.Write(content)
	f.written += int64(n)
	if f.written-f.started >= 1<<20 {
		end := f.written &^ (1<<16 - 1) // a page under way could not be added to
		// This is a hint, and the sync reports any failure.
		_ = unix.SyncFileRange(int(f.file.Fd()), f.started, end-f.started, unix.SYNC_FILE_RANGE_WRITE)
		f.started = end
	}
	return n, err
}
