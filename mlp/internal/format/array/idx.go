package array

import (
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

var idxTypes = map[byte]string{0x08: "|u1", 0x09: "|i1", 0x0b: ">i2", 0x0c: ">i4", 0x0d: ">f4", 0x0e: ">f8"}

// SniffIDX reports whether a file starts as an IDX file does.
func SniffIDX(head []byte) bool {
	return len(head) > 3 && head[0] == 0 && head[1] == 0 && idxTypes[head[2]] != ""
}

// openIDX reads an IDX header: two zero bytes, the type, the number of axes, and each axis's length.
func openIDX(name string, content io.Reader, size int64) (*array, error) {
	var magic [4]byte
	_, err := io.ReadFull(content, magic[:])
	if err == nil && !SniffIDX(magic[:]) {
		return nil, fmt.Errorf("%s is not an IDX file", name)
	}
	lengths := make([]uint32, magic[3])
	if err != nil || binary.Read(content, binary.BigEndian, lengths) != nil {
		return nil, fmt.Errorf("%s is truncated in its header", name)
	}
	a := &array{name: name, dtype: idxTypes[magic[2]], content: content}
	for _, n := range lengths {
		a.shape = append(a.shape, int(n))
	}
	return a, a.check(size - 4 - 4*int64(len(lengths)))
}

// IDXSets are the files of an IDX folder, by [test][labels].
type IDXSets [2][2]string

var idxName = regexp.MustCompile(`(?i)(train|t10k|test).(images|labels).idx\d.\w+(\.gz|\.zst)?$`)

// PairIDX sorts out a folder of IDX files. It returns nil for any other list of files.
func PairIDX(source string, names []string) (*IDXSets, error) {
	var sets IDXSets
	for _, name := range names {
		parts := idxName.FindStringSubmatch(strings.ToLower(filepath.Base(name)))
		if parts == nil {
			continue
		}
		set := &sets[0]
		if parts[1] != "train" {
			set = &sets[1]
		}
		slot := &set[0]
		if parts[2] == "labels" {
			slot = &set[1]
		}
		if *slot != "" && *slot+".gz" != name {
			return nil, fmt.Errorf("%s holds several data sets (%s, %s); name one with a pattern", source, *slot, name)
		} else if *slot == "" {
			*slot = name
		}
	}
	if sets == (IDXSets{}) {
		return nil, nil
	}
	for _, set := range sets {
		if set[0] == "" && set[1] != "" {
			return nil, fmt.Errorf("%s has no file of images to go with %s", source, set[1])
		}
	}
	return &sets, nil
}

func (s *IDXSets) both() bool { return s[0][0] != "" && s[1][0] != "" }

// pick returns the images and any labels of the set asked for, or of the only one.
func (s *IDXSets) pick(test bool) []string {
	set := s[0]
	if set[0] == "" || (test && s.both()) {
		set = s[1]
	}
	if set[1] == "" {
		return set[:1]
	}
	return set[:]
}

// ReadIDX reads the images and labels of the set that the request asks for.
func ReadIDX(env *input.Env, r *input.Request, sets *IDXSets) (*frame.Frame, error) {
	inputs, err := env.Open(r.Path, sets.pick(r.Test))
	if err != nil {
		return nil, err
	}
	var shard []*array
	for _, in := range inputs {
		a, err := openIDX(in.Name, in, in.Size())
		if err != nil {
			return nil, err
		}
		shard = append(shard, a)
	}
	f, err := readArrays(env, r.Path, [][]*array{shard}, withoutTargets(len(shard) == 1, "a file of labels", r.Plan))
	if err != nil {
		return nil, err
	}
	f.HasTest = sets.both()
	return f, nil
}

// withoutTargets keeps a format's last input from being taken for its absent targets.
func withoutTargets(absent bool, what string, plan frame.Planner) frame.Planner {
	return func(h *frame.Header) ([]bool, error) {
		if absent {
			h.Lacks = what
		}
		return plan(h)
	}
}
