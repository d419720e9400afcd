package stream

import (
	"fmt"

	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/format/input"
	"github.com/convoy/convoy/mlp/internal/frame"
)

// A Sequence gives a worker every so many blocks of some data, in order, and reads the next ones ahead.
// It is for scoring and predicting, and nothing of it is collective.
type Sequence struct {
	blocks     *dataset.Blocks
	blockBytes int64
	next, step int64 // the number of the next block to start on, and from it to the one after
	slots      []slot
	turn       int
}

// A slot is a block that is being read, or is in use.
type slot struct {
	arena frame.Arena
	spans []input.Span // nil past the end
	done  chan struct{}
	block *dataset.Block
	err   error
}

// BlockBytes returns the size of a sequence's blocks, for a node that holds so many at once within some memory.
// Beside its rows, a block takes further bytes for each of them, as for their predictions.
func BlockBytes(s dataset.Shape, held, memory, further int) int64 {
	const usual, grains = 2 << 20, 4
	const copies = 3 // of a row: as it is in the file, in a frame, and encoded
	perByte := copies*s.MemoryPerByte + float64(further)*float64(s.Rows)/float64(s.Bytes)
	most := int64(float64(memory/held) / perByte)
	return max(min(max(usual, grains*s.Grain), most), 1<<10)
}

// NewSequence starts to read, on so many goroutines, the blocks of one of some workers.
func NewSequence(blocks *dataset.Blocks, blockBytes int64, worker, workers, readers int) *Sequence {
	s := &Sequence{blocks: blocks, blockBytes: blockBytes, next: int64(worker), step: int64(workers)}
	s.slots = make([]slot, readers+1)
	for i := range readers {
		s.start(&s.slots[i])
	}
	s.turn = readers
	return s
}

func (s *Sequence) start(into *slot) {
	first := s.next * s.blockBytes
	s.next += s.step
	into.spans = nil
	if first >= s.blocks.Bytes {
		return
	}
	into.spans = []input.Span{{Start: first, End: min(first+s.blockBytes, s.blocks.Bytes)}}
	into.done = make(chan struct{})
	go func() {
		defer close(into.done)
		into.arena.Reset()
		into.err = catching(func() (err error) {
			into.block, err = s.blocks.Read(into.spans, s.blockBytes/2, &into.arena)
			return err
		})
	}()
}

// catching makes an error of a panic, which would otherwise end the process without naming its rank.
func catching(read func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("reading a block: panic: %v", value)
		}
	}()
	return read()
}

// Next waits for the next block, which lasts until the next call. It returns nil if there is none.
func (s *Sequence) Next() (*dataset.Block, error) {
	s.start(&s.slots[s.turn])
	s.turn = (s.turn + 1) % len(s.slots)
	current := &s.slots[s.turn]
	if current.spans == nil {
		return nil, nil
	}
	<-current.done
	if current.err != nil {
		return nil, s.blocks.Explain(current.spans, s.blockBytes/2, current.err)
	}
	return current.block, nil
}

// Close returns when no block is being read.
func (s *Sequence) Close() {
	for i := range s.slots {
		if done := s.slots[i].done; done != nil {
			<-done
		}
	}
}
