package data

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// An input is an open file, unpacked if it was compressed, and in UTF-8 if it is text.
type input struct {
	name string
	*io.SectionReader
	head []byte
}

const headBytes = 1 << 18

// read loads a file, the files of a folder or pattern, or an IDX folder. Where the format
// holds a training and a test set, test chooses; found says that there is a test set.
func (l *loader) read(path string, test bool, plan planner) (f *frame, found bool, err error) {
	if path == "" {
		f, err = l.sine(test, plan)
		return f, true, err
	}
	if f, found, err = l.readFiles(path, test, plan); err == nil && f.rows == 0 {
		err = fmt.Errorf("%s has no rows", path)
	}
	return f, found, err
}

func (l *loader) readFiles(path string, test bool, plan planner) (f *frame, found bool, err error) {
	names, err := expand(path)
	if err != nil {
		return nil, false, err
	}
	sets, err := pairIDX(path, names)
	if err != nil {
		return nil, false, err
	}
	if sets != nil {
		names = sets.pick(test)
	}
	inputs, err := l.open(names)
	if err != nil {
		return nil, false, err
	}
	if sets != nil {
		f, err = l.readIDX(path, inputs, plan)
		return f, sets.both(), err
	}
	format := l.formatOf(inputs[0])
	for _, in := range inputs {
		if other := l.formatOf(in); other != format {
			return nil, false, fmt.Errorf("%s is %s, but %s is %s", inputs[0].name, format, in.name, other)
		}
	}
	switch format {
	case "npy", "IDX":
		f, err = l.readArrayFiles(path, inputs, plan)
	case "npz":
		return l.readNPZ(path, inputs, test, plan)
	case "Parquet":
		f, err = l.readRecords(path, inputs, openParquet, plan)
	case "LIBSVM":
		f, err = l.readRecords(path, inputs, l.openLIBSVM, plan)
	case "tokens":
		f, err = l.readRecords(path, inputs, l.openTokens, plan)
	case "CSV":
		f, err = l.readRecords(path, inputs, l.openCSV, plan)
	default:
		err = fmt.Errorf("%s is %s; the formats are CSV, TSV, Parquet, LIBSVM, tokens, npy, npz and IDX, plain or gzipped", inputs[0].name, format)
	}
	return f, false, err
}

// formatOf takes short lists for what the model expects, though they look like CSV.
func (l *loader) formatOf(in *input) string {
	format := formatOf(in.head)
	if format == "CSV" && l.expected != nil && l.expected.Format == Tokens && bytes.IndexByte(in.head, '|') >= 0 {
		return "tokens"
	}
	return format
}

func formatOf(head []byte) string {
	switch {
	case len(head) == 0:
		return "empty"
	case bytes.HasPrefix(head, []byte(npyMagic)):
		return "npy"
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return "npz"
	case bytes.HasPrefix(head, []byte("PAR1\x15")):
		return "Parquet"
	case len(head) > 3 && head[0] == 0 && head[1] == 0 && idxTypes[head[2]] != "":
		return "IDX"
	case bytes.IndexByte(head[:min(len(head), 1024)], 0) >= 0:
		return "binary data of an unknown kind, or UTF-16 without a byte-order mark"
	case looksLikeLIBSVM(head):
		return "LIBSVM"
	case looksLikeTokens(head):
		return "tokens"
	}
	return "CSV"
}

// expand lists the files that a path stands for.
func expand(path string) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(path, "*?["):
		names, err := filepath.Glob(path)
		if err != nil || len(names) == 0 {
			return nil, fmt.Errorf("no file matches %s", path)
		}
		return names, nil
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, errors.Unwrap(err))
	case !info.IsDir():
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() && name[0] != '.' && name[0] != '_' {
			names = append(names, filepath.Join(path, name))
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("the folder %s has no files", path)
	}
	return names, err
}

// open opens the files. Those that cannot be read at an offset are first unpacked into temporary files.
func (l *loader) open(names []string) ([]*input, error) {
	var inputs []*input
	var packed []int
	var spools []*os.File
	for i, name := range names {
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s is not a regular file; every rank must be able to read it", name)
		}
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		l.files = append(l.files, file)
		in, err := newInput(name, file)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
		if slices.ContainsFunc([]string{gzipMagic, "\xff\xfe", "\xfe\xff"}, in.startsWith) {
			spool, err := l.sharedFile(os.TempDir)
			if err != nil {
				return nil, err
			}
			packed, spools = append(packed, i), append(spools, spool)
		}
	}
	err := do(l, len(packed), func(k int, _ *worker) error { return inputs[packed[k]].unpack(spools[k]) })
	for k := 0; k < len(packed) && err == nil; k++ {
		inputs[packed[k]], err = newInput(names[packed[k]], spools[k])
	}
	return inputs, err
}

const gzipMagic = "\x1f\x8b"

func newInput(name string, file *os.File) (*input, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	in := &input{name, io.NewSectionReader(file, 0, info.Size()), make([]byte, min(info.Size(), headBytes))}
	return in, in.fill(in.head, 0)
}

func (in *input) startsWith(magic string) bool { return bytes.HasPrefix(in.head, []byte(magic)) }

// fill reads all of buffer.
func (in *input) fill(buffer []byte, offset int64) error {
	if n, err := in.ReadAt(buffer, offset); n < len(buffer) {
		return fmt.Errorf("reading %s: %w", in.name, err)
	}
	return nil
}

func (in *input) unpack(spool io.Writer) (err error) {
	var content io.Reader = in
	if in.startsWith(gzipMagic) {
		content, err = gzip.NewReader(in)
	}
	if err == nil {
		_, err = io.Copy(spool, transform.NewReader(content, unicode.BOMOverride(transform.Nop)))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is truncated", in.name)
	} else if err != nil {
		return fmt.Errorf("unpacking %s: %w", in.name, err)
	}
	return nil
}
