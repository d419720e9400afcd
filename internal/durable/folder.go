package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// NewFolder makes a folder under runs/ that nobody else has, named by a prefix and the time.
func NewFolder(prefix string) (string, error) {
	if err := os.MkdirAll("runs", 0o777); err != nil {
		return "", err
	}
	stem := filepath.Join("runs", prefix+time.Now().Format("20060102-150405"))
	for path, n := stem, 2; ; path, n = fmt.Sprintf("%s-%d", stem, n), n+1 {
		if err := os.Mkdir(path, 0o777); !errors.Is(err, fs.ErrExist) {
			return path, err
		}
	}
}
