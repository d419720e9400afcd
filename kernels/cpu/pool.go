package cpu

import (
	"runtime"
	"sync/atomic"

	"github.com/convoy/convoy/internal/simd"
	"github.com/convoy/convoy/internal/spin"
	"github.com/convoy/convoy/kernels"
)

// A pool runs a task on several threads, of which the caller's is number 0. The
// others spin between tasks, since waking one would take longer than most tasks.
type pool struct {
	group    *kernels.TensorParallel // in place of helpers
	helpers  []helper
	arrivals counter // at the barrier
	passed   counter // barriers that all have reached
}

type counter struct {
	atomic.Int64
	_ [2*simd.LineBytes - 8]byte
}

type helper struct {
	task     func(thread, threads int) // nil stops the helper
	threads  int
	started  counter
	finished counter
}

func newPool(threads int, group *kernels.TensorParallel) *pool {
	p := &pool{group: group, helpers: make([]helper, threads-1)}
	if threads > 1 && runtime.GOMAXPROCS(0) <= threads {
		runtime.GOMAXPROCS(threads + 1)
	}
	for i := range p.helpers {
		go p.helpers[i].serve(i + 1)
	}
	return p
}

func (c *counter) reach(value int64) {
	for backoff := (spin.Backoff{}); c.Load() < value; {
		backoff.Pause()
	}
}

func (h *helper) serve(thread int) {
	runtime.LockOSThread() // the thread ends with the goroutine, and its mode with it
	simd.FlushDenormals()
	for n := int64(1); ; n++ {
		h.started.reach(n)
		if h.task == nil {
			return
		}
		h.task(thread, h.threads)
		h.finished.Store(n)
	}
}

func (p *pool) run(task func(thread, threads int), threads int) {
	if p.group != nil {
		task(p.group.Index, threads)
		p.group.Barrier()
		return
	}
	helpers := p.helpers[:threads-1]
	for i := range helpers {
		helpers[i].task, helpers[i].threads = task, threads
		helpers[i].started.Add(1)
	}
	task(0, threads)
	for i := range helpers {
		helpers[i].finished.reach(helpers[i].started.Load())
	}
}

// barrier returns when all threads of the task have called it.
func (p *pool) barrier(threads int) {
	if p.group != nil {
		p.group.Barrier()
		return
	}
	next := p.passed.Load() + 1
	if p.arrivals.Add(1) == int64(threads) {
		p.arrivals.Store(0)
		p.passed.Store(next)
	}
	p.passed.reach(next)
}

func (p *pool) close() {
	for i := range p.helpers {
		p.helpers[i].task = nil
		p.helpers[i].started.Add(1)
	}
	p.helpers = nil
}
