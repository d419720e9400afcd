package frame

import (
	"bytes"
	"encoding/gob"
	"errors"
	"sync"
	"sync/atomic"
)

// A Group is the processes of one machine that load a data set together, into one shared copy.
type Group interface {
	Rank() int
	Size() int
	// Cores is the number of threads that the caller may use.
	Cores() int
	// Busy runs long work.
	Busy(work func() error) error
	// Allgather returns every process's block, by rank.
	Allgather(block []byte) [][]byte
}

type outcome[R any] struct {
	Result R
	Error  string
}

// Each deals n tasks among the group's threads. Every process gets all the results,
// or the error of the first task that failed. The worker is a thread's own buffers.
func Each[R any](g Group, n int, task func(i int, w *Worker) (R, error)) ([]R, error) {
	mine := make([]outcome[R], (n+g.Size()-1-g.Rank())/g.Size())
	var next atomic.Int64
	var failed atomic.Bool
	work := func() {
		for w := new(Worker); !failed.Load(); {
			k := int(next.Add(1)) - 1
			if k >= len(mine) {
				return
			}
			var err error
			if mine[k].Result, err = task(k*g.Size()+g.Rank(), w); err != nil {
				mine[k].Error = err.Error()
				failed.Store(true)
			}
		}
	}
	err := g.Busy(func() error {
		var others sync.WaitGroup
		for range min(g.Cores(), len(mine)) - 1 {
			others.Go(work)
		}
		work()
		others.Wait()
		return nil
	})
	if err != nil {
		return nil, err
	}
	all, err := share(g, mine)
	if err != nil {
		return nil, err
	}
	results := make([]R, n)
	for i := range results {
		o := all[i%g.Size()][i/g.Size()]
		if o.Error != "" {
			return nil, errors.New(o.Error)
		}
		results[i] = o.Result
	}
	return results, nil
}

// Do is [Each] for tasks without results.
func Do(g Group, n int, task func(i int, w *Worker) error) error {
	_, err := Each(g, n, func(i int, w *Worker) (bool, error) { return true, task(i, w) })
	return err
}

// share returns every process's list.
func share[T any](g Group, mine []T) ([][]T, error) {
	all := make([][]T, g.Size())
	if g.Size() == 1 {
		return append(all[:0], mine), nil
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(mine); err != nil {
		return nil, err
	}
	for rank, block := range g.Allgather(encoded.Bytes()) {
		if err := gob.NewDecoder(bytes.NewReader(block)).Decode(&all[rank]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// A Worker is the memory that one thread reuses from task to task.
type Worker struct{ buffer []byte }

// Bytes returns a buffer of n bytes, which is valid until the next call.
func (w *Worker) Bytes(n int) []byte {
	if cap(w.buffer) < n {
		w.buffer = make([]byte, n+n/8)
	}
	return w.buffer[:n]
}
