package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/fvbommel/sortorder"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/convoy/convoy/mlp/internal/frame"
)

// Files that cannot be read at an offset are unpacked end to end into a few temporary files, the spools.

// A file may unpack to AlwaysUnpacked bytes, or to mostExpansion times its size if that is more.
const mostExpansion = 250

// AlwaysUnpacked is the size to which any file may unpack. Tests lower it.
var AlwaysUnpacked int64 = 1 << 30

// ZipMagic starts a zip file, and so an npz file.
const ZipMagic = "PK\x03\x04"

// compressions has the decompressor for each magic number.
var compressions = map[string]func(io.Reader) (io.ReadCloser, error){
	"\x1f\x8b": func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
	"\x28\xb5\x2f\xfd": func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(r)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	},
}

// decompressorFor returns nil for content that is not compressed.
func decompressorFor(opening []byte) func(io.Reader) (io.ReadCloser, error) {
	for magic, decompressor := range compressions {
		if bytes.HasPrefix(opening, []byte(magic)) {
			return decompressor
		}
	}
	return nil
}

// A stream is a file, or a member of a zip file, that is to be unpacked.
type stream struct {
	name       string
	partitions []Partition
	open       func() (io.ReadCloser, error)
	packed     int64 // its size as stored
	place      int   // among the inputs
}

// unpack replaces each packed input by its content, and each zip file by its members.
func (env *Env) unpack(packed []*File) ([]*File, error) {
	var inputs []*File
	var streams []stream
	for _, in := range packed {
		found, err := in.streams()
		if err != nil {
			return nil, err
		}
		if found == nil {
			inputs = append(inputs, in)
		}
		for _, s := range found {
			s.place = len(inputs)
			streams = append(streams, s)
			inputs = append(inputs, nil)
		}
	}
	spools := make([]*os.File, min(len(streams), mostOpenFiles))
	folder, onDisk := frame.DiskFolder()
	for k := range spools {
		spool, err := env.SharedFile(func() string { return folder })
		if err != nil {
			return nil, err
		}
		spools[k] = spool
	}
	// Spool k holds streams k, k + len(spools), and so on. Its list has where each ends.
	ends, err := frame.Each(env, len(spools), func(k int, _ *frame.Worker) ([]int64, error) {
		room := int64(math.MaxInt64)
		if !onDisk {
			room = int64(env.Budget / len(spools))
		}
		ends := []int64{0}
		for i := k; i < len(streams); i += len(spools) {
			end := ends[len(ends)-1]
			size, err := streams[i].unpackInto(spools[k], room-end)
			if err != nil {
				return nil, err
			}
			ends = append(ends, end+size)
		}
		return ends, nil
	})
	if err != nil {
		return nil, err
	}
	for i, s := range streams {
		k, nth := i%len(spools), i/len(spools)
		in, err := newFile(s.name, spools[k], ends[k][nth], ends[k][nth+1]-ends[k][nth])
		if err != nil {
			return nil, err
		}
		if !onDisk {
			env.Budget -= int(in.Size())
		}
		in.Partitions = s.partitions
		inputs[s.place] = in
	}
	return inputs, nil
}

// streams returns nil for a file that is read as it is.
func (in *File) streams() ([]stream, error) {
	if in.StartsWith(ZipMagic) {
		return in.members()
	}
	isUTF16 := in.StartsWith("\xff\xfe") || in.StartsWith("\xfe\xff")
	if !isUTF16 && decompressorFor(in.opening) == nil {
		return nil, nil
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(in), nil }
	return []stream{{name: in.Name, partitions: in.Partitions, open: open, packed: in.Size()}}, nil
}

// members returns the files of a zip archive, or nil if it is an npz file.
func (in *File) members() ([]stream, error) {
	archive, err := zip.NewReader(in, in.Size())
	if err != nil {
		return nil, fmt.Errorf("%s is truncated or damaged: %w", in.Name, err)
	}
	var streams []stream
	var total float64
	for _, member := range archive.File {
		switch name := member.Name; {
		case strings.HasSuffix(name, ".npy"):
			return nil, nil
		case strings.HasPrefix(name, "xl/"):
			return nil, Unreadable(in.Name, "an Excel workbook (xlsx)")
		case name == "mimetype":
			return nil, Unreadable(in.Name, "an OpenDocument file (ods)")
		case member.FileInfo().IsDir() || isHidden(path.Base(name)):
			continue
		}
		total += float64(member.UncompressedSize64)
		streams = append(streams, stream{
			name:       in.Name + ": " + member.Name,
			partitions: slices.Concat(in.Partitions, partitionsOf("", member.Name)),
			open:       member.Open,
			packed:     int64(min(member.CompressedSize64, uint64(in.Size()))),
		})
	}
	if total > float64(unpackingLimit(in.Size())) {
		return nil, expandsTooFar(in.Name, in.Size())
	}
	if streams == nil {
		return nil, fmt.Errorf("%s is a zip file with no files in it", in.Name)
	}
	slices.SortFunc(streams, func(a, b stream) int { return sortorder.NaturalCompare(a.name, b.name) })
	return streams, nil
}

func unpackingLimit(packed int64) int64 { return max(AlwaysUnpacked, mostExpansion*packed) }

func expandsTooFar(name string, packed int64) error {
	return fmt.Errorf("%s unpacks to more than the limit of %s for a file of its size; if it is sound, unpack it first",
		name, humanize.IBytes(uint64(unpackingLimit(packed))))
}

// unpackInto appends the stream's content to a spool that has some room, and returns its size.
func (s *stream) unpackInto(spool io.Writer, room int64) (int64, error) {
	limit := unpackingLimit(s.packed)
	size, err := s.copyTo(spool, min(limit, room)+1)
	switch {
	case err != nil:
		return 0, unpackingError(s.name, err)
	case size > limit:
		return 0, expandsTooFar(s.name, s.packed)
	case size > room:
		return 0, fmt.Errorf("unpacking %s: %w", s.name, frame.ErrNoDisk)
	}
	return size, nil
}

func (s *stream) copyTo(spool io.Writer, most int64) (int64, error) {
	stored, err := s.open()
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	content, err := unpacking(stored)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	return io.Copy(spool, io.LimitReader(content, most))
}

// unpacking decompresses what is compressed, and turns UTF-16 into UTF-8.
func unpacking(stored io.Reader) (_ io.ReadCloser, err error) {
	buffered := bufio.NewReaderSize(stored, 1<<16)
	opening, _ := buffered.Peek(8) // shorter content is not compressed
	content := io.NopCloser(buffered)
	if decompress := decompressorFor(opening); decompress != nil {
		content, err = decompress(buffered)
		if err != nil {
			return nil, err
		}
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(content, unicode.BOMOverride(transform.Nop)), content}, nil
}

func unpackingError(name string, err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is truncated", name)
	}
	return fmt.Errorf("unpacking %s: %w", name, err)
}

// Unreadable is the error for a file of a format that has no reader.
func Unreadable(name, what string) error {
	return fmt.Errorf("%s is %s; the formats are CSV, TSV, Parquet, LIBSVM, tokens, npy, npz and IDX, "+
		"plain or in gzip, zstd or zip", name, what)
}
