package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
)

// StandardInput is the path that stands for it.
const StandardInput = "-"

// IsPipe reports whether a path can be read only once, from start to end.
func IsPipe(path string) bool {
	info, err := os.Stat(path)
	return path == StandardInput || (err == nil && !info.Mode().IsRegular() && !info.IsDir())
}

// A pipe keeps so much text before and after its current piece, where a reader looks for the ends of records.
const (
	mostLookBack  = 4 << 20
	mostLookAhead = 64 << 10
)

// A Pipe is a file that is read from start to end, and unpacked if it is compressed. As an [Opener], it gives its
// current piece. Text comes in many pieces, and any other format in one.
type Pipe struct {
	Name string
	// CountsLines is as in a [Selection].
	CountsLines bool

	partitions []Partition
	file       *os.File
	content    io.ReadCloser
	ended      bool
	cache      cache

	buffer  []byte
	dropped int64    // the bytes before the buffer
	breaks  [256]int // of those, by kind of line break
	piece   Span
}

// OpenPipe opens one of the files that a path stands for.
func OpenPipe(path, name string) (_ *Pipe, err error) {
	p := &Pipe{Name: name, partitions: partitionsOf(path, name), file: os.Stdin}
	if name == StandardInput {
		p.Name = "standard input"
	} else {
		p.file, err = os.Open(name)
	}
	if err != nil {
		return nil, err
	}
	p.content, err = unpacking(p.file)
	if err == nil {
		err = p.fill(headBytes)
	}
	if err != nil {
		p.Close()
		return nil, unpackingError(p.Name, err)
	}
	return p, nil
}

// Close leaves standard input open.
func (p *Pipe) Close() {
	if p.content != nil {
		_ = p.content.Close() // it has only been read
	}
	if p.file != os.Stdin {
		_ = p.file.Close()
	}
}

// IsText reports whether the pipe comes in pieces. It must be asked before the first.
func (p *Pipe) IsText() bool {
	return bytes.IndexByte(p.buffer[:min(len(p.buffer), OpeningBytes)], 0) < 0
}

func (p *Pipe) end() int64 { return p.dropped + int64(len(p.buffer)) }

// fill reads on up to an offset, or to the end.
func (p *Pipe) fill(end int64) error {
	for !p.ended && p.end() < end {
		p.buffer = slices.Grow(p.buffer, int(min(end-p.end(), 1<<20)))
		n, err := p.content.Read(p.buffer[len(p.buffer):min(int64(cap(p.buffer)), end-p.dropped)])
		p.buffer = p.buffer[:len(p.buffer)+n]
		p.ended = err == io.EOF // and not a decompressor's error that wraps it
		if err != nil && !p.ended {
			return err
		}
	}
	return nil
}

// Advance moves on to the next piece, and reports whether there is one. A piece of text has about so many bytes,
// and any other at most the given number.
func (p *Pipe) Advance(bytes, most int) (found bool, err error) {
	p.drop(p.piece.End - mostLookBack)
	end := p.piece.End + int64(bytes)
	isWhole := p.piece.End == 0 && !p.IsText()
	if isWhole {
		end = int64(most)
	}
	if err := p.fill(end + mostLookAhead); err != nil {
		return false, unpackingError(p.Name, err)
	}
	switch {
	case p.ended:
		end = p.end()
	case isWhole:
		return false, fmt.Errorf("%s is not text, so it must be held whole, and it has over %s; give it as a file",
			p.Name, humanize.IBytes(uint64(most)))
	}
	p.piece = Span{p.piece.End, end}
	return p.piece.Start < end, nil
}

// drop forgets the bytes before an offset, once they are as many as it would have to move.
func (p *Pipe) drop(offset int64) {
	n := offset - p.dropped
	if 2*n < int64(len(p.buffer)) || n <= 0 {
		return
	}
	for _, kind := range []byte("\n\r") {
		p.breaks[kind] += bytes.Count(p.buffer[:n], []byte{kind})
	}
	p.buffer = p.buffer[:copy(p.buffer, p.buffer[n:])]
	p.dropped = offset
}

var errLongLine = errors.New("a line is longer than the limit of 4 MiB for a pipe; give the data as a plain file")

// ReadAt reads what the pipe still has.
func (p *Pipe) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset < p.dropped {
		return 0, errLongLine
	}
	return bytes.NewReader(p.buffer).ReadAt(buffer, offset-p.dropped)
}

func (p *Pipe) open(*Env) ([]*File, error) {
	piece := &part{size: p.end(), spans: []Span{p.piece}, countsLines: p.CountsLines, cache: &p.cache, pipe: p}
	in, err := piece.asFile(p.Name, p, p.end())
	if err != nil {
		return nil, err
	}
	in.Partitions = p.partitions
	return []*File{in}, nil
}

// Dropped returns how many of the first bytes of a part's file can no longer be read, and the line breaks in them.
func (in *File) Dropped(newline byte) (bytes int64, lines int) {
	if p := in.part.pipe; p != nil {
		return p.dropped, p.breaks[newline]
	}
	return 0, 0
}
