package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A File is a file that can be read at any offset, unpacked if it was compressed.
type File struct {
	Name string
	*io.SectionReader
	opening    []byte // the first bytes
	Partitions []Partition
	part       *part // nil if all of the file is to be read
}

const (
	// OpeningBytes is how much of a file is searched for a magic number.
	OpeningBytes = 1 << 10
	headBytes    = 1 << 18
	// mostOpenFiles is how many of a data set's files stay open. The others are opened for each read.
	mostOpenFiles = 64
	// SmallFileBytes is the size up to which files are read whole, as far as they fit in mostHeldBytes.
	SmallFileBytes = 1 << 15
	mostHeldBytes  = 1 << 25
)

func newFile(name string, content io.ReaderAt, offset, size int64) (*File, error) {
	in := &File{
		Name:          name,
		SectionReader: io.NewSectionReader(content, offset, size),
		opening:       make([]byte, min(size, OpeningBytes)),
	}
	return in, in.Fill(in.opening, 0)
}

// StartsWith reports whether the file's first bytes are a magic number.
func (in *File) StartsWith(magic string) bool { return bytes.HasPrefix(in.opening, []byte(magic)) }

// Head returns enough of the file's start to tell its format. An error is left for the reading of the rows.
func (in *File) Head() []byte {
	if in.part != nil {
		return in.part.head
	}
	head := make([]byte, min(in.Size(), headBytes))
	n, _ := in.ReadAt(head, 0)
	return head[:n]
}

// Fill reads all of buffer.
func (in *File) Fill(buffer []byte, offset int64) error {
	if n, err := in.ReadAt(buffer, offset); n < len(buffer) {
		return fmt.Errorf("reading %s: %w", in.Name, err)
	}
	return nil
}

// A closedFile is the name of a file that holds no descriptor between reads.
type closedFile string

func (name closedFile) ReadAt(buffer []byte, offset int64) (int, error) {
	file, err := os.Open(string(name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(buffer, offset)
}

// Open opens and unpacks the files that the user's path stands for. It leaves out empty shards.
// If the environment has Parts, it opens those.
func (env *Env) Open(path string, names []string) ([]*File, error) {
	if env.Parts != nil {
		return env.openParts()
	}
	var inputs []*File
	held := int64(0)
	for i, name := range names {
		in, err := env.openFile(name, i < mostOpenFiles, held < mostHeldBytes)
		if err != nil {
			return nil, err
		}
		held += min(in.Size(), SmallFileBytes)
		in.Partitions = partitionsOf(path, name)
		inputs = append(inputs, in)
	}
	inputs, err := env.unpack(inputs)
	if err != nil {
		return nil, err
	}
	inputs = slices.DeleteFunc(inputs, func(in *File) bool { return in.Size() == 0 })
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return inputs, nil
}

// ErrNoRows says that parts of files have no rows, as may happen to small ones.
var ErrNoRows = errors.New("there are no rows")

func (env *Env) openParts() ([]*File, error) {
	files, err := env.Parts.open(env)
	if err == nil && files == nil {
		err = ErrNoRows
	}
	return files, err
}

func regularSize(name string) (int64, error) {
	info, err := os.Stat(name)
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("%s is not a regular file; every rank must be able to read it", name)
	}
	return info.Size(), nil
}

func (env *Env) openFile(name string, keepOpen, mayHold bool) (*File, error) {
	size, err := regularSize(name)
	if err != nil {
		return nil, err
	}
	if mayHold && size <= SmallFileBytes {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		return newFile(name, bytes.NewReader(content), 0, int64(len(content)))
	}
	if !keepOpen {
		return newFile(name, closedFile(name), 0, size)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	env.Own(file)
	return newFile(name, file, 0, size)
}
