package array

import (
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zip"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
	"github.com/convoy/convoy/mlp/internal/literal"
)

const (
	// NPYMagic starts an npy file.
	NPYMagic     = "\x93NUMPY"
	maxNPYHeader = 1 << 16
	maxDeflation = 1032 // the most that one compressed byte can stand for
)

var (
	npyType  = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]?([^'"]*)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)
)

// openNPY reads an npy header: the magic, a version, and a Python dictionary with its length. With no library
// between, a claimed size is checked before anything is allocated, and arrays are read straight into shared memory.
func openNPY(name string, content io.Reader, size int64) (*array, error) {
	start := make([]byte, len(NPYMagic)+2+4)
	_, err := io.ReadFull(content, start[:10])
	if err == nil && !strings.HasPrefix(string(start), NPYMagic) {
		return nil, fmt.Errorf("%s is not an npy file", name)
	}
	used := 10
	if err == nil && start[6] > 1 { // later versions have a longer length
		_, err = io.ReadFull(content, start[10:])
		used = 12
	}
	length := int(binary.LittleEndian.Uint32(start[8:]))
	if length > maxNPYHeader {
		return nil, fmt.Errorf("%s claims a header of %d bytes, and the limit is %d", name, length, maxNPYHeader)
	}
	dictionary := make([]byte, length)
	if err == nil {
		_, err = io.ReadFull(content, dictionary)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is truncated in its header", name)
	}
	dtype := npyType.FindSubmatch(dictionary)
	order := npyOrder.FindSubmatch(dictionary)
	shape := npyShape.FindSubmatch(dictionary)
	if dtype == nil || order == nil || shape == nil {
		return nil, fmt.Errorf("%s has a damaged header", name)
	}
	a := &array{name: name, dtype: string(dtype[1]), fortran: string(order[1]) == "True", content: content}
	for axis := range strings.FieldsFuncSeq(string(shape[1]), func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(axis) // too large a number becomes the largest, which check refuses
		a.shape = append(a.shape, n)
	}
	return a, a.check(size - int64(used+length))
}

// ReadNPZ reads x and y, or else x_train and y_train, or x_test and y_test, in any letter case.
func ReadNPZ(env *input.Env, r *input.Request, inputs []*input.File) (*frame.Frame, error) {
	hasTest := false
	var shards [][]*array
	for _, in := range inputs {
		archive, err := zip.NewReader(in, in.Size())
		if err != nil {
			return nil, fmt.Errorf("%s is truncated or damaged: %w", in.Name, err)
		}
		members, names := map[string]*zip.File{}, []string{}
		for _, member := range archive.File {
			name := strings.TrimSuffix(member.Name, ".npy")
			members[literal.Fold(name)], names = member, append(names, name)
		}
		suffix := ""
		if members["x"] == nil {
			suffix = "_train"
		}
		hasTest = members["x_test"] != nil
		if r.Test && hasTest {
			suffix = "_test"
		}
		if members["x"+suffix] == nil {
			return nil, fmt.Errorf("%s is a zip file of %s, not an npz file with the arrays x and y",
				in.Name, frame.Abridged(names))
		}
		var shard []*array
		for _, member := range []*zip.File{members["x"+suffix], members["y"+suffix]} {
			if member == nil {
				continue
			}
			a, err := openMember(in, member)
			if err != nil {
				return nil, err
			}
			shard = append(shard, a)
		}
		shards = append(shards, shard)
	}
	f, err := readArrays(env, r.Path, shards, withoutTargets(len(shards[0]) == 1, "an array y", r.Plan))
	if err != nil {
		return nil, err
	}
	f.HasTest = hasTest
	return f, nil
}

func openMember(in *input.File, member *zip.File) (*array, error) {
	name := in.Name + ": " + member.Name
	content, err := member.Open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return openNPY(name, content, int64(min(member.UncompressedSize64, uint64(in.Size())*maxDeflation)))
}
