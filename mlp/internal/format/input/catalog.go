package input

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sort"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// A Span is the bytes, or the rows, from Start to End-1.
type Span struct{ Start, End int64 }

// A Catalog lays the files of a path end to end, so that a span of bytes names any part of the data.
// It knows only their names and sizes. Several goroutines may read from it at once.
type Catalog struct {
	Path string
	// MostUnpacked is the size to which one compressed file may unpack, in memory.
	MostUnpacked int64

	names []string
	ends  []int64
	cache cache
	read  atomic.Int64
	// unpacked is the size of the first file, or as much of it as was unpacked.
	unpacked atomic.Int64
}

// A WholeError says why some data can only be read whole.
type WholeError struct {
	Reason string
	// Compressed says that it can still be read from start to end.
	Compressed bool
}

func (e *WholeError) Error() string { return e.Reason }

// Catalog lists the files that a path stands for, without the empty ones.
func (env *Env) Catalog(path string) (*Catalog, error) {
	names, err := env.Expand(path)
	if err != nil {
		return nil, err
	}
	c := &Catalog{Path: path}
	for _, name := range names {
		size, err := regularSize(name)
		if err != nil {
			return nil, err
		}
		if size > 0 {
			c.ends = append(c.ends, c.Size()+size)
			c.names = append(c.names, name)
		}
	}
	if c.names == nil {
		return nil, fmt.Errorf("%s is empty", path)
	}
	return c, nil
}

// Allow sets the memory that reading may take, by that of a window.
func (c *Catalog) Allow(window int) {
	c.MostUnpacked = int64(window / 2)
	c.cache.room = window / 8
}

// Size returns the bytes of all the files.
func (c *Catalog) Size() int64 { return c.start(len(c.ends)) }

// Names returns those of the files, in order.
func (c *Catalog) Names() []string { return c.names }

// Largest returns the name and the size of the largest file.
func (c *Catalog) Largest() (name string, size int64) {
	for i, end := range c.ends {
		if end-c.start(i) > size {
			name, size = c.names[i], end-c.start(i)
		}
	}
	return name, size
}

// BytesRead returns how many bytes this process has read from the files.
func (c *Catalog) BytesRead() int64 { return c.read.Load() }

// Unpacking returns how many times its size the first file has unpacked to, or 0 if it is not compressed.
func (c *Catalog) Unpacking() float64 { return float64(c.unpacked.Load()) / float64(c.ends[0]) }

// Forget drops what readers have cached of the files, which may depend on the schema that they were read for.
func (c *Catalog) Forget() { c.cache.forget() }

func (c *Catalog) start(file int) int64 {
	if file == 0 {
		return 0
	}
	return c.ends[file-1]
}

// ByFile cuts a span at the ends of files.
func (c *Catalog) ByFile(s Span) (pieces []Span) {
	for s.Start < s.End {
		end := min(s.End, c.ends[c.fileAt(s.Start)])
		pieces = append(pieces, Span{s.Start, end})
		s.Start = end
	}
	return pieces
}

// NameAt returns that of the file which has a byte.
func (c *Catalog) NameAt(offset int64) string { return c.names[c.fileAt(offset)] }

func (c *Catalog) fileAt(offset int64) int {
	return sort.Search(len(c.ends), func(i int) bool { return c.ends[i] > offset })
}

// A Selection is some of a catalog's data. Selections whose spans tile the catalog have each row once between them,
// if they have the same slack and no holes.
type Selection struct {
	Catalog *Catalog
	// Spans ascend. Each of their edges may move by Slack bytes, to a place where its file is cheap to cut.
	Spans []Span
	Slack int64
	// Holes ascend, and are left out. Their edges do not move, so a hole has the rows of such a span with no slack.
	Holes []Span
	// CountsLines has text read from its start, so that an error can give its line.
	CountsLines bool
}

// An Opener gives a reader parts of files, in place of those that a path stands for.
type Opener interface {
	open(env *Env) ([]*File, error)
}

func (s *Selection) open(env *Env) (files []*File, err error) {
	c := s.Catalog
	var parts []*part
	for _, span := range s.Spans {
		for _, piece := range c.ByFile(span) {
			i := c.fileAt(piece.Start)
			if len(parts) == 0 || parts[len(parts)-1].file != i {
				parts = append(parts, s.newPart(i))
			}
			p := parts[len(parts)-1]
			p.spans = append(p.spans, Span{piece.Start - c.start(i), piece.End - c.start(i)})
		}
	}
	for i, p := range parts {
		in, err := c.open(env, p, i < mostOpenFiles)
		if err != nil {
			return nil, err
		}
		if in != nil {
			files = append(files, in)
		}
	}
	return files, nil
}

func (s *Selection) newPart(file int) *part {
	c := s.Catalog
	start, end := c.start(file), c.ends[file]
	p := &part{file: file, size: end - start, slack: s.Slack, countsLines: s.CountsLines, cache: &c.cache}
	first := sort.Search(len(s.Holes), func(k int) bool { return s.Holes[k].End > start })
	for _, hole := range s.Holes[first:] {
		if hole.Start >= end {
			break
		}
		p.holes = append(p.holes, Span{max(hole.Start, start) - start, min(hole.End, end) - start})
	}
	return p
}

// open returns nil for a compressed file of which the part has nothing.
func (c *Catalog) open(env *Env, p *part, keepOpen bool) (*File, error) {
	name := c.names[p.file]
	var content io.ReaderAt = closedFile(name)
	if keepOpen {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		env.Own(file)
		content = file
	}
	in, err := p.asFile(name, counted{content, &c.read}, p.size)
	if err != nil {
		return nil, err
	}
	in.Partitions = partitionsOf(c.Path, name)
	if in.StartsWith(ZipMagic) {
		return nil, &WholeError{Reason: name + " is a zip or npz file, which cannot be read in parts; unpack it"}
	}
	streams, _ := in.streams() // which fails only for a zip file
	if streams == nil {
		return in, nil
	}
	if in.Ranges(p.size, nil) == nil {
		return nil, nil
	}
	return c.unpack(p, &streams[0])
}

func (c *Catalog) unpack(p *part, s *stream) (*File, error) {
	var unpacked bytes.Buffer
	size, err := s.copyTo(&unpacked, c.MostUnpacked+1)
	if p.file == 0 {
		c.unpacked.Store(size)
	}
	switch {
	case err != nil:
		return nil, unpackingError(s.name, err)
	case size > c.MostUnpacked:
		return nil, c.TooLargeToUnpack(s.name)
	case size == 0:
		return nil, nil
	}
	p.unpacked = true
	in, err := p.asFile(s.name, bytes.NewReader(unpacked.Bytes()), size)
	if err != nil {
		return nil, err
	}
	in.Partitions = s.partitions
	return in, nil
}

// TooLargeToUnpack is the error for a compressed file that unpacks to more than MostUnpacked.
func (c *Catalog) TooLargeToUnpack(name string) error {
	reason := fmt.Sprintf("%s is compressed, or in UTF-16, so it cannot be cut into blocks, and it holds over %s; "+
		"unpack it, or split it into smaller files", name, humanize.IBytes(uint64(c.MostUnpacked)))
	return &WholeError{Reason: reason, Compressed: true}
}

// counted adds up the bytes that are read.
type counted struct {
	io.ReaderAt
	total *atomic.Int64
}

func (c counted) ReadAt(buffer []byte, offset int64) (int, error) {
	n, err := c.ReaderAt.ReadAt(buffer, offset)
	c.total.Add(int64(n))
	return n, err
}
