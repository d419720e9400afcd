package apply

import "github.com/convoy/convoy/mlp/internal/dataset"

// A pipeReader reads a pipe's next block on a goroutine of its own, while the caller works on the last one.
type pipeReader struct {
	blocks chan blockOrError // which is closed after the last
	closed chan struct{}
}

type blockOrError struct {
	block *dataset.Block
	err   error
}

func readAhead(piped *dataset.Piped) *pipeReader {
	r := &pipeReader{blocks: make(chan blockOrError), closed: make(chan struct{})}
	go r.read(piped)
	return r
}

func (r *pipeReader) read(piped *dataset.Piped) {
	defer close(r.blocks)
	defer piped.Close()
	for {
		block, err := piped.Next()
		select {
		case r.blocks <- blockOrError{block, err}:
		case <-r.closed:
			return
		}
		if block == nil || err != nil {
			return
		}
	}
}

// Next implements [inference.Blocks].
func (r *pipeReader) Next() (*dataset.Block, error) {
	next := <-r.blocks
	return next.block, next.err
}

// Close does not wait for a read that is under way, since the pipe's writer may never finish it.
func (r *pipeReader) Close() { close(r.closed) }
