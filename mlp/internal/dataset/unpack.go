package dataset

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
)

// Files that cannot be read at an offset are unpacked end to end into a few temporary files, the spools.

// A file may unpack to alwaysUnpacked bytes, or to mostExpansion times its size if that is more.
const mostExpansion = 250

var alwaysUnpacked int64 = 1 << 30

const zipMagic = "PK\x03\x04"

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
	partitions []partition
	open       func() (io.ReadCloser, error)
	packed     int64 // its size as stored
	place      int   // among the inputs
}

// unpack replaces each packed input by its content, and each zip file by its members.
func (l *loader) unpack(packed []*input) ([]*input, error) {
	var inputs []*input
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
	folder, onDisk := diskFolder()
	for k := range spools {
		spool, err := l.sharedFile(func() string { return folder })
		if err != nil {
			return nil, err
		}
		spools[k] = spool
	}
	// Spool k holds streams k, k + len(spools), and so on. Its list has where each ends.
	ends, err := each(l, len(spools), func(k int, _ *worker) ([]int64, error) {
		room := int64(math.MaxInt64)
		if !onDisk {
			room = int64(l.budget / len(spools))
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
		in, err := newInput(s.name, spools[k], ends[k][nth], ends[k][nth+1]-ends[k][nth])
		if err != nil {
			return nil, err
		}
		if !onDisk {
			l.budget -= int(in.Size())
		}
		in.partitions = s.partitions
		inputs[s.place] = in
	}
	return inputs, nil
}

// streams returns nil for a file that is read as it is.
func (in *input) streams() ([]stream, error) {
	if in.startsWith(zipMagic) {
		return in.members()
	}
	isUTF16 := in.startsWith("\xff\xfe") || in.startsWith("\xfe\xff")
	if !isUTF16 && decompressorFor(in.opening) == nil {
		return nil, nil
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(in), nil }
	return []stream{{name: in.name, partitions: in.partitions, open: open, packed: in.Size()}}, nil
}

// members returns the files of a zip archive, or nil if it is an npz file.
func (in *input) members() ([]stream, error) {
	archive, err := zip.NewReader(in, in.Size())
	if err != nil {
		return nil, fmt.Errorf("%s is truncated or damaged: %w", in.name, err)
	}
	var streams []stream
	var total float64
	for _, member := range archive.File {
		switch name := member.Name; {
		case strings.HasSuffix(name, ".npy"):
			return nil, nil
		case strings.HasPrefix(name, "xl/"):
			return nil, unreadable(in.name, "an Excel workbook (xlsx)")
		case name == "mimetype":
			return nil, unreadable(in.name, "an OpenDocument file (ods)")
		case member.FileInfo().IsDir() || isHidden(path.Base(name)):
			continue
		}
		total += float64(member.UncompressedSize64)
		streams = append(streams, stream{
			name:       in.name + ": " + member.Name,
			partitions: slices.Concat(in.partitions, partitionsOf("", member.Name)),
			open:       member.Open,
			packed:     int64(min(member.CompressedSize64, uint64(in.Size()))),
		})
	}
	if total > float64(unpackingLimit(in.Size())) {
		return nil, expandsTooFar(in.name, in.Size())
	}
	if streams == nil {
		return nil, fmt.Errorf("%s is a zip file with no files in it", in.name)
	}
	slices.SortFunc(streams, func(a, b stream) int { return sortorder.NaturalCompare(a.name, b.name) })
	return streams, nil
}

func unpackingLimit(packed int64) int64 { return max(alwaysUnpacked, mostExpansion*packed) }

func expandsTooFar(name string, packed int64) error {
	return fmt.Errorf("%s unpacks to more than the limit of %s for a file of its size; if it is sound, unpack it first",
		name, humanize.IBytes(uint64(unpackingLimit(packed))))
}

// unpackInto appends the stream's content to a spool that has some room, and returns its size.
func (s *stream) unpackInto(spool io.Writer, room int64) (int64, error) {
	limit := unpackingLimit(s.packed)
	size, err := s.copyTo(spool, min(limit, room)+1)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return 0, fmt.Errorf("%s is truncated", s.name)
	case err != nil:
		return 0, fmt.Errorf("unpacking %s: %w", s.name, err)
	case size > limit:
		return 0, expandsTooFar(s.name, s.packed)
	case size > room:
		return 0, fmt.Errorf("unpacking %s: %w", s.name, errNoDisk)
	}
	return size, nil
}

func (s *stream) copyTo(spool io.Writer, most int64) (int64, error) {
	stored, err := s.open()
	if err != nil {
		return 0, err
	}
	defer stored.Close()
	buffered := bufio.NewReaderSize(stored, 1<<16)
	opening, _ := buffered.Peek(8) // shorter content is not compressed
	content := io.NopCloser(buffered)
	if decompress := decompressorFor(opening); decompress != nil {
		content, err = decompress(buffered)
		if err != nil {
			return 0, err
		}
	}
	defer content.Close()
	decoded := transform.NewReader(content, unicode.BOMOverride(transform.Nop))
	return io.Copy(spool, io.LimitReader(decoded, most))
}
