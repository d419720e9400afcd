package cuda

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A cached file is in the user's cache, or is nowhere if its path is empty.
// It ends with its checksum, so ranks may write it at once, and a torn one counts as missing.
type cached string

// cacheFile returns the file of a kind that belongs to a key.
func cacheFile(kind, key string) cached {
	folder, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return cached(filepath.Join(folder, "convoy", fmt.Sprintf("%s-%.12x", kind, sha256.Sum256([]byte(key)))))
}

func withChecksum(content []byte) []byte {
	sum := sha256.Sum256(content)
	return slices.Concat(content, sum[:])
}

// read returns nil if the file is missing.
func (c cached) read() []byte {
	stored, _ := os.ReadFile(string(c))
	content := stored[:max(0, len(stored)-sha256.Size)]
	if len(content) == 0 || !bytes.Equal(stored, withChecksum(content)) {
		return nil
	}
	return content
}

// write ignores a failure, after which the next run only does the work again.
func (c cached) write(content []byte) {
	if c != "" && os.MkdirAll(filepath.Dir(string(c)), 0o700) == nil {
		_ = os.WriteFile(string(c), withChecksum(content), 0o600)
	}
}
