package inference

import (
	"errors"
	"io"

	"github.com/convoy/convoy/internal/sampler"
	"github.com/convoy/convoy/kernels"
	"github.com/convoy/convoy/mlp/internal/dataset"
	"github.com/convoy/convoy/mlp/internal/model"
	"github.com/convoy/convoy/mlp/internal/quality"
	"github.com/convoy/convoy/mlp/internal/ranks"
)

// Blocks are a worker's part of some data that is streamed. Of n workers, the ith has blocks i, i + n, and so on.
type Blocks interface {
	// Next returns nil after the last block. A block lasts until the next call.
	Next() (*dataset.Block, error)
	Close()
}

// Worker returns the rank's number among those that take rows, which is negative if it takes none, and their count.
// It is not collective.
func (r *Runner) Worker() (worker, workers int) { return r.team.Rank() - r.first, r.workers() }

// next returns a block whose set the predictor can read.
func (r *Runner) next(blocks Blocks) (block *dataset.Block, err error) {
	err = r.team.Busy(func() (err error) {
		block, err = blocks.Next()
		return err
	})
	if err != nil || block == nil || block.Set == nil || r.onGPU == nil {
		return block, err
	}
	fits := hasRoom(r.madeFor, &block.Samples)
	*r.onGPU = *block.Set
	r.onGPU.Transient = true
	block.Set = r.onGPU
	if !fits {
		r.closeGPU()
		err = r.openAgain()
	}
	return block, err
}

// hasRoom reports whether a GPU's buffers for some samples also serve for others.
func hasRoom(made kernels.Samples, other *kernels.Samples) bool {
	isAlike := made.X.Element == other.X.Element && made.Y.Element == other.Y.Element
	if made.Sparse == nil {
		return isAlike
	}
	return isAlike && made.Sparse.Valued == other.Sparse.Valued && made.Sparse.Longest >= other.Sparse.Longest
}

// LeftOut counts rows that are not scored, as a [dataset.Block] does.
type LeftOut struct{ Rows, UnknownClass int }

// ScoreBlocks is [Runner.Score] for a worker's blocks. It is not collective.
func (r *Runner) ScoreBlocks(blocks Blocks, tally *quality.Tally) (own kernels.Score, left LeftOut, err error) {
	for {
		block, err := r.next(blocks)
		if block == nil || err != nil {
			return own, left, err
		}
		left.Rows += block.LeftOut
		left.UnknownClass += block.UnknownClass
		if block.Set != nil {
			r.run(func() { own.Add(r.predictor.Score(block.Set, 0, block.Rows(), r.threads, tally)) })
		}
	}
}

// A passage is the predictions of a block, on their way to rank 0.
type passage struct {
	passageHeader
	text []byte // or else the error
}

type passageHeader struct {
	Rows, Overflow int // the first row that did, or -1
	Ended, Failed  bool
}

// WriteBlocks is [Runner.WriteCSV] for streamed data, whose sample c has. A rank that takes no rows has no blocks.
// Only rank 0 returns an error, after it has written the blocks before the one that failed.
func (r *Runner) WriteBlocks(w io.Writer, c CSV, blocks Blocks) error {
	f := newFormatter(r, c)
	if r.team.Rank() > 0 {
		for {
			p := r.predictNext(f, blocks)
			r.pass(&p, r.team.Rank())
			if p.Ended || p.Failed {
				return nil
			}
		}
	}
	err := r.write(w, f.header())
	rows := 0
	for turn, working := 0, r.workers(); working > 0 && err == nil; turn++ {
		var p passage
		if from := r.first + turn%r.workers(); from == 0 {
			p = r.predictNext(f, blocks)
		} else {
			r.pass(&p, from)
		}
		switch {
		case p.Failed:
			return errors.New(string(p.text))
		case p.Ended: // and so have all the others, at their next turns
			working--
		case p.Overflow >= 0:
			return model.Overflow(rows + p.Overflow)
		}
		rows += p.Rows
		err = r.write(w, p.text)
	}
	return err
}

func (r *Runner) predictNext(f *formatter, blocks Blocks) (p passage) {
	p.Overflow = -1
	block, err := r.next(blocks)
	switch {
	case err != nil:
		p.Failed, p.text = true, []byte(err.Error())
	case block == nil:
		p.Ended = true
	case block.Set != nil:
		p.Rows = block.Rows()
		r.run(func() { p.text, p.Overflow = f.formatBlock(block) })
	}
	return p
}

// formatBlock returns the lines of a block, in memory that the next call reuses, or else the row that overflowed.
func (f *formatter) formatBlock(block *dataset.Block) (text []byte, overflow int) {
	f.set, f.copies = block.Set, block.Copies
	f.text = f.text[:0]
	for lo := 0; lo < block.Rows(); lo += f.mostRows() {
		f.text, overflow = f.appendRows(f.text, lo, min(lo+f.mostRows(), block.Rows()))
		if overflow >= 0 {
			return nil, overflow
		}
	}
	return f.text, -1
}

func (r *Runner) pass(p *passage, from int) {
	header := []passageHeader{p.passageHeader}
	ranks.PassToRoot(r.team, from, header)
	p.passageHeader = header[0]
	p.text = passTextToRoot(r.team, from, p.text)
}

// transientCopy returns a set that a GPU can be opened for, and whose samples each block then replaces.
func transientCopy(sample *sampler.Set) *sampler.Set {
	set := *sample
	set.Transient = true
	return &set
}
