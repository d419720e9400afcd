package dataset

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
)

// An input is a file that can be read at any offset, unpacked if it was compressed.
type input struct {
	name string
	*io.SectionReader
	opening    []byte // the first bytes
	partitions []partition
}

const (
	openingBytes = 1 << 10
	headBytes    = 1 << 18
	// mostOpenFiles is how many of a data set's files stay open. The others are opened for each read.
	mostOpenFiles = 64
	// Files of up to smallFileBytes are read whole, as far as they fit in mostHeldBytes.
	smallFileBytes = 1 << 15
	mostHeldBytes  = 1 << 25
)

func newInput(name string, content io.ReaderAt, offset, size int64) (*input, error) {
	in := &input{
		name:          name,
		SectionReader: io.NewSectionReader(content, offset, size),
		opening:       make([]byte, min(size, openingBytes)),
	}
	return in, in.fill(in.opening, 0)
}

func (in *input) startsWith(magic string) bool { return bytes.HasPrefix(in.opening, []byte(magic)) }

// head returns enough of the file's start to tell its format. An error is left for the reading of the rows.
func (in *input) head() []byte {
	head := make([]byte, min(in.Size(), headBytes))
	n, _ := in.ReadAt(head, 0)
	return head[:n]
}

// fill reads all of buffer.
func (in *input) fill(buffer []byte, offset int64) error {
	if n, err := in.ReadAt(buffer, offset); n < len(buffer) {
		return fmt.Errorf("reading %s: %w", in.name, err)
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

// open opens and unpacks the files that the user's path stands for. It leaves out empty shards.
func (l *loader) open(path string, names []string) ([]*input, error) {
	var inputs []*input
	held := int64(0)
	for i, name := range names {
		in, err := l.openFile(name, i < mostOpenFiles, held < mostHeldBytes)
		if err != nil {
			return nil, err
		}
		held += min(in.Size(), smallFileBytes)
		in.partitions = partitionsOf(path, name)
		inputs = append(inputs, in)
	}
	inputs, err := l.unpack(inputs)
	if err != nil {
		return nil, err
	}
	inputs = slices.DeleteFunc(inputs, func(in *input) bool { return in.Size() == 0 })
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return inputs, nil
}

func (l *loader) openFile(name string, keepOpen, mayHold bool) (*input, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; every rank must be able to read it", name)
	}
	if mayHold && info.Size() <= smallFileBytes {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		return newInput(name, bytes.NewReader(content), 0, int64(len(content)))
	}
	if !keepOpen {
		return newInput(name, closedFile(name), 0, info.Size())
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	l.files = append(l.files, file)
	return newInput(name, file, 0, info.Size())
}
