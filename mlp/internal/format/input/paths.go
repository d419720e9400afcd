package input

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fvbommel/sortorder"
)

const wildcards = "*?["

// Expand lists the files that a path stands for. Numbers in their names sort by value, so part-2 precedes part-10.
func (env *Env) Expand(path string) ([]string, error) {
	if env.Parts != nil {
		return nil, nil // Open knows them
	}
	info, err := os.Stat(path)
	var names []string
	switch {
	case errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(path, wildcards):
		names, err = matchingFiles(path)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	case info.IsDir():
		names, err = filesIn(path)
		if err == nil && len(names) == 0 {
			err = fmt.Errorf("the folder %s has no files; to read its subfolders, give a pattern such as '%s'",
				path, filepath.Join(path, "*", "*"))
		}
	default:
		return []string{path}, nil
	}
	if !env.LegacyRules {
		slices.SortFunc(names, sortorder.NaturalCompare)
	}
	return names, err
}

// isHidden reports whether a name is that of a writer's own file, such as _SUCCESS or .part-0.crc.
func isHidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_")
}

// filesIn lists the files of a folder and of its key=value subfolders.
func filesIn(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		switch {
		case entry.IsDir() && strings.Index(entry.Name(), "=") > 0 && entry.Name()[0] != '.':
			inner, err := filesIn(path)
			if err != nil {
				return nil, err
			}
			names = append(names, inner...)
		case !entry.IsDir() && !isHidden(entry.Name()):
			names = append(names, path)
		}
	}
	return names, nil
}

// matchingFiles lists the files that a pattern matches, and those in the folders that it matches.
func matchingFiles(pattern string) ([]string, error) {
	matches, _ := filepath.Glob(pattern) // a malformed pattern matches nothing
	var names []string
	for _, match := range matches {
		if isHidden(filepath.Base(match)) && !isHidden(filepath.Base(pattern)) {
			continue
		}
		info, err := os.Stat(match)
		if err != nil || !info.IsDir() {
			names = append(names, match)
			continue
		}
		inner, err := filesIn(match)
		if err != nil {
			return nil, err
		}
		names = append(names, inner...)
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no file matches %s", pattern)
	}
	return names, nil
}

// A Partition is a folder named key=value, which gives the rows of its files that value in the column key.
type Partition struct {
	Key, Value string
	Given      bool // the folder is spelt out in the user's path, so all the files share it
}

// partitionsOf returns the partitions that hold a file, which the user's path stands for.
func partitionsOf(path, name string) []Partition {
	const separator = string(filepath.Separator)
	given := strings.Split(filepath.Clean(path), separator)
	var partitions []Partition
	for i, folder := range strings.Split(filepath.Dir(name), separator) {
		key, value, found := strings.Cut(folder, "=")
		if !found || key == "" {
			continue
		}
		if value == "__HIVE_DEFAULT_PARTITION__" {
			value = ""
		}
		partitions = append(partitions, Partition{
			Key:   unescape(key),
			Value: unescape(value),
			Given: i < len(given) && given[i] == folder,
		})
	}
	return partitions
}

// unescape decodes the %XX escapes that writers put in a partition's name. A bare % is itself.
func unescape(text string) string {
	decoded, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return decoded
}
