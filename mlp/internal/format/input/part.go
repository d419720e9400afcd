package input

import (
	"io"
	"math/bits"
	"slices"
	"sync"
)

// A part is what a selection has of one file. Its spans and holes are in bytes of the file as it is stored.
type part struct {
	file         int // its number in the catalog
	size         int64
	spans, holes []Span
	slack        int64
	countsLines  bool
	unpacked     bool
	pipe         *Pipe // if the file is one
	cache        *cache

	content io.ReaderAt
	head    []byte
	lock    sync.Mutex
	held    []heldBytes
}

type heldBytes struct {
	start int64
	bytes []byte
}

// shortHeadBytes is the head of each of a catalog's files but the first.
const shortHeadBytes = 1 << 14

// asFile returns the file that has the part, and this content.
func (p *part) asFile(name string, content io.ReaderAt, size int64) (in *File, err error) {
	in = &File{Name: name, SectionReader: io.NewSectionReader(p, 0, size), part: p}
	p.content = content
	p.head = nil
	length := int(min(size, shortHeadBytes))
	if p.file == 0 {
		length = int(min(size, headBytes))
	}
	read := func() ([]byte, error) {
		head := make([]byte, length)
		return head, in.Fill(head, 0)
	}
	if p.unpacked {
		p.head, err = read()
	} else {
		p.head, err = Once(in, length, read)
	}
	if err != nil {
		return nil, err
	}
	in.opening = p.head[:min(length, OpeningBytes)]
	return in, nil
}

// ReadAt reads from memory what has been read already.
func (p *part) ReadAt(buffer []byte, offset int64) (int, error) {
	if offset+int64(len(buffer)) <= int64(len(p.head)) {
		return copy(buffer, p.head[offset:]), nil
	}
	p.lock.Lock()
	held := p.held
	p.lock.Unlock()
	for _, h := range held {
		if offset >= h.start && offset+int64(len(buffer)) <= h.start+int64(len(h.bytes)) {
			return copy(buffer, h.bytes[offset-h.start:]), nil
		}
	}
	return p.content.ReadAt(buffer, offset)
}

// CountsLines reports whether the lines before a part of a text file are to be counted.
func (in *File) CountsLines() bool { return in.part.countsLines }

// Hold fills a buffer from a part of a file, and serves later reads of those bytes from it.
func (in *File) Hold(buffer []byte, offset int64) error {
	if err := in.Fill(buffer, offset); err != nil {
		return err
	}
	in.part.lock.Lock()
	defer in.part.lock.Unlock()
	in.part.held = append(in.part.held, heldBytes{offset, buffer})
	return nil
}

// Ranges returns what is to be read of a file, in the reader's own units, such as rows, of which the file has so many.
// The joints ascend, and are the places where the file is cheap to cut. No range is empty.
func (in *File) Ranges(units int64, joints []int64) (ranges []Span) {
	p := in.part
	if p == nil && units > 0 {
		return []Span{{0, units}}
	}
	if p == nil {
		return nil
	}
	convert := func(offset int64) int64 { return Scale(offset, units, p.size) }
	edge := func(offset int64) int64 {
		if slices.ContainsFunc(p.holes, func(hole Span) bool { return hole.Start == offset }) {
			return convert(offset) // since the data may end there
		}
		return nearest(convert(offset), units, joints, convert(min(p.slack, p.size)))
	}
	add := func(start, end int64) {
		if start < end {
			ranges = append(ranges, Span{start, end})
		}
	}
	for _, span := range p.spans {
		start, end := edge(span.Start), edge(span.End)
		for _, hole := range p.holes {
			add(start, min(end, convert(hole.Start)))
			start = max(start, convert(hole.End))
		}
		add(start, end)
	}
	return ranges
}

// nearest returns the joint, or the end of the file, that is nearest to a place. Failing one within reach,
// it returns the place.
func nearest(place, units int64, joints []int64, reach int64) int64 {
	before, after := int64(0), units
	k, _ := slices.BinarySearch(joints, place)
	if k > 0 {
		before = joints[k-1]
	}
	if k < len(joints) {
		after = joints[k]
	}
	switch {
	case min(place-before, after-place) > reach:
		return place
	case place-before < after-place:
		return before
	}
	return after
}

// Scale returns x·numerator/denominator, rounded down, for an x from 0 to the denominator.
func Scale(x, numerator, denominator int64) int64 {
	hi, lo := bits.Mul64(uint64(x), uint64(numerator))
	quotient, _ := bits.Div64(hi, lo, uint64(denominator))
	return int64(quotient)
}
