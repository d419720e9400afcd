package dataset

import (
	"errors"
	"fmt"

	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// IsPipe reports whether a path can be read only once, as standard input can, whose path is "-".
func IsPipe(path string) bool { return input.IsPipe(path) }

// pipeBytes is about how much of a pipe's text is read at a time.
const pipeBytes = 1 << 21

// Piped is data that one process reads from start to end: a pipe, or compressed text.
type Piped struct {
	source Source
	names  []string // of the files after the current one
	pipe   *input.Pipe
	sample *Dataset
	first  *Block         // the sample's rows, until they are taken
	arenas [2]frame.Arena // which blocks take in turn
	turn   int
}

// CanPipe reports whether a source's first file is text, once it is unpacked.
func CanPipe(source Source) bool {
	names, err := (&input.Env{Source: source}).Expand(source.Path)
	if err != nil {
		return false
	}
	pipe, err := input.OpenPipe(source.Path, names[0])
	if err != nil {
		return false
	}
	defer pipe.Close()
	return pipe.IsText()
}

// OpenPiped loads the first piece, which it also returns as a sample. The group has only the caller.
func OpenPiped(g Group, source Source, load Loading) (_ *Piped, sample *Dataset, err error) {
	p := &Piped{source: source, names: []string{source.Path}}
	if !IsPipe(source.Path) {
		p.names, err = (&input.Env{Source: source}).Expand(source.Path)
	}
	found := false
	if err == nil {
		err = g.Busy(func() (err error) {
			found, err = p.advance()
			return err
		})
	}
	if err == nil && !found {
		err = fmt.Errorf("%s is empty", p.pipe.Name)
	}
	if err == nil {
		source.Path, source.Parts = p.pipe.Name, p.pipe
		p.sample, err = load(g, source)
	}
	if errors.Is(err, input.ErrNoRows) {
		err = fmt.Errorf("%s has no rows", p.pipe.Name)
	}
	if err != nil {
		p.Close()
		return nil, nil, err
	}
	set := p.sample.Test
	p.first = &Block{Copies: p.sample.Copies, UnknownClass: set.UnknownClass, LeftOut: p.sample.loader.Dropped}
	if set.Rows() > 0 {
		p.first.Set = set
	}
	return p, p.sample, nil
}

// advance moves to the next piece of any file, and reports whether there is one.
func (p *Piped) advance() (found bool, err error) {
	for {
		if p.pipe != nil {
			found, err = p.pipe.Advance(pipeBytes, p.source.Memory/2)
		}
		if found || err != nil || len(p.names) == 0 {
			return found, err
		}
		p.Close()
		p.pipe, err = input.OpenPipe(p.source.Path, p.names[0])
		if err != nil {
			return false, err
		}
		p.names = p.names[1:]
	}
}

// Next returns the next block, which lasts until the call after the next, or nil if there is none.
func (p *Piped) Next() (*Block, error) {
	if first := p.first; first != nil {
		p.first = nil
		return first, nil
	}
	found, err := p.advance()
	if !found {
		return nil, err
	}
	p.turn = 1 - p.turn
	arena := &p.arenas[p.turn]
	arena.Reset()
	block, err := p.sample.readBlock(p.pipe, p.pipe.Name, arena)
	if err != nil {
		p.pipe.CountsLines = true
		return p.sample.readBlock(p.pipe, p.pipe.Name, arena)
	}
	return block, nil
}

// Close leaves the sample open.
func (p *Piped) Close() {
	if p.pipe != nil {
		p.pipe.Close()
	}
}
